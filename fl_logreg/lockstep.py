"""The local training of many sites at once, on dense rows.

Each call into NumPy takes one step at all the sites whose batch has the same size. Every site's
arithmetic is that of `LinearClassifier.train`, in the same order, so its weights are the same to
the bit. Padding the short batches would save calls, and change how sums round.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from flclassificationdata.rows import Array, Rows
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.learning.strategies.fedavg import Correction


class Lockstep:
    def __init__(self, matrix: Array, rows: Rows, sizes: Array) -> None:
        """All start from one (width + 1, classes) matrix. Their rows follow each other."""
        self._matrices = np.repeat(matrix[None], len(sizes), axis=0)
        self._rows, self._sizes = rows, sizes

    @property
    def weights(self) -> Array:
        """(sites, weights)"""
        return self._matrices.reshape(len(self._sizes), -1)

    def run(
        self,
        options: GradientSettings,
        rate: float,
        rngs: Sequence[np.random.Generator],
        corrections: Sequence[Correction | None],
    ) -> Array:
        """Train, and give each site's mean loss on the way."""
        sizes, size, losses = self._sizes, options.batch_size, np.zeros(len(self._sizes))
        starts, (full, rest) = sizes.cumsum() - sizes, np.divmod(sizes, size)
        for _ in range(options.epochs):
            orders = [rng.permutation(n) for rng, n in zip(rngs, sizes.tolist(), strict=True)]
            order = np.concatenate(orders) + np.repeat(starts, sizes)
            batches = [(full > step, starts + step * size, size) for step in range(full.max())]
            batches += [(rest == n, starts + full * size, n) for n in set(rest.tolist()) - {0}]
            for chosen, firsts, length in batches:
                sites = np.flatnonzero(chosen)
                batch = order[firsts[sites, None] + np.arange(length)]
                own = [corrections[site] for site in sites.tolist()] if any(corrections) else []
                losses[sites] += self._step(sites, batch, rate, own)
        return np.asarray(losses / (sizes * options.epochs))

    def _step(
        self, sites: Array, batch: Array, rate: float, corrections: Sequence[Correction | None]
    ) -> Array:
        """On (sites, rows) row numbers. Gives each site's summed loss."""
        matrices, x = self._matrices[sites], self._rows.x.take(batch, axis=0)
        logits = x @ matrices[:, :-1] + matrices[:, -1:]
        # NumPy is slow to reduce along a short last axis.
        logits -= reduce(np.maximum, logits.transpose(2, 0, 1))[..., None]
        errors = np.exp(logits)
        own = np.arange(batch.size).reshape(batch.shape) * logits.shape[2] + self._rows.y[batch]
        sums = errors.sum(axis=2)
        errors /= sums[..., None]
        errors.ravel()[own] -= 1
        errors *= rate / batch.shape[1]
        for matrix, correction in zip(matrices, corrections, strict=False):
            if correction:
                matrix -= rate * correction(matrix.ravel()).reshape(matrix.shape)
        matrices[:, :-1] -= x.transpose(0, 2, 1) @ errors
        matrices[:, -1] -= errors.sum(axis=1)
        self._matrices[sites] = matrices
        return np.asarray(np.log(sums).sum(axis=1) - logits.ravel()[own].sum(axis=1))
