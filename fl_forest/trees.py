"""Trees as plain arrays, and the way of rows through them.

The nodes of all trees lie in one sequence. A model holds:

    roots      (trees,) int32            each tree's first node
    feature    (nodes,) unsigned         the column that a node tests
    threshold  (nodes,) float32          rows above it go right
    jump       (nodes,) int32            how far on the left child lies; the right one is next
    value      (nodes, classes) float32  the class probabilities
    fill       (width,) float32          for empty cells, if the encoder has no value for them

A leaf has a jump of 0 and the threshold `TOP`, so a row that has reached it stays there.
"""

import math
from collections.abc import Iterator

import numpy as np

from fl_forest import ForestSettings
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Arrays, Features, Schema
from flsuite.classifier import Classifier
from flsuite.learning.bins import as_float32
from flsuite.learning.column_survey import filled
from flsuite.settings import Settings

_PAIRS = 2**15  # of a tree and a row, worked on at once: so many stay in the processor's cache
_STRIDE = 4  # levels between two looks for rows that have arrived, which cost as much as a level


class Forest(Classifier[ForestSettings]):
    """What all ways to grow a forest share: its size, and the mean vote of its trees."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.trees, self.depth = self.options.size(private=settings.privacy.mechanism is not None)
        self.classes = len(schema.classes)
        if not (self.options.depth or settings.strategy == "merge" or settings.privacy.mechanism):
            # A split tends to part one class from the rest, so many classes need deeper trees.
            self.depth = min(math.ceil(12 + 4 * math.log2(self.classes)), 32)
        self.feature_type = np.min_scalar_type(schema.width)
        self.candidates = self.options.candidates or math.isqrt(schema.width)
        if self.candidates > schema.width:
            raise InputError(
                f"model.candidates is {self.candidates}, but the data has {schema.width} features"
            )

    @property
    def rounds(self) -> int:
        return 1

    def predict(self, model: Arrays, x: Features) -> Array:
        votes = np.zeros((len(x), self.classes))
        for leaves in all_leaves(model, as_float32(filled(self.schema, model, x))):
            votes += model["value"].take(leaves, axis=0).sum(axis=0, dtype=np.float64)
        with np.errstate(divide="ignore"):  # a class that no tree votes for
            return np.asarray(np.log(votes / votes.sum(axis=1, keepdims=True)))


def tree_blocks(trees: int, rows: int) -> Iterator[slice]:
    size = max(1, _PAIRS // max(rows, 1))
    return (slice(first, first + size) for first in range(0, trees, size))


def descend(model: Arrays, x: Array, nodes: Array, rows: Array, stride: int = _STRIDE) -> Array:
    """For each i, the leaf that row `rows[i]` of the float32 `x` reaches from `nodes[i]`."""
    feature, threshold, jump = model["feature"], model["threshold"], model["jump"]
    values, starts = x.ravel(), rows * x.shape[1]
    leaves, moving = nodes.astype(np.intp), np.arange(len(nodes))
    at = leaves.copy()
    while len(moving):
        for _ in range(stride):
            at += jump.take(at) + (values.take(starts + feature.take(at)) > threshold.take(at))
        # Only a step forward counts, so that not even a damaged model can keep a row going round.
        going = np.flatnonzero((jump.take(at) > 0) & (at > leaves.take(moving)))
        leaves[moving] = at
        moving, at, starts = moving.take(going), at.take(going), starts.take(going)
    return leaves


def all_leaves(model: Arrays, x: Array) -> Iterator[Array]:
    """The (some trees, rows) leaves of the float32 `x`, until all trees have had their turn."""
    for block in tree_blocks(len(model["roots"]), len(x)):
        roots = model["roots"][block]
        rows = np.tile(np.arange(len(x)), len(roots))
        yield descend(model, x, roots.repeat(len(x)), rows).reshape(len(roots), len(x))
