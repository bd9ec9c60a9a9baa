"""Table 1: the sums that it needs, of all rows, of each group and of each site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.limits import check_limit
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses import quartiles
from flsuite.analyses.cases import Cases, groups_in, person_numbers, persons_by
from flsuite.analyses.formula import Formula
from flsuite.analyses.summary import DIGITS, FEWEST_NUMBERS, is_score, summary_of
from flsuite.analyses.sums import COUNTS, LEAST, ExactSums, Shapes
from flsuite.analyses.suppression import is_small, with_cover
from flsuite.analyses.variables import Columns, Variable
from flsuite.classifier import Analysis, Reach, SiteContext, State, Step, only
from flsuite.outcomes.tables import Summary
from flsuite.settings import Settings

MOST_STRATA = 50  # groups, or sites that get a column each
_MOST_LEVELS = 200


@dataclass(frozen=True)
class Contents:
    """What Table 1 is of. Rows that are in no group have no part in it."""

    variables: Sequence[Variable]
    by: Variable | None
    sites: Sequence[str]

    @classmethod
    def of(cls, formula: Formula, columns: Columns) -> Self:
        variables = list(map(columns.term, formula.factors))
        for own in variables:
            check_limit(
                f"'{own.name}'", len(own.levels or ()), "levels", _MOST_LEVELS, "Merge some."
            )
        by = columns.groups(formula.by) if formula.by else None
        if by and not by.is_site:
            check_limit(f"'{by.name}'", len(by.levels or ()), "groups", MOST_STRATA, "Merge some.")
        return cls(variables, None if by is None or by.is_site else by, columns.sites)

    @cached_property
    def cases(self) -> Cases:
        return Cases([*self.variables, *filter(None, [self.by])], self.sites)

    @property
    def groups(self) -> Sequence[str]:
        return (self.by and self.by.levels) or [""]

    @property
    def shown_sites(self) -> Sequence[str]:
        return self.sites if 1 < len(self.sites) <= MOST_STRATA else ()

    @cached_property
    def numbers(self) -> list[int]:
        return [k for k, own in enumerate(self.variables) if own.levels is None]

    @cached_property
    def sizes(self) -> list[int]:
        """Each variable's kinds of cell: its levels or the digits, any other number, the gap."""
        return [len(own.levels or range(DIGITS + 1)) + 1 for own in self.variables]

    def values(self, rows: Rows, site: SiteContext) -> tuple[Array, Array, Array]:
        """Of the rows that are in a group: (variables, rows) values, the groups and the places."""
        values = self.cases.every_row(rows, site)
        groups = values[-1] if self.by else np.zeros(len(rows))
        kept = np.flatnonzero(~np.isnan(groups))
        return values[: len(self.variables), kept], groups[kept].astype(np.int64), kept

    def kinds(self, values: Array) -> Iterator[Array]:
        """Digits are counted only where the moments would give their counts away."""
        for own, cells, size in zip(self.variables, values, self.sizes, strict=True):
            gaps = np.isnan(cells)
            if not (own.levels or is_score(np.unique(cells[~gaps]))):
                cells = np.full(len(cells), DIGITS)
            yield np.where(gaps, size - 1, cells).astype(np.int64)

    def strata(
        self, asked: Arrays, rows: Rows, site: SiteContext
    ) -> Iterator[tuple[int, Array, Array]]:
        """Each stratum that has rows here, with their values and places."""
        values, groups, places = self.values(rows, site)
        yield 0, values, places
        if self.shown_sites and (own := asked["of sites"][self.sites.index(site.name)]):
            yield int(own), values, places
        strata = asked["of groups"][groups]
        for stratum in set(strata.tolist()) - {0}:
            yield stratum, values[:, strata == stratum], places[strata == stratum]


class Describe(Analysis):
    def __init__(self, settings: Settings, contents: Contents) -> None:
        self.settings, self.contents = settings, contents

    @property
    def steps(self) -> Sequence[Step]:
        given = self.settings, self.contents
        searches = [QuartileCounts(*given)] * quartiles.EXCHANGES * bool(self.contents.numbers)
        return [StratumSizes(*given), LevelCounts(*given), *searches]

    def table(self, state: State) -> Summary:
        own = self.contents
        return summary_of(own.variables, own.by, own.groups, own.sites, own.sizes, state.memory)

    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        for own in self.contents.variables:
            yield from Cases([own], self.contents.sites).faults(rows, site)

    def reach(self, rows: Rows, site: SiteContext) -> Reach:
        contents = self.contents
        values, groups, places = contents.values(rows, site)
        found = {}
        if contents.by:
            found = {f"'{contents.by.term(k)}'": places[groups == k] for k in set(groups.tolist())}
        for own, cells in zip(contents.variables, values, strict=True):
            found |= groups_in(own, cells, places)
        summed = {
            contents.variables[k].name: places[~np.isnan(values[k])] for k in contents.numbers
        }
        return Reach(summed, found)


class _OfContents(ExactSums):
    def __init__(self, settings: Settings, contents: Contents) -> None:
        super().__init__(settings)
        self.contents = contents


