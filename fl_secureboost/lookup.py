"""A party's own look-up table: the feature and threshold of each node that it has won."""

import numpy as np

from fl_secureboost import boosting
from fl_secureboost.boosting import BinSplits
from flclassificationdata.rows import Array, Arrays


def empty(depth: int) -> Arrays:
    """One tree's, by node. A node's number is thus its record's number."""
    return {
        "feature": np.full(2**depth, -1, np.int32),
        "threshold": np.zeros(2**depth, np.float32),
        "missing_left": np.zeros(2**depth, bool),
    }


def apply(lookup: Arrays, won: Array, splits: BinSplits, rows: Arrays, nodes: Array) -> Array:
    """Record the splits of the `won` nodes, and say which of their rows go right.

    `nodes` has each row of a node that splits in that node's left child.
    """
    lookup["feature"][won] = splits.feature
    lookup["threshold"][won] = rows["edges"][splits.feature, splits.bin]
    lookup["missing_left"][won] = splits.missing_left
    right = np.isin(nodes, 2 * won)
    members = np.flatnonzero(right)
    right[members] = decide(lookup, (nodes[members] // 2,), rows["x"], members)
    return right


def decide(lookup: Arrays, records: tuple[Array, ...], x: Array, rows: Array) -> Array:
    """Whether each of the rows goes right at its record."""
    values = x[rows, lookup["feature"][records]]
    return boosting.goes_right(
        values, lookup["threshold"][records], lookup["missing_left"][records]
    )


def own_rows(x: Array, training: Array, bins: int) -> Arrays:
    """What a party keeps of the matched rows, in their common order."""
    edges = boosting.edges_of(x[training], bins)
    return {"x": x, "edges": edges, "bins": boosting.binned(x, edges)}
