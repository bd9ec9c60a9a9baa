"""The rows that each tree drew, and the leaves that they have reached.

A small site keeps these, so that a round takes them down one level and not from the roots. That
only saves time: a site that has lost them, or is sent other trees, gets the same leaves.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fl_forest.trees import descend
from flclassificationdata.rows import Array, Arrays

_SPLIT = ("jump", "feature", "threshold")


@dataclass(frozen=True)
class Drawn:
    """Each array has a value for each pair of a tree and a row that it drew."""

    tree: Array
    row: Array
    weight: Array  # how often it was drawn
    leaf: Array | None = None
    model: Arrays | None = None  # in which it has reached that

    def in_model(self, model: Arrays, x: Array) -> Self:
        if self.leaf is None or not _has_grown_from(model, self.model or {}):
            leaf = descend(model, x, model["roots"].take(self.tree), self.row)
        else:
            leaf, moving = self.leaf.copy(), np.flatnonzero(model["jump"].take(self.leaf) > 0)
            leaf[moving] = descend(model, x, leaf.take(moving), self.row.take(moving), stride=1)
        return replace(self, leaf=leaf, model=model)


def _has_grown_from(model: Arrays, earlier: Arrays) -> bool:
    if len(model["jump"]) < len(earlier["jump"]):
        return False
    inner = np.flatnonzero(earlier["jump"] > 0)
    same = (np.array_equal(model[name].take(inner), earlier[name].take(inner)) for name in _SPLIT)
    return np.array_equal(model["roots"], earlier["roots"]) and all(same)