class StratumSizes(_OfContents):
    """Small groups are joined, and so are sites that are small or tell nothing of their own."""

    room = COUNTS

    def shapes(self, asked: Arrays) -> Shapes:
        groups, sites = len(self.contents.groups), len(self.contents.shown_sites)
        return {"dropped": (1,), "persons": (1,), "in groups": (groups,), "at sites": (sites + 1,)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        _, groups, places = self.contents.values(rows, site)
        persons, sites = person_numbers(rows)[places], self.contents.shown_sites
        at_sites = np.zeros(len(sites) + 1)  # the last is for all that do not tell
        at_sites[sites.index(site.name) if sites and site.tells_own else -1] = len(set(persons))
        return {
            "dropped": np.array([len(rows) - len(places)]),
            "persons": at_sites.sum(keepdims=True),
            "in groups": persons_by(groups, persons, len(self.contents.groups)),
            "at sites": at_sites,
        }

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        if sums["persons"][0] < LEAST:
            raise RunError(f"fewer than {LEAST} persons are left to describe")
        in_groups, at_sites = sums["in groups"], sums["at sites"]
        of_groups = _numbered(in_groups, with_cover(is_small(in_groups), in_groups), 1)
        silent = at_sites[:-1] == 0
        sizes = np.where(silent, at_sites[-1] / max(silent.sum(), 1), at_sites[:-1])
        joined = with_cover(silent | is_small(sizes), sizes)
        of_sites = _numbered(sizes, joined, of_groups.max() + 1)
        return sums | {"of groups": of_groups, "of sites": np.r_[of_sites, 0]}


def _numbered(persons: Array, joined: Array, first: int) -> Array:
    """Each one's stratum, or 0 for none. A single stratum would only repeat that of all rows."""
    alone = (persons > 0) & ~joined
    if alone.sum() + joined.any() < 2:
        return np.zeros(len(persons), np.int64)
    return np.where(persons > 0, first + np.where(alone, alone.cumsum() - 1, alone.sum()), 0)


def _strata(asked: Arrays) -> int:
    return int(max(asked["of groups"].max(), asked["of sites"].max())) + 1


class LevelCounts(_OfContents):
    """By stratum: the rows and persons in each kind of cell, and the moments of numbers."""

    room = 2.0**220, 20

    def asked(self, memory: Arrays) -> Arrays:
        return only(memory, "of groups", "of sites")

    def shapes(self, asked: Arrays) -> Shapes:
        kinds, moments = sum(self.contents.sizes), 2 * len(self.contents.variables)
        sizes = {"counts": kinds, "persons in": kinds, "moments": moments}
        return {name: (_strata(asked) * size,) for name, size in sizes.items()}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        contents, persons = self.contents, person_numbers(rows)
        sums = {k: np.zeros(s).reshape(_strata(asked), -1) for k, s in self.shapes(asked).items()}
        for stratum, values, places in contents.strata(asked, rows, site):
            pairs = list(zip(contents.kinds(values), contents.sizes, strict=True))
            counts = np.concatenate([np.bincount(kinds, minlength=size) for kinds, size in pairs])
            sums["counts"][stratum] = sums["persons in"][stratum] = counts
            if rows.persons is not None:
                each = [persons_by(kinds, persons[places], size) for kinds, size in pairs]
                sums["persons in"][stratum] = np.concatenate(each)
            sums["moments"][stratum] = np.r_[np.nansum(values, 1), np.nansum(values**2, 1)]
        return {name: own.ravel() for name, own in sums.items()}

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        numbers, strata = self.contents.numbers, _strata(memory)
        counts, persons = (sums[name].reshape(strata, -1) for name in ("counts", "persons in"))
        gaps = counts[:, np.cumsum(self.contents.sizes) - 1]
        rows = counts[:, : self.contents.sizes[0]].sum(axis=1)
        known = (rows[:, None] - gaps)[:, numbers]
        moments = sums["moments"].reshape(strata, 2, -1)[:, :, numbers].swapaxes(0, 1)
        means, squares = moments / np.maximum(known, 1)
        spreads = np.sqrt(np.maximum(squares - means**2, 0)) + 1e-6 * np.abs(means)
        intervals = quartiles.first_intervals(means, np.where(spreads > 0, spreads, 1))
        found = {"counts": counts, "persons in": persons, "rows": rows, "known": known}
        return memory | found | {"means": means, "intervals": intervals}


class QuartileCounts(_OfContents):
    """Also the squares about each mean, which keep their digits beside a large one."""

    room = LevelCounts.room

    def asked(self, memory: Arrays) -> Arrays:
        wanted = memory["known"] >= FEWEST_NUMBERS
        return only(memory, "of groups", "of sites", "means", "intervals") | {"wanted": wanted}

    def room_for(self, name: str) -> tuple[float, int]:
        return COUNTS if name == "below" else self.room

    def shapes(self, asked: Arrays) -> Shapes:
        return {
            "squares": (asked["means"].size,),
            "below": quartiles.edges(asked["intervals"]).shape,
        }

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        squares, below = np.zeros(asked["means"].shape), np.zeros(self.shapes(asked)["below"])
        for stratum, values, _ in self.contents.strata(asked, rows, site):
            for k in np.flatnonzero(asked["wanted"][stratum]):
                cells = values[self.contents.numbers[k]]
                cells = cells[~np.isnan(cells)]
                squares[stratum, k] = ((cells - asked["means"][stratum, k]) ** 2).sum()
                below[stratum, k] = quartiles.counted(cells, asked["intervals"][stratum, k])
        return {"squares": squares.ravel(), "below": below}

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        intervals, inside = quartiles.narrowed(memory["intervals"], sums["below"], memory["known"])
        squares = sums["squares"].reshape(memory["means"].shape)
        return memory | {"intervals": intervals, "ties": inside.max(axis=-1), "squares": squares}
