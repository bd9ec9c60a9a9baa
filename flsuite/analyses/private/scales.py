"""Where the bulk of each column of numbers lies, from ever finer histograms.

These only centre and scale the columns. No value is cut to what they find.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from flclassificationdata.rows import Array, Arrays, Range, Rows
from flsuite.analyses.private.sums import STANDS_OUT, Bound, BoundedSums, blur, counted
from flsuite.analyses.sums import Shapes
from flsuite.classifier import SiteContext, Total
from flsuite.learning.ranges import EDGES, ZERO, RangeSurvey

_BINS = 16  # of a zoom. The first and the last hold all that lies outside the range so far.
_ALONE = 4.0  # times what stands out: beside so full a bin, a spread would show in another


class Numbers(ABC):
    """The columns of an analysis that need a scale. `known` is a question, or the memory."""

    @abstractmethod
    def asks(self, known: Arrays) -> Shapes: ...

    @abstractmethod
    def ranges(self, known: Arrays) -> Sequence[Range | None]:
        """The public one of each."""

    @abstractmethod
    def values(self, asked: Arrays, rows: Rows, site: SiteContext) -> Array:
        """(columns, rows). NaN is a gap."""

    def limits(self, known: Arrays) -> Array:
        """(2, columns): the public lows and highs, which are infinite where there are none."""
        return np.array([own or (-np.inf, np.inf) for own in self.ranges(known)], float).T


class Magnitudes(BoundedSums):
    """A histogram over powers of two, as a model's `RangeSurvey` takes."""

    def __init__(self, numbers: Numbers, share: float) -> None:
        super().__init__({"bins": share})
        self.numbers = numbers

    def asks(self, known: Arrays) -> Shapes:
        return self.numbers.asks(known)

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        width = len(self.numbers.ranges(asked))
        return {"bins": Bound((width, len(EDGES) - 1), width)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        values = self.numbers.values(asked, rows, site)
        places = np.searchsorted(EDGES[1:-1], values, side="right")
        return {"bins": counted(np.where(np.isnan(values), -1, places), len(EDGES) - 1)}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        (low, high), noise = self.numbers.limits(memory), total.noise["bins"]
        possible = (EDGES[1:] > low[:, None]) & (EDGES[:-1] <= high[:, None])
        counts = np.where(possible, total["bins"], -np.inf)
        filled = RangeSurvey(len(counts)).occupied(counts, noise)
        # A column that is mostly 0 takes its scale from the others, however few.
        counts[:, ZERO] = -np.inf
        filled |= counts >= np.maximum(counts.max(axis=1), STANDS_OUT * blur(noise))[:, None]
        ends = _span(np.broadcast_to(EDGES, (len(counts), len(EDGES))), filled)
        ends = np.clip(ends, low, high)
        return {"bulk": np.where(ends[0] < ends[1], ends, np.add(ends, [[-1], [1]]))}


class Zoom(BoundedSums):
    """A histogram of equal bins over the range so far, which narrows or widens it."""

    def __init__(self, numbers: Numbers, share: float) -> None:
        super().__init__({"bins": share})
        self.numbers = numbers

    def asks(self, known: Arrays) -> Shapes:
        return {**self.numbers.asks(known), "bulk": (2, len(self.numbers.ranges(known)))}

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        width = asked["bulk"].shape[1]
        return {"bins": Bound((width, _BINS), width)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        values = self.numbers.values(asked, rows, site)
        return {"bins": counted(binned(values, asked["bulk"], _BINS), _BINS)}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        counts, (low, high) = total["bins"], memory["bulk"]
        edges = np.c_[2 * low - high, np.linspace(low, high, _BINS - 1, axis=1), 2 * high - low]
        least, fullest = STANDS_OUT * blur(total.noise["bins"]), counts.max(axis=1)
        filled = counts >= np.minimum(least, fullest)[:, None]
        shares = filled * np.maximum(counts, 1)
        shares /= shares.sum(axis=1, keepdims=True)
        middles, widths = (edges[:, 1:] + edges[:, :-1]) / 2, np.diff(edges)
        centres = (shares * middles).sum(axis=1)
        squares = (middles - centres[:, None]) ** 2 + widths**2 / 12
        return {
            "bulk": _span(edges, filled),
            "centres": centres,
            "spreads": np.sqrt((shares * squares).sum(axis=1)),
            "is one value": (filled.sum(axis=1) == 1) & (fullest > _ALONE * least),
            "for a bulk": np.array((_ALONE + 1) * least),  # the rows that it takes to tell
        }


def binned(values: Array, ends: Array, bins: int) -> Array:
    """Of (columns, rows) values. The first and the last bin lie outside the (2, columns) ends."""
    low, high = ends[:, :, None]
    inner = np.minimum(np.floor((values - low) / (high - low) * (bins - 2)), bins - 3)
    return np.where(values > high, bins - 1, np.maximum(inner + 1, 0))


def _span(edges: Array, filled: Array) -> Array:
    """(2, columns): from the first of each column's filled bins to the last."""
    first, last = filled.argmax(axis=1), filled.shape[1] - filled[:, ::-1].argmax(axis=1)
    return np.take_along_axis(edges, np.c_[first, last], axis=1).T
