"""Complete trees as plain arrays, and the way of rows through them.

Node i has the children 2i + 1 and 2i + 2. A model holds:

    edges   (numbers, bins - 1) float32         a value's bin is how many of them it is above
    prior   (outputs,) float32                  the margins before any tree
    column  (trees, 2**depth - 1) uint16        what a node tests
    right   (trees, 2**depth - 1, bytes) uint8  a bit for each bin: whether its rows go right
    value   (trees, 2**depth, outputs) float32  what a leaf adds to the margins

A node without a split sends all rows left. Values are multiples of 2**-16, so margins are exact in
whatever order the trees are added. For a number or a count, a model also has an `OutcomeScale`.
"""

import numpy as np

from fl_boosting import BoostingSettings
from fl_boosting.columns import BinnedColumns
from fl_boosting.objectives import Deviance, LogLoss
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Array, Arrays, Features, Schema
from flsuite.classifier import Classifier, Earlier, State, only
from flsuite.learning.outcome_scale import SCALE
from flsuite.settings import Settings

BY_TREE = ("column", "right", "value")
_GRID = 2.0**-16


class Boosting(Classifier[BoostingSettings]):
    """What both ways to grow the trees share: their size, and their summed margins."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.size = self.options.size(settings)
        self.columns = BinnedColumns(schema, self.options.bins)
        self.objective = (LogLoss if schema.classes else Deviance)(schema)
        self.outputs = self.objective.outputs

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        """Further trees, on the same bins, correct what the earlier ones get wrong."""
        model = earlier.model
        depth, bins = model["value"].shape[1].bit_length() - 1, model["edges"].shape[1] + 1
        if (depth, bins) != (self.size.depth, self.columns.bins):
            raise InputError(
                f"new trees must have its shape: set model.depth = {depth} and model.bins = {bins}"
            )
        return State(model)

    def between(self, earlier: Arrays, model: Arrays, share: float) -> Arrays:
        old, new = np.split(model["value"], [len(earlier["value"])])
        model = super().between(only(earlier, SCALE), model, share)
        return model | {"value": np.concatenate([old, on_grid(share * new)])}

    def predict(self, model: Arrays, x: Features) -> Array:
        self.check(model)
        bins = self.columns.binned(x, model["edges"])
        return self.objective.predicted(model, margins(model, bins))

    def check(self, model: Arrays) -> None:
        """An array of another shape could line up with the rows, and treat each by its position."""
        (trees, leaves, _), columns = model["value"].shape, self.columns
        shapes = {
            "edges": (len(columns.numbers), columns.bins - 1),
            "prior": (self.outputs,),
            "column": (trees, leaves - 1),
            "right": (trees, leaves - 1, columns.bins // 8 + 1),
            "value": (trees, leaves, self.outputs),
        }
        if leaves & (leaves - 1) or any(model[k].shape != shape for k, shape in shapes.items()):
            raise RefusalError("the trees do not have the shape that the data and the study give")
        if ((model["column"] < 0) | (model["column"] >= len(columns))).any():
            raise RefusalError("the trees split on a column that the data lacks")

    @property
    def no_prior(self) -> Arrays:
        """Even odds, or the mean of a number or a count."""
        return {"prior": np.zeros(self.outputs, np.float32)}

    def blank(self, trees: int) -> Arrays:
        """Trees with no split and no value."""
        leaves = 2**self.size.depth
        return {
            "column": np.zeros((trees, leaves - 1), np.uint16),
            "right": np.zeros((trees, leaves - 1, self.columns.bins // 8 + 1), np.uint8),
            "value": np.zeros((trees, leaves, self.outputs), np.float32),
        }


def some_trees(model: Arrays, trees: slice) -> Arrays:
    return model | {name: model[name][trees] for name in BY_TREE}


def joined(model: Arrays, more: Arrays) -> Arrays:
    return model | {name: np.concatenate([model[name], more[name]]) for name in BY_TREE}


def on_grid(values: Array) -> Array:
    return np.asarray(np.rint(values / _GRID) * _GRID, np.float32)


def descend(model: Arrays, bins: Array, levels: range, nodes: Array | None = None) -> Array:
    """Each row's (trees, rows) node after the `levels`, from its `nodes` before, or from the root.

    Nodes are counted along their level, tree after tree. `bins` is (columns, rows).
    """
    trees, rows = len(model["column"]), bins.shape[1]
    if nodes is None:
        nodes = np.arange(trees).repeat(rows).reshape(trees, rows)
    positions, width = np.arange(rows), 8 * model["right"].shape[2]
    for level in levels:
        own = slice(2**level - 1, 2 ** (level + 1) - 1)
        starts = model["column"][:, own].astype(np.intp).ravel() * rows
        right = np.unpackbits(model["right"][:, own])
        children = 2 * (np.arange(len(right)) // width) + right
        nodes = children.take(nodes * width + bins.take(starts.take(nodes) + positions))
    return nodes


def added(model: Arrays, bins: Array) -> Array:
    """(rows, outputs): what the trees add to the margins."""
    trees, leaves, outputs = model["value"].shape
    total = np.zeros((bins.shape[1], outputs))
    block = max(1, 2**15 // max(bins.shape[1], 1))  # so many stay in the processor's cache
    for first in range(0, trees, block):
        some = some_trees(model, slice(first, first + block))
        reached = descend(some, bins, range(leaves.bit_length() - 1))
        total += some["value"].reshape(-1, outputs).take(reached, axis=0).sum(axis=0, dtype=float)
    return total


def margins(model: Arrays, bins: Array) -> Array:
    return np.asarray(model["prior"] + added(model, bins))
