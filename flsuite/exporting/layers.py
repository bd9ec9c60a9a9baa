"""What the classifiers' graphs share. Each is the twin of a function in `learning/`."""

from collections.abc import Callable

import numpy as np

from flclassificationdata.rows import Array, Arrays, Schema
from flsuite.exporting.graph import Value, side_by_side
from flsuite.learning.outcome_scale import LARGEST_LOG, OutcomeScale, outputs_of

_TREES_AT_ONCE = 32  # so that the memory for a row does not grow with the trees


def scaled(schema: Schema, model: Arrays, x: Value) -> Value:
    """As `standardised` or, for hashed words, `weighted`. As float64."""
    x = x.astype(np.float64)
    if schema.form == "sparse":
        return unit_rows(x * model["idf"], margin=1e-6) if "idf" in model else x
    if "least" in model:
        x = x.at_least(model["least"]).at_most(model["most"])
    result = (x - model["centre"]) / model["scale"]
    if "marks" not in model:
        return result
    places = np.arange(schema.width)
    is_marked = np.isin(places + 1, model["marks"])
    return result - result * x.columns(places + is_marked) * is_marked


def unit_rows(x: Value, margin: float = 0) -> Value:
    norms = (x * x).sum().op("Sqrt") * (1 + margin)
    return x / norms.unless(norms.equals(0), 1)


def linear(schema: Schema, model: Arrays, x: Value) -> Value:
    """As `LinearModel.predict`."""
    matrix = model["weights"].reshape(-1, outputs_of(schema))
    return predicted(schema, model, scaled(schema, model, x) @ matrix[:-1] + matrix[-1])


def predicted(schema: Schema, model: Arrays, margins: Value) -> Value:
    """A logit for each class, or as `OutcomeScale.predicted`."""
    margins = margins.astype(np.float64)
    if schema.classes:
        return margins
    scale = OutcomeScale.of(schema, model)
    if scale.is_count:
        logs = (margins * (scale.step / scale.centre)).at_most(LARGEST_LOG)
        result = logs.op("Exp") * scale.centre
    else:
        result = margins * scale.step + scale.centre
    return result.at_least(scale.limits[0]).at_most(scale.limits[1]) if scale.limits else result


def both_logits(log_odds: Value) -> Value:
    """From the (rows, 1) log-odds of the second of two classes."""
    return side_by_side([log_odds * 0, log_odds])


def for_each_row(values: Array, x: Value) -> Value:
    """(rows, values) int32."""
    rows = x.op("Shape", gives=np.int64, end=1)
    shape = rows.op("Concat", np.array([len(values)], np.int64), axis=0)
    return x.graph.constant(values, np.int32).op("Expand", shape)


def summed_leaves(
    x: Value, roots: Array, depth: int, child: Callable[[Value], Value], values: Array
) -> Value:
    """(rows, outputs): the sum over all trees of the (nodes, outputs) values that a row reaches.

    `child` takes (rows, trees) nodes one level down.
    """
    table = x.graph.constant(values, np.float32)
    total = for_each_row(np.zeros(values.shape[1]), x).astype(np.float64)
    for first in range(0, len(roots), _TREES_AT_ONCE):
        # Reading `total` makes a runtime finish the earlier trees before it starts on these.
        nodes = for_each_row(roots[first : first + _TREES_AT_ONCE], total)
        for _ in range(depth):
            nodes = child(nodes)
        total = total + table[nodes].astype(np.float64).sum(keepdims=False)
    return total
