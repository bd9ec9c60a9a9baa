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
    """From (classes, nodes, candidates, bins) counts. Most bins are empty, and are skipped."""
    classes, _, candidates, bins = counts.shape
    counts = counts.reshape(classes, -1)
    cells = np.flatnonzero(counts.any(axis=0))
    counts = counts.take(cells, axis=1)
    so_far, (firsts, sizes) = counts.cumsum(axis=1), _stretches(cells // bins)
    left = so_far - (so_far[:, firsts] - counts[:, firsts]).repeat(sizes, axis=1)
    right = so_far[:, firsts + sizes - 1].repeat(sizes, axis=1) - so_far
    rows_right = right.sum(axis=0)
    # The children's impurity, weighted by rows, is the node's rows less this.
    purity = _squares(left) / left.sum(axis=0) + _squares(right) / np.maximum(rows_right, 1)
    purity *= rows_right > 0

    node = cells // (candidates * bins)
    firsts, sizes = _stretches(node)
    tops = np.flatnonzero(purity == np.maximum.reduceat(purity, firsts).repeat(sizes))
    best = tops[_stretches(node[tops])[0]]
    best = best[(purity[best] > 0) & (impurity((left[:, best] + right[:, best]).T) > 0)]
    candidate, edge = np.divmod(cells[best] % (candidates * bins), bins)
    # Across empty bins all edges part the rows alike. The middle one leaves the widest margin.
    edge += (cells[best + 1] - cells[best] - 1) // 2
    children = np.stack([left[:, best].T, right[:, best].T], axis=1)
    return BestSplits(node[best], candidate, edge, children)


def _stretches(values: Array) -> tuple[Array, Array]:
    """Where each stretch of equal values starts, and its length."""
    changes = np.ones(len(values) + 1, bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:-1])
    bounds = np.flatnonzero(changes)
    return bounds[:-1], bounds[1:] - bounds[:-1]


def impurity(counts: Array) -> Array:
    """Gini impurity times rows, of (nodes, classes) counts."""
    rows = counts.sum(axis=1)
    return np.asarray((rows**2 - _squares(counts.T)) / np.maximum(rows, 1))


def _squares(counts: Array) -> Array:
    return np.asarray(np.einsum("i...,i...->...", counts, counts))
