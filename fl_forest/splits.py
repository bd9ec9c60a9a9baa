"""The best split of each node by Gini impurity, from its class histograms."""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.rows import Array


@dataclass(frozen=True)
class BestSplits:
    nodes: Array  # (splits,) positions of the nodes whose rows some candidate can part
    candidate: Array  # (splits,)
    edge: Array  # (splits,) the last bin that goes left
    children: Array  # (splits, 2, classes) the counts to the left and to the right


def best_splits(counts: Array) -> BestSplits:
    """From (classes, nodes, candidates, bins) counts."""
    left = counts.cumsum(axis=3)
    right = left[..., -1:] - left
    rows_left, rows_right = left.sum(axis=0), right.sum(axis=0)
    # The children's impurity, weighted by rows, is the node's rows less this.
    purity = _squares(left) / np.maximum(rows_left, 1) + _squares(right) / np.maximum(rows_right, 1)
    purity *= (rows_left > 0) & (rows_right > 0)
    purity = purity.reshape(len(purity), -1)

    nodes = np.flatnonzero(purity.any(axis=1) & (impurity(left[:, :, 0, -1].T) > 0))
    candidate, edge = np.divmod(purity.argmax(axis=1)[nodes], counts.shape[3])
    # Across empty bins all edges part the rows alike. The middle one leaves the widest margin.
    alike = rows_left[nodes, candidate] == rows_left[nodes, candidate, edge, None]
    edge += (alike.sum(axis=1) - 1) // 2
    children = np.stack([side[:, nodes, candidate, edge].T for side in (left, right)], axis=1)
    return BestSplits(nodes, candidate, edge, children)


def impurity(counts: Array) -> Array:
    """Gini impurity times rows, of (nodes, classes) counts."""
    rows = counts.sum(axis=1)
    return np.asarray((rows**2 - _squares(counts.T)) / np.maximum(rows, 1))


def _squares(counts: Array) -> Array:
    return np.asarray(np.einsum("i...,i...->...", counts, counts))
