"""Sums that keep nearly all of their digits under masks.

A secure sum rounds a value to about 2**-24 of what one row can add, too coarse to tell a collinear
column or a separated class. So a value travels as two: its nearest multiple of a grid, which the
sum keeps exactly, and the remainder, whose range is 2**-20 as large. If one row adds at most b,
the grid is at most 2**-19 b, and the remainder's step at most 2**-23 of the grid. A sum over
n sites is therefore off by at most n * `ROUNDING` * b.
"""

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Total

ROUNDING = 2.0**-42


class PreciseSums:
    def __init__(self, per_row: Arrays, *, masked: bool) -> None:
        """`per_row` has each array's shape, and is read only if the sum is `masked`."""
        self.per_row, self.masked = per_row, masked

    def zeros(self) -> Arrays:
        return {name: np.zeros(bound.shape) for name, bound in self.per_row.items()}

    def layout(self) -> dict[str, Part]:
        if not self.masked:
            return {name: Part(bound.shape) for name, bound in self.per_row.items()}
        return {
            name: Part((2, *bound.shape), np.stack([bound + _grid(bound), _grid(bound)]))
            for name, bound in self.per_row.items()
        }

    def split(self, arrays: Arrays) -> Arrays:
        if not self.masked:
            return arrays
        grids = {name: _grid(bound) for name, bound in self.per_row.items()}
        coarse = {name: np.rint(arrays[name] / grid) * grid for name, grid in grids.items()}
        return {name: np.stack([own, arrays[name] - own]) for name, own in coarse.items()}

    def joined(self, total: Total) -> Arrays:
        return {k: total[k].sum(axis=0) if self.masked else total[k] for k in self.per_row}


def _grid(bound: Array) -> Array:
    return np.asarray(np.ldexp(1.0, np.frexp(bound)[1] - 20))
