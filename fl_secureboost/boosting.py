"""The mathematics of boosted trees (Chen and Guestrin, 2016), the same at every party.

Gradients and Hessians are fixed-point integers, so sums are exact, encrypted or not, and
every mode grows the same trees. Nodes are numbered as in a heap: n has the children 2n and 2n + 1.
With more than two classes a tree has a value for each in every leaf, as in SecureBoost+.
"""

from typing import NamedTuple

import numpy as np

from fl_secureboost import BoostSettings
from flclassificationdata.rows import Array
from flsuite.learning.newton_trees import PRECISION, structure_score


class BinSplits(NamedTuple):
    """One for each node, as (nodes,) arrays. Rows in a bin up to `bin` go left."""

    feature: Array  # -1 where no split gains anything
    bin: Array
    missing_left: Array


def edges_of(x: Array, bins: int) -> Array:
    """(features, bins): the largest value of each bin, from quantiles. The last ones are inf."""
    edges = np.full((x.shape[1], bins), np.inf, np.float32)
    for own, column in zip(edges, x.T, strict=True):
        present = column[~np.isnan(column)]
        if len(cuts := np.unique(present)[:-1]) >= bins:
            cuts = np.unique(np.quantile(present, np.arange(1, bins) / bins, method="lower"))
        own[: len(cuts)] = cuts
    return edges


def binned(x: Array, edges: Array) -> Array:
    """(rows, features) uint8. Missing values get a bin of their own, after the last."""
    bins = np.empty(x.shape, np.uint8)
    for feature, own in enumerate(edges):
        bins[:, feature] = np.searchsorted(own, x[:, feature])  # NaN sorts behind inf
    return bins


def goes_right(values: Array, threshold: Array, missing_left: Array) -> Array:
    return np.where(np.isnan(values), ~missing_left, values > threshold)


def smaller_children(nodes: Array, parents: Array) -> Array:
    """The child of each parent with fewer of the rows: its sibling's sums follow by subtraction.

    The root counts as the only child of node 0.
    """
    counts = np.bincount(nodes, minlength=2 * parents.max() + 2)
    return np.asarray(
        2 * parents + ((counts[2 * parents + 1] < counts[2 * parents]) | (parents == 0))
    )


def cells_of(bins: Array, nodes: Array, wanted: Array, width: int) -> tuple[Array, Array]:
    """The rows in the wanted nodes, and their indices in a flat (wanted, features, width) array."""
    rows = np.flatnonzero(np.isin(nodes, wanted))
    features = bins.shape[1]
    tables = np.searchsorted(wanted, nodes[rows])[:, None] * features + np.arange(features)
    return rows, tables * width + bins[rows]


def add_into(pairs: Array, cells: Array, size: int) -> Array:
    """(size, 2 outputs) int64. Row i goes into each of the sums that `cells[i]` names."""
    # Exact: the sums stay far below 2**53.
    sums = [np.bincount(cells.ravel(), np.repeat(own, cells.shape[1]), size) for own in pairs.T]
    return np.column_stack(sums).astype(np.int64)


def best_splits(histograms: Array, options: BoostSettings) -> BinSplits:
    """From (nodes, features, bins + 1, 2 outputs) sums. Of equal splits, the first wins."""
    chosen = np.zeros((len(histograms), 3), np.int64)
    chosen[:, 0] = -1
    for choice, sums in zip(chosen, histograms, strict=True):
        if not len(sums):
            continue
        total, missing, below = sums[0].sum(axis=0), sums[:, -1:], sums[:, :-1].cumsum(axis=1)
        left = np.stack([below, below + missing], axis=2)  # (features, bins, missing_left, ...)
        (ours, our_weight), (rest, rest_weight) = (
            _structure_score(s, options) for s in (left, total - left)
        )
        allowed = np.minimum(our_weight, rest_weight) >= options.min_child_weight
        gains = np.where(allowed, ours + rest - _structure_score(total, options)[0], 0)
        if gains[best := np.unravel_index(gains.argmax(), gains.shape)] > 0:
            choice[:] = best
            if not missing[best[0]].any():  # the missing-value branch is then the heavier child
                choice[2] = our_weight[best] >= rest_weight[best]
    return BinSplits(chosen[:, 0], chosen[:, 1], chosen[:, 2].astype(bool))


def leaf_values(sums: Array, options: BoostSettings) -> Array:
    """(nodes, outputs), from each node's (2 outputs) sums."""
    gradients, hessians = np.split(sums / 2**PRECISION, 2, axis=-1)
    return np.asarray(-options.learning_rate * gradients / (hessians + options.l2))


def _structure_score(sums: Array, options: BoostSettings) -> tuple[Array, Array]:
    """Twice the loss reduction of a leaf with these sums, and its sum of Hessians."""
    gradients, hessians = np.split(sums / 2**PRECISION, 2, axis=-1)
    return structure_score(gradients, hessians, options.l2), hessians.sum(axis=-1)
