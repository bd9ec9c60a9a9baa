"""A table's features as columns of bins: a number with its gap flag, or all flags of a category."""

import numpy as np

from flclassificationdata.rows import Array, Schema
from flsuite.learning.bins import as_float32, binned


class BinnedColumns:
    """The numbers come first. Bin `bins`, the last, is for an empty cell or an unknown category.

    More than `bins` categories are spread over several columns.
    """

    def __init__(self, schema: Schema, bins: int) -> None:
        roles = np.array(schema.roles or ["number"] * schema.width)
        self.bins = bins
        self.numbers = np.flatnonzero(roles == "number")  # as features
        self._marks = np.flatnonzero(roles == "gap")  # each follows its number
        self.gapped = self.numbers.searchsorted(self._marks - 1)  # as columns
        self.flags: list[list[int]] = []
        for feature, role in enumerate(schema.roles):
            if role == "first category" or (role == "category" and len(self.flags[-1]) == bins):
                self.flags.append([feature])
            elif role == "category":
                self.flags[-1].append(feature)

    def __len__(self) -> int:
        return len(self.numbers) + len(self.flags)

    def binned(self, x: Array, edges: Array) -> Array:
        """(columns, rows) uint8, from (rows, features) and the (numbers, bins - 1) edges."""
        bins = np.empty((len(self), len(x)), np.uint8)
        bins[: len(self.numbers)] = binned(as_float32(x[:, self.numbers]), edges).T
        bins[self.gapped] = np.where(x[:, self._marks].T > 0, self.bins, bins[self.gapped])
        for own, features in zip(bins[len(self.numbers) :], self.flags, strict=True):
            flags = x[:, features[0] : features[-1] + 1] > 0
            own[:] = np.where(flags.any(axis=1), flags.argmax(axis=1), self.bins)
        return bins
