"""The best split of each node, from its histograms of gradients and Hessians."""

from dataclasses import dataclass

import numpy as np

from fl_boosting import BoostingSettings
from fl_boosting.columns import BinnedColumns
from flclassificationdata.rows import Array
from flsuite.learning.newton_trees import structure_score

_SMOOTHING = 10.0  # a sum of Hessians. A category with much less stays in the middle of the order


@dataclass(frozen=True)
class NodeSplits:
    """One for each node. Where none gains anything, all rows go left."""

    column: Array  # (nodes,)
    right: Array  # (nodes, bins + 1) bool
    children: Array  # (2, outputs, nodes, 2): gradients and Hessians, to the left and the right


def best_splits(
    sums: Array, drawn: Array, columns: BinnedColumns, options: BoostingSettings
) -> NodeSplits:
    """From the (2, outputs, nodes, candidates, bins + 1) sums over the `drawn` columns.

    A split is a cut in an order of the bins. Empty cells are tried last and first.
    """
    total = sums[..., :1, :].sum(axis=-1, keepdims=True)
    order = np.broadcast_to(np.arange(columns.bins + 1, dtype=np.uint8), sums.shape[2:]).copy()
    if (categories := drawn >= len(columns.numbers)).any():
        order[categories] = _by_effect(sums[:, :, categories])
        sums = np.take_along_axis(sums, order[None, None], axis=-1)
    if len(gapped := np.flatnonzero(np.isin(drawn, columns.gapped).any(axis=0))):
        drawn = np.hstack([drawn, drawn[:, gapped]])
        order, sums = (
            np.concatenate([a, np.roll(a[..., gapped, :], 1, axis=-1)], axis=-2)
            for a in (order, sums)
        )

    left = sums.cumsum(axis=-1)
    right = total - left
    scores = structure_score(left[0], left[1], options.l2, axis=0)
    scores += structure_score(right[0], right[1], options.l2, axis=0)
    scores *= np.minimum(left[1].sum(axis=0), right[1].sum(axis=0)) >= options.min_child_weight
    nodes = np.arange(len(drawn))
    candidate, cut = np.divmod(scores.reshape(len(nodes), -1).argmax(axis=1), columns.bins + 1)
    whole = structure_score(total[0, ..., 0, 0], total[1, ..., 0, 0], options.l2, axis=0)
    cut[scores[nodes, candidate, cut] <= whole] = columns.bins

    children = np.stack([side[..., nodes, candidate, cut] for side in (left, right)], axis=-1)
    order, column = order[nodes, candidate], drawn[nodes, candidate]
    goes_right, unseen = np.zeros((2, *order.shape), bool)
    np.put_along_axis(goes_right, order, np.arange(columns.bins + 1) > cut[:, None], axis=1)
    # An empty cell or a category that the node has not seen goes with the heavier child.
    np.put_along_axis(unseen, order, ~sums[1][:, nodes, candidate].any(axis=0), axis=1)
    unseen[column < len(columns.numbers), :-1] = False
    heavier = np.diff(children[1].sum(axis=0)) > 0
    return NodeSplits(column, np.where(unseen, heavier, goes_right), children)


def _by_effect(sums: Array) -> Array:
    """Orders of (2, outputs, columns, bins + 1) categories by their leaf values (Fisher, 1958).

    Of several outputs, the one on which the categories differ most decides.
    """
    gradients, hessians = sums
    mean = gradients.sum(axis=-1, keepdims=True) / (hessians.sum(axis=-1, keepdims=True) + 1e-9)
    excess = gradients - mean * hessians
    output = structure_score(excess, hessians, _SMOOTHING).argmax(axis=0)
    effects = (excess / (hessians + _SMOOTHING))[output, np.arange(len(output))]
    return np.asarray(effects.argsort(axis=-1, kind="stable"))
