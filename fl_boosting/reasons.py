"""Path attribution (Saabas): each split adds the change in the node's value to its column.

Only leaves are stored with a value, and no node with its rows. So a node's value is the mean of its
children's, weighted by an estimate of their rows. With any weights the changes add up to the leaf.
"""

from typing import cast

import numpy as np

from fl_boosting.columns import BinnedColumns
from fl_boosting.trees import Boosting, descend, some_trees
from flclassificationdata.rows import Array, Arrays, Features
from flsuite.learning.bins import TOP
from flsuite.prediction.contributions import Contrast, Contributions, in_own_units
from flsuite.store.saved_model import Model

_HEAVIER = 0.9  # its share of the rows: near the true shares' contributions on three public tables
_PAIRS = 2**15  # of a tree and a row, worked on at once


def contributions(model: Model, x: Features, contrast: Contrast) -> Contributions:
    """A column's stands at its first feature."""
    boosting, trees = cast(Boosting, model.classifier), model.parameters
    boosting.check(trees)
    columns, (rows, width) = boosting.columns, x.shape
    leaves, prior = trees["value"].astype(np.float64), trees["prior"]
    if len(boosting.schema.classes) == 2:  # the one output is the second class's
        leaves, prior = leaves * [0, 1], prior * [0, 1]
    levels = node_values(leaves, trees, columns)
    base = contrast.lead(prior + levels[0].sum(axis=(0, 1)))

    feature = np.array([*columns.numbers, *(flags[0] for flags in columns.flags)])
    bins, parts = columns.binned(x, trees["edges"]), np.zeros(rows * width)
    size, starts = max(1, _PAIRS // rows), np.arange(rows) * width
    for block in (slice(first, first + size) for first in range(0, len(leaves), size)):
        some = some_trees(trees, block)
        nodes = descend(some, bins, range(0))
        for level in range(len(levels) - 1):
            tested = feature[some["column"][:, 2**level - 1 : 2 ** (level + 1) - 1]].take(nodes)
            nodes = descend(some, bins, range(level, level + 1), nodes)
            changes = levels[level + 1][block] - levels[level][block].repeat(2, axis=1)
            lead = contrast.lead(changes.reshape(-1, leaves.shape[2]).T, nodes)
            np.add.at(parts, (starts + tested).ravel(), lead.ravel())
    return in_own_units(model, Contributions(base, parts.reshape(rows, width)))


def node_values(leaves: Array, trees: Arrays, columns: BinnedColumns) -> list[Array]:
    """For each level from the roots down: (trees, nodes, outputs).

    The bin for empty cells goes with the heavier child where it has no rows, and so names that
    child. In a column with gaps, and in a private model's random splits, all bins count alike.
    """
    right = np.unpackbits(trees["right"], axis=2, count=columns.bins + 1).view(bool)
    used = np.r_[(trees["edges"] < TOP).sum(axis=1) + 1, [len(own) for own in columns.flags]]
    in_use = np.arange(columns.bins + 1) < used[:, None]
    in_use[columns.gapped, -1] = True
    in_use = in_use[trees["column"]]
    shares = (right & in_use).sum(axis=2) / in_use.sum(axis=2)
    is_private = "low" in trees  # no other model keeps its range
    is_fitted = np.asarray(right.any(axis=2) & (not is_private))
    is_named = is_fitted & ~np.isin(trees["column"], columns.gapped)
    shares = np.where(is_named, np.where(right[..., -1], _HEAVIER, 1 - _HEAVIER), shares)
    levels = [leaves]
    while nodes := levels[0].shape[1] // 2:
        share = shares[:, nodes - 1 : 2 * nodes - 1, None]
        levels.insert(0, (1 - share) * levels[0][:, ::2] + share * levels[0][:, 1::2])
    levels[0][is_fitted[:, 0]] = 0  # such a tree has grown from there
    return levels
