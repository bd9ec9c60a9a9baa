"""Where a site's rows stand in the trees, kept so that a round need not start from the first.

It only saves time. A site that has lost it, or whose rows or trees are others, works it out anew,
and gets the same numbers.
"""

from dataclasses import dataclass, replace

import numpy as np

from fl_boosting.columns import BinnedColumns
from fl_boosting.trees import BY_TREE, added, descend, some_trees
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.learning.bins import as_float32
from flsuite.learning.row_hashes import row_hashes


@dataclass(frozen=True)
class Progress:
    x: Array
    edges: Array
    bins: Array  # (columns, rows)
    lots: Array  # (rows,) in [0, 1), which choose the validation rows
    grown: Arrays  # the finished trees
    by_grown: Array  # (rows, outputs), what they add to the margins
    growing: Arrays  # the trees after them
    level: int = 0
    nodes: Array | None = None  # (growing trees, rows) at that level

    @classmethod
    def of(cls, rows: Rows, model: Arrays, columns: BinnedColumns, keys: Array) -> "Progress":
        none, edges = some_trees(model, slice(0)), model["edges"]
        bins = columns.binned(rows.x, edges)
        lots = row_hashes(as_float32(rows.x), keys, rows.persons) / 2.0**64
        return cls(rows.x, edges, bins, lots, none, added(none, bins), none)

    def fits(self, x: Array, model: Arrays) -> bool:
        return np.array_equal(self.edges, model["edges"]) and np.array_equal(self.x, x)

    def at(self, grown: Arrays, growing: Arrays, level: int) -> "Progress":
        done, by_grown = len(self.grown["value"]), self.by_grown
        if not all(np.array_equal(self.grown[k], grown[k][:done]) for k in BY_TREE):
            done, by_grown = 0, np.zeros_like(by_grown)
        by_grown = by_grown + added(some_trees(grown, slice(done, None)), self.bins)

        passed = np.s_[:, : 2**self.level - 1]
        goes_on = self.level <= level and all(
            np.array_equal(self.growing[k][passed], growing[k][passed]) for k in ("column", "right")
        )
        first, nodes = (self.level, self.nodes) if goes_on else (0, None)
        nodes = descend(growing, self.bins, range(first, level), nodes)
        return replace(
            self, grown=grown, by_grown=by_grown, growing=growing, level=level, nodes=nodes
        )
