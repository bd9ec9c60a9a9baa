"""Boosted trees as ONNX."""

from typing import cast

import numpy as np

from fl_boosting.columns import BinnedColumns
from fl_boosting.trees import Boosting
from flclassificationdata.rows import Array
from flsuite.exporting.graph import Value, side_by_side
from flsuite.exporting.layers import both_logits, for_each_row, predicted, summed_leaves
from flsuite.store.saved_model import Model


def graph(model: Model, x: Value) -> Value:
    boosting, arrays = cast(Boosting, model.classifier), model.parameters
    constant = x.graph.constant
    boosting.check(arrays)
    trees, leaves, outputs = arrays["value"].shape
    bins, width = _binned(x, boosting.columns, arrays["edges"]), boosting.columns.bins + 1

    # Nodes are counted along each level, tree after tree, and one level follows another.
    levels = [slice(2**level - 1, 2 ** (level + 1) - 1) for level in range(leaves.bit_length() - 1)]
    sides = np.unpackbits(arrays["right"], axis=2, count=width)
    right = constant(np.concatenate([sides[:, own].ravel() for own in levels]))
    column = constant(
        np.concatenate([arrays["column"][:, own].ravel() for own in levels]), np.int32
    )

    def child(nodes: Value) -> Value:
        is_right = right[nodes * width + bins.pick(column[nodes])]
        return nodes * 2 + int(trees) + is_right.astype(nodes.dtype)

    inner = np.zeros((trees * (leaves - 1), outputs))
    values = np.vstack([inner, arrays["value"].reshape(-1, outputs)])
    margins = summed_leaves(x, np.arange(trees), len(levels), child, values) + arrays["prior"]
    schema = boosting.schema
    return both_logits(margins) if len(schema.classes) == 2 else predicted(schema, arrays, margins)


def _binned(x: Value, columns: BinnedColumns, edges: Array) -> Value:
    """(rows, columns) int32, as `BinnedColumns.binned`."""
    parts = []
    if len(numbers := columns.numbers):
        is_gapped = np.isin(np.arange(len(numbers)), columns.gapped)
        gaps = (x.columns(numbers + is_gapped) > 0) & is_gapped
        parts.append(_above(x.columns(numbers), edges).unless(gaps, columns.bins))
    for features in columns.flags:
        below_last = columns.bins - np.arange(len(features))  # a row has one flag at most
        parts.append((x.columns(features) @ -below_last[:, None] + columns.bins).astype(np.int32))
    return side_by_side(parts)


def _above(x: Value, edges: Array) -> Value:
    """How many of its column's edges each value is above, by a binary search."""
    bits = edges.shape[1].bit_length()
    padded = np.full((len(edges), 2**bits), np.inf)
    padded[:, 1 : edges.shape[1] + 1] = np.sort(edges)
    table = x.graph.constant(padded.ravel(), x.dtype)
    starts: Array = 2**bits * np.arange(len(edges))
    places = for_each_row(starts, x)
    for bit in reversed(range(bits)):
        further = places + 2**bit
        places = places.unless(x > table[further], further)
    return places - starts
