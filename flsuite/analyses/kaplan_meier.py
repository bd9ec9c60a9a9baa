"""Survival curves from counts on a public grid of times. No patient's own time leaves a site."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.limits import check_limit
from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses.cases import Cases, is_event, is_not_negative, person_numbers, persons_by
from flsuite.analyses.describe import MOST_STRATA
from flsuite.analyses.findings import dependence
from flsuite.analyses.formula import Formula
from flsuite.analyses.sums import COUNTS, LEAST, ExactSums, Shapes
from flsuite.analyses.suppression import is_small
from flsuite.analyses.variables import Columns, Variable
from flsuite.classifier import Analysis, Reach, SiteContext, State, Step
from flsuite.outcomes.tables import ChiSquare, Curve, Curves, Point
from flsuite.settings import Settings

_FEWEST_STEPS, _MOST_STEPS = 5, 40
_MOST_GRIDS = 5  # each divides the crowded steps of the one before
_CROWDED = 0.03  # of the rows, as events inside one step
_TAIL = 0.02  # of the rows: where no more than these are left, the grid has only a few steps
_DECADES = 10.0 ** np.arange(-6, 16)
_SCALE = np.outer(_DECADES, [1, 1.5, 2, 3, 4, 5, 6, 8]).ravel()
_STEPS = np.outer(_DECADES, [1, 2, 5]).ravel()
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class FollowUp:
    time: Variable
    event: Variable
    by: Variable | None
    strata: Sequence[Variable]  # with any, the log-rank test is within these and the sites
    sites: Sequence[str]
    times: Sequence[float] | None  # the study's own grid

    @classmethod
    def of(cls, formula: Formula, columns: Columns, times: Sequence[float] | None) -> Self:
        if by := columns.groups(formula.by) if formula.by else None:
            check_limit(f"'{by.name}'", len(by.levels or ()), "groups", MOST_STRATA, "Merge some.")
        time, event = columns.number(formula.outcome[0]), columns.event(formula.outcome[1])
        return cls(time, event, by, list(map(columns.groups, formula.strata)), columns.sites, times)

    @property
    def groups(self) -> Sequence[str]:
        return (self.by and self.by.levels) or ["all"]

    @cached_property
    def cases(self) -> Cases:
        variables = [self.time, self.event, *filter(None, [self.by]), *self.strata]
        return Cases(variables, self.sites, [is_not_negative(self.time), is_event(self.event)])

    def values(self, rows: Rows, site: SiteContext) -> tuple[Array, Array, Array, Array, Array]:
        """Of the complete rows: the times, events, groups, strata and places."""
        values, places = next(self.cases.complete(rows, site, whole=True))
        if self.by and self.by.is_site and not site.tells_own:
            values, places = values[:, :0], places[:0]
        groups = values[2] if self.by else np.zeros(len(places))
        strata = np.zeros(len(places), np.int64)
        if self.strata:
            strata = np.unique(values[-len(self.strata) :], axis=1, return_inverse=True)[1].ravel()
        return values[0], values[1].astype(np.int64), groups.astype(np.int64), strata, places


class KaplanMeier(Analysis):
    def __init__(self, settings: Settings, follow_up: FollowUp) -> None:
        self.settings, self.follow_up = settings, follow_up

    @property
    def steps(self) -> Sequence[Step]:
        given = self.settings, self.follow_up
        if self.follow_up.times:
            return [GridCounts(*given)]
        return [FollowUpLength(*given), *[GridCounts(*given)] * _MOST_GRIDS]

    def finished(self, state: State) -> bool:
        memory = state.memory
        return "counts" in memory and len(_finer(memory)) == len(memory["grid"])

    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        return self.follow_up.cases.faults(rows, site)

    def reach(self, rows: Rows, site: SiteContext) -> Reach:
        own = self.follow_up
        _, events, groups, _, places = own.values(rows, site)
        found = {f"'{own.event.name}' = {k}": places[events == k] for k in (0, 1)}
        if own.by:
            found |= {f"'{own.by.term(k)}'": places[groups == k] for k in set(groups.tolist())}
        return Reach({"": places}, found, len(own.times or ()))

    def table(self, state: State) -> Curves:
        own, memory = self.follow_up, state.memory
        counts, grid, persons = memory["counts"], memory["grid"], memory["persons"]
        if not (shown := np.flatnonzero(persons >= LEAST).tolist()):
            raise RunError(f"no group has {LEAST} persons with a time and an event")
        dependent = dependence(self.settings)
        if persons.sum() < counts.sum():
            dependent = f"a person ('{self.settings.data.person}') has several rows"
        warnings = [f"{dependent}, so there are no bands and no test"] if dependent else []
        if few := [f"'{own.groups[k]}'" for k in np.flatnonzero(is_small(persons)).tolist()]:
            warnings.append(f"no curve is drawn for fewer than {LEAST} persons: {listed(few)}")
        if own.by and own.by.is_site and not persons.all():
            warnings.append("a site that tells no results of its own has its rows dropped")
        if not self.finished(state):
            warnings.append(
                "the grid is too coarse for these events, so the medians and any test on it are "
                "rough" + ". Remove times, or add some" * bool(own.times)
            )
        if own.strata:
            excess, variance = memory["excess"], memory["variance"]
        else:
            excess, variance = log_rank(*(part.T for part in _events_and_exposed(counts)))
        return Curves(
            own.time.name,
            own.event.name,
            own.by.name if own.by else None,
            [_curve(own.groups[k], grid, counts[k], bands=not dependent) for k in shown],
            None if dependent or not own.by else _tested(own.by.name, excess, variance),
            bool(own.strata),
            round(memory["dropped"][0]),
            [],
            warnings,
            exact=not counts[:, :-1, :, 0].any(),
        )


class _OfFollowUp(ExactSums):
    room = COUNTS

    def __init__(self, settings: Settings, follow_up: FollowUp) -> None:
        super().__init__(settings)
        self.follow_up = follow_up


class FollowUpLength(_OfFollowUp):
    """Rough counts, from which the grid gets round steps of about five events or more."""

    def shapes(self, asked: Arrays) -> Shapes:
        return {"ended": (len(_SCALE),), "events": (1,)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        times, events, *_ = self.follow_up.values(rows, site)
        ended = np.bincount(np.searchsorted(_SCALE[:-1], times), minlength=len(_SCALE))
        return {"ended": ended, "events": events.sum(keepdims=True)}

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        left = (rows := sums["ended"].sum()) - sums["ended"].cumsum()
        most, last = (_SCALE[np.argmax(left < n)] for n in (max(LEAST, _TAIL * rows), LEAST))
        steps = np.clip(sums["events"][0] / LEAST, _FEWEST_STEPS, _MOST_STEPS)
        grid = _round_times(0, most, steps)
        tail = _round_times(grid[-1], last, _FEWEST_STEPS) if last > grid[-1] else grid
        return {"grid": np.union1d(grid, tail)}


class GridCounts(_OfFollowUp):
    """By group and interval: the rows that end inside it or at its end, with or without an event.

    A last interval holds all beyond the grid.
    """

    def asked(self, memory: Arrays) -> Arrays:
        if times := self.follow_up.times:
            return {"grid": np.union1d(0.0, times)}
        return {"grid": _finer(memory) if "counts" in memory else memory["grid"]}

    def room_for(self, name: str) -> tuple[float, int]:
        return (COUNTS[0], 3) if name in ("excess", "variance") else COUNTS

    def shapes(self, asked: Arrays) -> Shapes:
        groups = len(self.follow_up.groups)
        shapes = {"counts": (groups, len(asked["grid"]) + 1, 2, 2), "persons": (groups,)}
        tested = (
            {"excess": (groups,), "variance": (groups, groups)} if self.follow_up.strata else {}
        )
        return shapes | {"dropped": (1,)} | tested

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        times, events, groups, strata, places = self.follow_up.values(rows, site)
        sums = {name: np.zeros(shape) for name, shape in self.shapes(asked).items()}
        at_end = np.isin(times, asked["grid"]).astype(np.int64)
        np.add.at(
            sums["counts"], (groups, np.searchsorted(asked["grid"], times), events, at_end), 1
        )
        sums["persons"] += persons_by(groups, person_numbers(rows)[places], len(sums["persons"]))
        sums["dropped"] += len(rows) - len(places)
        for stratum in np.unique(strata) if self.follow_up.strata else ():
            own = strata == stratum
            slots = np.unique(times[own], return_inverse=True)[1]
            ended = np.zeros((slots.max() + 1, len(sums["persons"]), 2))
            np.add.at(ended, (slots, groups[own], events[own]), 1)
            excess, variance = log_rank(ended[..., 1], ended.sum(2)[::-1].cumsum(0)[::-1])
            sums["excess"] += excess
            sums["variance"] += variance
        return sums

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        return sums | self.asked(memory)


def _round_times(start: float, end: float, most: float) -> Array:
    """The multiples of a round step that cover this span in about so many steps, or fewer."""
    place = np.searchsorted(_STEPS, (end - start) / most * (1 - 1e-9))
    step = _STEPS[min(int(place), len(_STEPS) - 1)]
    times = step * np.arange(np.ceil(start / step - 1e-9), np.ceil(end / step - 1e-9) + 1)
    return np.array([float(f"{time:z.12g}") for time in times])


def _finer(memory: Arrays) -> Array:
    """The grid, with further times in each step that has so many events that it blurs them."""
    grid, counts = memory["grid"], memory["counts"]
    inside, most = counts[:, :-1, 1, 0].sum(axis=0), max(_CROWDED * counts.sum(), 3 * LEAST)
    for k in np.flatnonzero(inside > most).tolist():
        start, end = memory["grid"][k - 1 : k + 1]
        times = _round_times(start, end, np.clip(3 * inside[k] / most, 5, 20))
        grid = np.union1d(grid, times[times < end])
    return grid


def log_rank(events: Array, at_risk: Array) -> tuple[Array, Array]:
    """From (times, groups) counts: the events beyond those expected, and their covariance."""
    all_events, all_at_risk = events.sum(axis=1), at_risk.sum(axis=1)
    shares = at_risk / np.maximum(all_at_risk, 0.5)[:, None]
    weights = all_events * (all_at_risk - all_events) / np.maximum(all_at_risk - 1, 0.5)
    variance = np.diag(weights @ shares) - (shares.T * weights) @ shares
    return events.sum(axis=0) - all_events @ shares, variance


def _tested(name: str, excess: Array, variance: Array) -> ChiSquare | None:
    values, axes = np.linalg.eigh(variance)
    known = values > 1e-9 * max(values[-1], 1)
    statistic = float(((excess @ axes)[known] ** 2 / values[known]).sum())
    return ChiSquare(name, statistic, int(known.sum())) if known.any() else None


def _entering(counts: Array) -> Array:
    return np.asarray(np.flip(np.flip(counts.sum(axis=(-1, -2)), -1).cumsum(axis=-1), -1))


def _events_and_exposed(counts: Array) -> tuple[Array, Array]:
    """A row that is censored inside an interval is at risk for half of it, as in a life table."""
    return counts[..., 1, :].sum(axis=-1), _entering(counts) - counts[..., 0, 0] / 2


def _curve(group: str, grid: Array, counts: Array, *, bands: bool) -> Curve:
    events, exposed = _events_and_exposed(counts)
    at_risk = (_entering(counts) - counts[..., 0].sum(axis=-1))[:-1]
    shown = np.flatnonzero(at_risk >= LEAST)
    ended, exposed = events[shown], exposed[shown]
    survival = np.cumprod(1 - ended / exposed)
    with np.errstate(all="ignore"):  # Greenwood's variance, on the scale of log(-log)
        error = np.sqrt(np.cumsum(ended / (exposed * (exposed - ended)))) / -np.log(survival)
    lows, highs = (survival ** np.exp(sign * _Z * np.nan_to_num(error)) for sign in (1, -1))
    points = [
        Point(time, round(count), value, low if bands else None, high if bands else None)
        for time, count, value, low, high in np.c_[
            grid[shown], at_risk[shown], survival, lows, highs
        ].tolist()
    ]
    return Curve(group, round(counts.sum()), round(events.sum()), points)
