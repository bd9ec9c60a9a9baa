"""A private regression's columns: which have rows enough, and their values."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from flclassificationdata.rows import Array, Arrays, Range, Rows
from flsuite.analyses.cases import LARGEST
from flsuite.analyses.design import Design
from flsuite.analyses.private.scales import Numbers
from flsuite.analyses.private.sums import STANDS_OUT, Bound, BoundedSums, blur, lengths
from flsuite.analyses.sums import Shapes
from flsuite.classifier import SiteContext, Total

_FEWEST = 30  # rows of a level, with any noise: on fewer, a normal interval does not hold
# The rows that a level needs in all and of each class, as multiples of the run's noise. The second
# pair is in standard deviations of the noise on their count, which grows with the terms.
_NEEDED, _COUNTED = np.array([70.0, 25.0]), np.array([4.0, 2.0])


class Terms(Numbers):
    """A question marks the design's candidates that are `used`, and those that are `rare`.

    The rows of a rare one are left out. Merged into the reference, they would move all estimates.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.is_linear = design, design.model == "linear"
        self.count = len(design.candidates)

    @cached_property
    def is_number(self) -> Array:
        return np.array([self.design.is_number(k) for k in range(self.count)])

    def columns(self, known: Arrays) -> Array:
        """At least one, so that no answer is empty."""
        used = np.flatnonzero(known.get("used", [1]))
        return used if len(used) else np.zeros(1, np.int64)

    def asks(self, known: Arrays) -> Shapes:
        return dict.fromkeys(("used", "rare"), (self.count,))

    def surveyed(self, known: Arrays) -> Array:
        """Places among the columns. A linear model's outcome follows them."""
        columns = self.columns(known)
        places = np.flatnonzero(self.is_number[columns[columns < self.count]])
        return places if len(places) or self.is_linear else np.zeros(1, np.int64)

    def ranges(self, known: Arrays) -> Sequence[Range | None]:
        design = self.design
        columns = self.columns(known)[self.surveyed(known)]
        terms = [design.candidates[k].term if k < self.count else () for k in columns]
        found = [design.factors[max(term)].bounds if len(term) == 1 else None for term in terms]
        return found + [None if design.offsets else design.outcome[0].bounds] * self.is_linear

    def values(self, asked: Arrays, rows: Rows, site: SiteContext) -> Array:
        places = self.surveyed(asked)
        blocks = [
            np.vstack([z[:, places].T, *[y - offset] * self.is_linear])
            for z, y, offset in self.blocks(asked, rows, site)
        ]
        return np.hstack(blocks)

    def blocks(
        self, asked: Arrays, rows: Rows, site: SiteContext
    ) -> Iterator[tuple[Array, Array, Array]]:
        """(rows, columns) values, the outcomes and the offsets."""
        columns, rare = self.columns(asked), np.flatnonzero(asked["rare"])
        for block in self.design.blocks(rows, site, np.r_[columns, rare]):
            z, y = block.z[:, : len(columns)], block.y
            offset = np.broadcast_to(block.offset, (len(y), 1))[:, 0]
            kept = lengths(z) + np.abs(offset) <= LARGEST
            kept &= np.abs(y) <= LARGEST if self.is_linear else (y == 0) | (y == 1)
            kept &= ~block.z[:, len(columns) :].any(axis=1)
            yield (z, y, offset) if kept.all() else (z[kept], y[kept], offset[kept])

    def coded(self, rare: Array) -> tuple[Array, dict[int, str]]:
        """As `Design.coded`, where a level has rows if some column of it is not rare."""
        design = self.design
        counts = [np.full(len(own.levels or [0]), own.levels is None) for own in design.factors]
        for column in np.flatnonzero(~rare):
            for factor, level in zip(*design.candidates[column], strict=True):
                counts[factor][level] = True
        return design.coded(np.concatenate([[], *counts]))

    def of_its_term(self, column: int) -> Array:
        """Marks the candidates that belong to the same term of the formula."""
        candidates = self.design.candidates
        return np.array([own.term == candidates[column].term for own in candidates])

    def is_only_level(self, column: int, rare: Array) -> bool:
        """Whether all rows that count have it, beside an intercept."""
        is_level = self.design.has_intercept and column and not self.is_number[column]
        return bool(is_level and (self.of_its_term(column) & ~rare).sum() == 1)


class TermCounts(BoundedSums):
    """By class: the complete rows, and those in which each column is not 0."""

    def __init__(self, terms: Terms) -> None:
        super().__init__({"rows": 0.015, "counts": 0.04})
        self.terms, self.classes = terms, 1 if terms.is_linear else 2
        self.first = int(terms.design.has_intercept and terms.count > 1)  # which all rows have

    def asks(self, known: Arrays) -> Shapes:
        return {}

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        """Of the columns of one term, a row has at most one that is not 0."""
        shape = self.classes, self.terms.count - self.first
        pieces = len(self.terms.design.terms) - self.first
        return {"rows": Bound((self.classes + 1,)), "counts": Bound(shape, pieces)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        size = self.terms.count
        kept, counts = np.zeros(self.classes), np.zeros((self.classes, size))
        every = {"used": np.ones(size), "rare": np.zeros(size)}
        for z, y, _ in self.terms.blocks(every, rows, site):
            classes = np.ones((1, len(y))) if self.classes == 1 else np.array([1 - y, y])
            kept += classes.sum(axis=1)
            counts += classes @ (z != 0)
        return {"rows": np.r_[kept, len(rows) - kept.sum()], "counts": counts[:, self.first :]}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        terms, by_class = self.terms, np.maximum(total["rows"][:-1], 1)
        counts = np.c_[by_class[:, None][:, : self.first], total["counts"]]
        noise = blur(total.noise["counts"])
        least = np.maximum(_NEEDED * float(memory["noise"]), _COUNTED * noise).clip(_FEWEST)
        is_few = counts.sum(axis=0) < least[0]
        rare = is_few | (counts.min(axis=0) < least[1])
        rare[: int(terms.design.has_intercept)] = False
        used = np.zeros(terms.count, bool)
        used[[k for k in terms.coded(rare)[0] if not terms.is_only_level(k, rare)]] = True
        is_many = total["rows"][-1] > STANDS_OUT * total.noise["rows"]
        return {
            **{"by class": by_class, "dropped": np.array(total["rows"][-1] * is_many)},
            **{"counts": counts.sum(axis=0), "least": least, "is few": is_few},
            **{"rare": rare, "used": used & ~rare, "class noise": np.array(total.noise["rows"])},
        }
