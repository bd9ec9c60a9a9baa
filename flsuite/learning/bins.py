"""Bin edges at the quantiles of all sites' rows, found from summed histograms.

The first histogram is over powers of two, which need no knowledge of the range. Each further one
has its cells where the last found the rows, so neither outliers nor a large offset blur the bins.
"""

import numpy as np

from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Part, Question, State, Step, Total

TOP = np.finfo(np.float32).max
_POWERS = 2.0 ** np.arange(-126, 128)
_FIRST_GRID = np.r_[-TOP, -_POWERS[::-1], 0, _POWERS, TOP].astype(np.float32)
_CELLS_A_BIN = 8
_LEAST_CELLS = 256
_ZOOMS = 3  # each can add 8 bits of precision, and a float32 has 24


def edge_surveys(width: int, bins: int, *, fine_tails: bool = False) -> list[Step]:
    """The questions that put the (width, bins - 1) `edges` into the server's memory.

    With `fine_tails`, bins hold fewer rows towards both ends, where squared errors are largest.
    """
    return [*[_Zoom(width, bins)] * _ZOOMS, _Edges(width, bins, fine_tails)]


def as_float32(x: Array) -> Array:
    """Rows as thresholds see them. A value beyond float32's range is as good as its end."""
    return np.ascontiguousarray(np.clip(x, -TOP, TOP), np.float32)


def binned(x: Array, edges: Array) -> Array:
    """(rows, width) uint8: how many of its feature's edges each value is above."""
    bins = np.zeros(x.shape, np.uint8)
    for edge in edges.T:  # for few bins, quicker than a binary search
        bins += x > np.ascontiguousarray(edge)
    return bins


class _Zoom(Step):
    """Counts each feature on a grid. Cell i holds the values in (grid[i - 1], grid[i]]."""

    def __init__(self, width: int, bins: int) -> None:
        self.width, self.bins = width, bins

    def question(self, state: State, number: int) -> Question:
        return Question(number, state.memory)

    def layout(self, question: Question) -> dict[str, Part]:
        return {"cells": Part(self._grids(question).shape, per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        columns = np.sort(np.ascontiguousarray(as_float32(rows.x).T))
        pairs = zip(columns, self._grids(question), strict=True)
        below = [column.searchsorted(grid, side="right") for column, grid in pairs]
        return Answer({"cells": np.diff(below, prepend=0).astype(np.min_scalar_type(len(rows)))})

    def update(self, state: State, question: Question, total: Total) -> State:
        cells = max(_LEAST_CELLS, _CELLS_A_BIN * self.bins)
        pairs = zip(self._grids(question), total["cells"], strict=True)
        grids = [_finer(*pair, cells) for pair in pairs]
        return State(state.model, {"grids": _padded(grids, max(map(len, grids)) + 1)})

    def _grids(self, question: Question) -> Array:
        first = np.broadcast_to(_FIRST_GRID, (self.width, len(_FIRST_GRID)))
        return question.arrays.get("grids", first)


class _Edges(_Zoom):
    def __init__(self, width: int, bins: int, fine_tails: bool) -> None:
        super().__init__(width, bins)
        self.fine_tails = fine_tails

    def update(self, state: State, question: Question, total: Total) -> State:
        pairs = zip(self._grids(question), total["cells"], strict=True)
        edges = [_edges(*pair, self.bins, self.fine_tails) for pair in pairs]
        return State(state.model, {"edges": _padded(edges, self.bins - 1)})


def _finer(grid: Array, counts: Array, cells: int) -> Array:
    """A grid that cuts each filled cell evenly, into more pieces the more rows it holds."""
    filled = np.flatnonzero(counts)
    lower, upper = grid[np.maximum(filled - 1, 0)].astype(float), grid[filled].astype(float)
    # Half of the pieces go to all cells alike, so that rare values are told apart too.
    pieces = np.ceil(cells / 2 * (counts[filled] / counts.sum() + 1 / len(filled))).astype(int)
    cell = np.repeat(np.arange(len(filled)), pieces)
    back = (pieces.cumsum()[cell] - 1 - np.arange(len(cell))) / pieces[cell]
    return np.unique(np.r_[lower, upper[cell] - back * (upper - lower)[cell]].astype(np.float32))


def _edges(grid: Array, counts: Array, bins: int, fine_tails: bool = False) -> Array:
    """At most `bins` - 1 rising edges, each halfway between two filled cells."""
    filled = np.flatnonzero(counts)
    if fine_tails:  # the arcsine of the rank, as in a t-digest
        counts = np.diff(np.arcsin(np.sqrt(counts.cumsum() / counts.sum())), prepend=0)
    # A frequent value would take many quantiles, and can fill only one bin. So no cell counts for
    # more than a bin's share of what the fuller cells leave.
    rest = np.sort(counts[filled]).cumsum()[::-1][:bins]
    weights = np.minimum(counts[filled], (rest / (bins - np.arange(len(rest)))).min())
    middles = weights.cumsum() - weights / 2
    last = np.flatnonzero(np.diff(middles * bins // weights.sum()))  # in its bin
    return np.asarray((grid[filled[last]].astype(float) + grid[filled[last + 1] - 1]) / 2)


def _padded(by_feature: list[Array], length: int) -> Array:
    """(width, length) float32, filled up with `TOP`, above which no value lies."""
    table = np.full((len(by_feature), length), TOP)
    for row, points in zip(table, by_feature, strict=True):
        row[: len(points)] = points
    return table
