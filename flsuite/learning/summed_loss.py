"""What a site sends for a linear model's fit: the loss of its rows, the gradient and the Hessian.

A secure sum rounds a value to about 2**-24 of what one row can add, too coarse to tell a collinear
column or a separated class. So a value travels as two: its nearest multiple of a grid, which the
sum keeps exactly, and the remainder, whose range is 2**-20 as large. If one row adds at most b,
the grid is at most 2**-19 b, and the remainder's step at most 2**-23 of the grid. A sum over
n sites is therefore off by at most n * `ROUNDING` * b. Each further word holds 19 more bits.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Total
from flsuite.learning.losses import Loss

ROUNDING = 2.0**-42
CHUNK = 4096  # rows that are held as float64 at once


def summed(
    loss: type[Loss], chunks: Iterable[tuple[Array, Array]], weights: Array, *, hessian: bool = True
) -> Arrays:
    """At (terms, outputs) weights, over chunks of (rows, terms) values with their outcomes."""
    sums = {"rows": np.zeros(1), "loss": np.zeros(1), "gradient": np.zeros(weights.size)}
    sums |= {"hessian": np.zeros((weights.size,) * 2)} if hessian else {}
    for z, y in chunks:
        here = loss(z @ weights, y)
        sums["rows"] += len(y)
        sums["loss"] += here.value
        sums["gradient"] += (z.T @ here.gradient).ravel()
        if hessian:
            sums["hessian"] += here.hessian(z)
    return sums


def per_row(loss: type[Loss], reach: Array, weights: Array, *, hessian: bool = True) -> Arrays:
    """The most that one row adds to each of those sums, if no term is larger than its `reach`."""
    value, slope, curvature = loss.bounds(float((reach @ np.abs(weights)).sum()))
    reach = reach.repeat(weights.shape[1])
    bounds = {"rows": np.ones(1), "loss": np.array([value]), "gradient": slope * reach}
    return bounds | ({"hessian": curvature * reach * reach[:, None]} if hessian else {})


class PreciseSums:
    """Sums that keep nearly all of their digits under masks.

    A matrix among them is symmetric, and only its upper triangle travels.
    """

    def __init__(self, per_row: Arrays, *, masked: bool, words: Mapping[str, int] = {}) -> None:
        """`per_row` has each array's shape, and is read only if the sum is `masked`."""
        self.shapes, self.masked = {name: own.shape for name, own in per_row.items()}, masked
        self.per_row, self.words = _flat(per_row), words

    def layout(self) -> dict[str, Part]:
        if not self.masked:
            return {name: Part(bound.shape) for name, bound in self.per_row.items()}
        parts = {}
        for name, bound in self.per_row.items():
            grids = self._grids(name)
            bounds = np.stack([bound + sum(grids[:1]), *grids])
            parts[name] = Part(bounds.shape, bounds)
        return parts

    def split(self, arrays: Arrays) -> Arrays:
        arrays = _flat(arrays)
        for name, rest in arrays.items() if self.masked else ():
            words = []
            for grid in self._grids(name):
                words.append(np.rint(rest / grid) * grid)
                rest = rest - words[-1]
            arrays[name] = np.stack([*words, rest])
        return arrays

    def _grids(self, name: str) -> list[Array]:
        first = np.frexp(self.per_row[name])[1] - 20
        return [np.ldexp(1.0, first - 19 * word) for word in range(self.words.get(name, 2) - 1)]

    def joined(self, total: Total) -> Arrays:
        sums = {k: total[k].sum(axis=0) if self.masked else total[k] for k in self.per_row}
        for name, shape in self.shapes.items():
            if len(shape) == 2:
                matrix, upper = np.empty(shape), _upper(shape[0])
                matrix[upper] = matrix.T[upper] = sums[name]
                sums[name] = matrix
        return sums


def _flat(arrays: Arrays) -> Arrays:
    return {name: own[_upper(len(own))] if own.ndim == 2 else own for name, own in arrays.items()}


@lru_cache(maxsize=4)
def _upper(size: int) -> Array:
    return np.triu(np.ones((size, size), bool))
