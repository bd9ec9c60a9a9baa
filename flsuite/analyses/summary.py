"""From the sums of Table 1 to the table, without what would show a few persons."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import TypeVar

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.analyses.cases import FEW_VALUES
from flsuite.analyses.quartiles import quartiles
from flsuite.analyses.sums import LEAST
from flsuite.analyses.suppression import hidden_counts, is_small, with_cover
from flsuite.analyses.variables import Variable
from flsuite.outcomes.tables import Cell, Described, Line, Stratum, Summary

FEWEST_NUMBERS = 2 * LEAST  # persons. The quartiles and the moments of fewer give all their values
DIGITS = 10

T = TypeVar("T")


def is_score(values: Array) -> bool:
    """Whether these different values are a few digits, such as 0 and 1, and so read as levels."""
    return len(values) <= FEW_VALUES and bool(np.isin(values, range(DIGITS)).all())


def summary_of(
    variables: Sequence[Variable],
    by: Variable | None,
    groups: Sequence[str],
    sites: Sequence[str],
    sizes: Sequence[int],
    memory: Arrays,
) -> Summary:
    rows = memory["rows"].astype(np.int64)
    strata = [Stratum("all", "all", int(rows[0]))]
    strata += [Stratum("group", n, int(rows[k])) for k, n in _joined(groups, memory["of groups"])]
    strata += [Stratum("site", n, int(rows[k])) for k, n in _joined(sites, memory["of sites"])]
    kinds = np.array([stratum.kind for stratum in strata])
    table = _Table(memory, rows, [np.flatnonzero(kinds == kind) for kind in ("group", "site")])
    counts, persons = (
        np.split(memory[name].T.astype(np.int64), np.cumsum(sizes)[:-1])
        for name in ("counts", "persons in")
    )
    places = np.cumsum([own.levels is None for own in variables]) - 1
    described = list(map(table.described, variables, counts, persons, places))
    notes = []
    if (people := round(memory["persons"][0])) < rows[0]:
        notes.append(f"The table counts {rows[0]:,} rows, which are of {people:,} persons.")
    if any(" + " in stratum.name for stratum in strata[1:]):
        notes.append(
            f"A group or site of fewer than {LEAST} persons is joined with another, and so is a "
            "site that tells no results of its own."
        )
    if len(sites) > 1 and "site" not in kinds:
        notes.append("The sites are too many or too small for a column each.")
    return Summary(
        by.name if by else None, strata, described, round(memory["dropped"][0]), notes, []
    )


def _joined(names: Sequence[str], strata: Array) -> Iterator[tuple[int, str]]:
    for stratum in sorted(set(strata.tolist()) - {0}):
        yield stratum, " + ".join(names[k] for k in np.flatnonzero(strata == stratum).tolist())


@dataclass(frozen=True)
class _Table:
    memory: Arrays
    rows: Array  # by stratum
    families: Sequence[Array]  # the strata of the groups, and those of the sites

    def described(self, own: Variable, counts: Array, persons: Array, place: int) -> Described:
        """`counts` are (kinds, strata). `place` is a number's among the numbers."""
        if own.levels:
            return self._of_levels(own.name, own.levels, counts, persons)
        if is_score(np.flatnonzero(counts[:-1, 0])):
            return self._of_levels(own.name, [*map(str, range(DIGITS + 1))], counts, persons)
        known, gaps = counts[:-1].sum(axis=0), counts[-1]
        # One person may be in several kinds of cell.
        least = np.where((persons == counts).all(axis=0), known, persons[:-1].max(axis=0))
        lines = self._counted(("",), np.array([known, gaps]), np.array([least, persons[-1]]))
        shown = self._shows_values(place, known, least, persons[:DIGITS] * (counts[DIGITS] == 0))
        cells = [
            self._of_numbers(place, stratum, cell) if shown[stratum] else cell
            for stratum, cell in enumerate(lines[0].cells if known[0] else ())
        ]
        differences = (
            mean_over_pairs(of_means, [cells[k] for k in family]) if shown[family].all() else None
            for family in self.families
        )
        return Described(own.name, [Line("number", "", cells), *lines[1:]], *differences)

    def _of_levels(
        self, name: str, levels: Sequence[str], counts: Array, persons: Array
    ) -> Described:
        hidden, known = hidden_counts(persons, self.families), counts[:-1].sum(axis=0)
        differences = (
            mean_over_pairs(of_shares, list((counts[:-1, family] / known[family]).T))
            if known[family].all() and not hidden[:, family].any()
            else None
            for family in self.families
        )
        return Described(name, self._counted(levels, counts, persons), *differences)

    def _counted(self, levels: Sequence[str], counts: Array, persons: Array) -> list[Line]:
        """A line for each level that has rows, and then one for the gaps if there are any."""
        lines = []
        for k, (own, hidden) in enumerate(
            zip(counts, hidden_counts(persons, self.families), strict=True)
        ):
            cells = [
                Cell() if is_hidden else Cell(count, count / rows)
                for count, rows, is_hidden in zip(
                    own.tolist(), self.rows.tolist(), hidden, strict=True
                )
            ]
            if own[0]:
                is_gap = k == len(levels)
                lines.append(Line("gap", "", cells) if is_gap else Line("level", levels[k], cells))
        return lines

    def _shows_values(self, place: int, known: Array, persons: Array, by_digit: Array) -> Array:
        """Where all but a few persons share one value, or there are few, a mean would show them."""
        others = (known - self.memory["ties"][:, place]) * persons / np.maximum(known, 1)
        hidden = (persons < FEWEST_NUMBERS) | is_small(others) | is_small(by_digit).any(axis=0)
        for family in self.families:
            hidden[family] |= with_cover(hidden[family], persons[family])
        return np.asarray(~hidden & ~hidden[0])

    def _of_numbers(self, place: int, stratum: int, counted: Cell) -> Cell:
        known, mean, squares, intervals = (
            self.memory[name][stratum, place] for name in ("known", "means", "squares", "intervals")
        )
        spread, found = float(np.sqrt(squares / (known - 1))), quartiles(intervals, int(known))
        return Cell(counted.count, counted.share, float(mean), spread, found)


def mean_over_pairs(
    difference: Callable[[T, T], float | None], strata: Sequence[T]
) -> float | None:
    found = [difference(*pair) for pair in combinations(strata, 2)]
    return fmean(own or 0 for own in found) if found and None not in found else None


def of_means(one: Cell, other: Cell) -> float | None:
    spread = np.hypot(one.sd or 0, other.sd or 0) / np.sqrt(2)
    return float(abs((one.mean or 0) - (other.mean or 0)) / spread) if spread else None


def of_shares(one: Array, other: Array) -> float | None:
    """Yang and Dalton's (2012). It is infinite, so None, where the two share no level."""
    covariance = sum(np.diag(own) - np.outer(own, own) for own in (one, other)) / 2
    squared = (one - other) @ np.linalg.pinv(covariance, 1e-12, hermitian=True) @ (one - other)
    return float(np.sqrt(max(squared, 0))) if one @ other else None
