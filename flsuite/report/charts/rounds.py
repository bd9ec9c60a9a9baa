"""Scores and losses by round, traffic or simulated time."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from statistics import fmean, median
from typing import TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flclassificationdata.errors import InputError
from flsuite.outcomes.metrics import METRICS
from flsuite.report import palette
from flsuite.report.charts.canvas import MARKERS, Legend, laid_out, logarithmic, new_axes, styled
from flsuite.report.statistics.arms import Arm, grouped, rows_called
from flsuite.report.wording import formatting
from flsuite.store.records import SiteRound

Points: TypeAlias = Sequence[tuple[float, Sequence[float]]]  # each x with its values

_ROUND = "Round"
_SUMS = {
    "sent_bytes": ("Sent by all sites", formatting.BYTES),
    "simulated_s": ("Simulated time", formatting.SECONDS),
}
_DASHES = {"central": "--", "local": ":"}
_SITE_LOSSES: dict[str, Callable[[SiteRound], float | None]] = {
    "Training loss": lambda visit: visit.train_loss,
    "Loss on its held-out rows": lambda visit: visit.scores.loss if visit.scores else None,
}


@styled
def curve_figure(arms: Sequence[Arm], score: str = "f1", against: str = "round") -> Figure:
    """A score by round: the mean over seeds, in a band that holds the middle half of them.

    `against` may be `sent_bytes` or `simulated_s`. A round then stands at its mean over seeds.
    """
    known = METRICS | {key: own for arm in arms for key, own in arm.further.items()}
    axes, metric, legend = new_axes(), known[score], []
    x_name, places = _places(arms, against)
    for arm, marker in zip(arms, itertools.cycle(MARKERS)):
        curve = {
            places[arm].get(number, number): [metric.scale * value for value in seeds]
            for number, seeds in arm.curve(score).items()
        }
        dashes = _DASHES.get(arm.mode, "-")
        line = mean_in_band(axes, [*curve.items()], arm.colour, marker, dashes)
        legend.append((line, arm.title))
    title = f"{metric.head} on {rows_called(arms)} rows"
    unbounded = math.isinf(metric.bounds[1])
    return _by_round(axes, title, legend, height=2.3, unbounded=unbounded, x_name=x_name)


def mean_in_band(axes: Axes, points: Points, colour: str, marker: str, dashes: str = "-") -> Artist:
    """The line of the means, in a band that holds the middle half of each point's values."""
    (line,) = axes.plot(
        [x for x, _ in points],
        [fmean(values) for _, values in points],
        color=colour,
        linestyle=dashes,
        marker=marker,
        markersize=4,
        markevery=slice(None, None, -max(1, math.ceil(len(points) / 8))),
    )
    _band(axes, points, colour, (25, 75))
    return line


def _places(arms: Sequence[Arm], against: str) -> tuple[str, dict[Arm, dict[int, float]]]:
    """The name of the axis, and by arm where each round stands on it."""
    if against == "round":
        return _ROUND, {arm: {} for arm in arms}
    if against not in _SUMS:
        raise InputError(
            f"against cannot be {against!r}: the choices are round, {', '.join(_SUMS)}"
        )
    sums = {arm: arm.by_round(attrgetter(against)) for arm in arms}
    for arm in (arm for arm in arms if not sums[arm]):
        raise InputError(f"the runs of “{arm.title}” have no {against}")
    name, units = _SUMS[against]
    unit = formatting.unit_for(
        max(max(own) for some in sums.values() for own in some.values()), units
    )
    places = {arm: {n: fmean(v) / units[unit] for n, v in own.items()} for arm, own in sums.items()}
    return f"{name}, {unit}", places


@styled
def site_loss_figures(arm: Arm) -> dict[str, Figure]:
    """Each site's training and held-out loss by round, by title: means over seeds."""
    figures = {}
    for title, read in _SITE_LOSSES.items():
        if curves := {site: c for site in arm.sites if len(c := arm.site_curve(site, read)) > 1}:
            legend = _draw_sites(axes := new_axes(), curves, arm)
            figures[title] = _by_round(axes, f"Each site: {title.lower()}", legend, height=1.5)
    return figures


def _draw_sites(axes: Axes, curves: Mapping[str, Mapping[int, float]], arm: Arm) -> Legend:
    """A few sites get a colour each, and more a median and a range."""
    if len(arm.sites) <= len(palette.CLASSES):
        colours = dict(zip(arm.sites, palette.CLASSES, strict=False))
        return [
            (axes.plot(list(curve), list(curve.values()), color=colours[site])[0], site)
            for site, curve in curves.items()
        ]
    points = sorted(point for curve in curves.values() for point in curve.items())
    losses = {n: [loss for _, loss in some] for n, some in grouped(points, lambda p: p[0]).items()}
    (line,) = axes.plot(list(losses), list(map(median, losses.values())), color=arm.colour)
    band = _band(axes, [*losses.items()], arm.colour, (0, 100))
    return [(line, f"median of {len(curves):,} sites"), (band, "lowest to highest")]


def _band(axes: Axes, points: Points, colour: str, percentiles: tuple[int, int]) -> Artist:
    lows, highs = np.reshape([np.percentile(v, percentiles) for _, v in points], (-1, 2)).T
    xs = [x for x, _ in points]
    return axes.fill_between(xs, lows, highs, color=colour, alpha=0.13, linewidth=0)


def _by_round(
    axes: Axes,
    title: str,
    legend: Legend,
    *,
    height: float,
    unbounded: bool = True,
    x_name: str = _ROUND,
) -> Figure:
    """Values without an upper bound get a log scale if they lie far apart."""
    low, high = axes.dataLim.intervaly
    if unbounded and 0 < 20 * low < high:
        axes.set_yscale("log")
        logarithmic(axes.yaxis, high / low)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=x_name == _ROUND))
    axes.yaxis.grid(visible=True)
    return laid_out(axes, title, x_name, legend, height=height)
