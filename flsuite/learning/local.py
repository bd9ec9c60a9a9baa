"""What a strategy's own `train` works with: a site's rows, and the model's mathematics."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, Protocol, TypeAlias

import numpy as np

from flclassificationdata.rows import Array, Rows

# From a site's current flat weights to a term that is added to the gradient of its mean loss.
Correction: TypeAlias = Callable[[Array], Array]


class Trainer(Protocol):
    """A site's own copy of a `GradientClassifier`."""

    correction: Correction | None

    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]: ...

    def local_batches(self, rows: Rows, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]: ...

    def gradient(
        self, weights: Array, batch: tuple[Any, ...], rng: np.random.Generator
    ) -> tuple[Array, float]: ...

    def module(self, weights: Array, rng: np.random.Generator) -> Any: ...

    def loss(self, outputs: Any, labels: Any) -> Any: ...


class Local:
    """One site in one round."""

    def __init__(self, trainer: Trainer, rows: Rows, rate: float, rng: np.random.Generator) -> None:
        self.rows, self.rate = len(rows), rate  # the rate is this round's, after the schedule
        self.steps = 0  # the batches that `fit` and `batches` have gone through
        self._trainer, self._rows, self._rng = trainer, rows, rng
        self._correction = trainer.correction or np.zeros_like
        self._losses: list[float] = []

    def fit(self, weights: Array, correction: Correction | None = None) -> Array:
        """The weights after a round of the model's usual training. `correction` joins each step."""

        def counted(now: Array) -> Array:
            self.steps += 1
            return self._correction(now) + (correction(now) if correction else 0)

        self._trainer.correction = counted
        trained, loss = self._trainer.train(_flat(weights), self._rows, self.rate, self._rng)
        self._losses = [loss]
        return trained

    def batches(self) -> Iterator[tuple[Any, ...]]:
        """A round's batches as (inputs, targets): tensors for a network, and else arrays."""
        for batch in self._trainer.local_batches(self._rows, self._rng):
            self.steps += 1
            yield batch

    def gradient(self, weights: Array, *batch: Any) -> Array:
        """Of the mean loss on one of the `batches`."""
        gradient, loss = self._trainer.gradient(_flat(weights), batch, self._rng)
        self._losses.append(loss)
        return np.asarray(gradient + self._correction(weights))

    def network(self, weights: Array) -> Any:
        """A new `torch.nn.Module` with these weights, in training mode."""
        return self._trainer.module(_flat(weights), self._rng)

    def loss(self, outputs: Any, targets: Any) -> Any:
        """A network's mean loss on a batch, as a tensor."""
        loss = self._trainer.loss(outputs, targets)
        self._losses.append(loss.item())
        return loss

    @property
    def mean_loss(self) -> float | None:
        """On the way of the last `fit`, or of the batches."""
        return fmean(self._losses) if self._losses else None


def _flat(weights: Array) -> Array:
    return np.asarray(weights, np.float32)
