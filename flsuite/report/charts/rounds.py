"""Scores and losses by round."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, median

from flsuite.report.charts.axis import Axis, padded
from flsuite.report.charts.canvas import (
    CLASS_COLOURS,
    DASHED,
    DOTTED,
    INK,
    LINE_COLOURS,
    MARKERS,
    MOST_LINES,
    MUTED,
    Area,
    Chart,
    Legend,
    Line,
    titled,
)
from flsuite.report.statistics.arms import Arm, grouped, rows_called
from flsuite.report.wording.excerpts import MOST_SITES
from flsuite.store.records import SiteRound

_BASELINES = {"central": (INK, DASHED), "local": ("#e69f00", DOTTED)}
_SITE_LOSSES: dict[str, Callable[[SiteRound], float | None]] = {
    "Training loss": lambda visit: visit.train_loss,
    "Loss on its held-out rows": lambda visit: visit.scores.loss if visit.scores else None,
}


def curve_chart(arms: Sequence[Arm], score: str = "f1") -> Chart:
    """A field of `Scores` by round: the mean over seeds, in a band from the lowest to the highest.

    Up to `MOST_LINES` arms each get a colour and a marker of their own.
    """
    scale, name = (1, "Loss") if score == "loss" else (100, f"{score.capitalize()} %")
    name = name.replace("Auc", "AUC").replace("_macro", " (macro)")
    colours, bands, lines, modes = itertools.cycle(LINE_COLOURS), [], [], set()
    for arm, marker in zip(arms, itertools.cycle(MARKERS)):
        if arm.mode in _BASELINES and arm.mode not in modes:
            colour = _BASELINES[arm.mode][0]
        else:
            colour = next(colours)
        modes.add(arm.mode)
        dashes = _BASELINES[arm.mode][1] if arm.mode in _BASELINES else ()
        curve = {n: [scale * value for value in seeds] for n, seeds in arm.curve(score).items()}
        means = [(number, fmean(seeds)) for number, seeds in curve.items()]
        step = max(1, math.ceil(len(means) / 8))
        bands.append(_band(curve, colour))
        lines.append(Line(means, colour, 1.6, dashes, marker, marker_size=4, marker_step=step))
    title = f"{name} on {rows_called(arms)} rows"
    legend = Legend.of(lines, [arm.title for arm in arms])
    return _by_round(title, bands, lines, legend, height=2.5, loss=score == "loss")


def site_loss_charts(arm: Arm) -> dict[str, Chart]:
    """Each site's training and held-out loss by round, where measured: means over seeds."""
    charts = {}
    for title, read in _SITE_LOSSES.items():
        curves = {site: c for site in arm.sites if len(c := arm.site_curve(site, read)) > 1}
        if curves:
            drawn = _site_marks(curves, arm.sites)
            charts[title] = _by_round(f"Each site: {title.lower()}", *drawn, height=1.5, loss=True)
    return charts


def _site_marks(
    curves: Mapping[str, Mapping[int, float]], sites: Sequence[str]
) -> tuple[list[Area], list[Line], Legend]:
    """A few sites get a colour each, more get grey lines, and very many a median and a range."""
    if len(curves) > MOST_SITES:
        points = sorted(point for curve in curves.values() for point in curve.items())
        rounds = grouped(points, lambda point: point[0])
        losses = {number: [loss for _, loss in found] for number, found in rounds.items()}
        band = _band(losses, MUTED)
        line = Line([(number, median(found)) for number, found in losses.items()], MUTED, 1.3)
        labels = [f"median of {len(curves):,} sites", "lowest to highest"]
        return [band], [line], Legend.of([line, band], labels)
    if len(sites) > len(CLASS_COLOURS):
        lines = [Line(list(curve.items()), MUTED, 0.5) for curve in curves.values()]
        labels = list(curves) if len(curves) == 1 else [f"each of {len(curves)} sites"]
        return [], lines, Legend.of(lines[:1], labels)
    palette = LINE_COLOURS if len(sites) <= MOST_LINES else CLASS_COLOURS
    lines = [Line(list(c.items()), palette[sites.index(site)], 1.3) for site, c in curves.items()]
    return [], lines, Legend.of(lines, list(curves))


def _band(values: Mapping[int, Sequence[float]], colour: str) -> Area:
    """From each round's lowest value to its highest."""
    lows, highs = ([(n, end(found)) for n, found in values.items()] for end in (min, max))
    return Area([lows + highs[::-1]] if values else [], colour, opacity=0.13)


def _by_round(
    title: str, bands: list[Area], lines: list[Line], legend: Legend, *, height: float, loss: bool
) -> Chart:
    """Losses that lie far apart get a log scale."""
    outlines = [*(line.points for line in lines), *(p for band in bands for p in band.polygons)]
    rounds, values = ([point[k] for points in outlines for point in points] for k in (0, 1))
    x = Axis.linear(*padded(rounds), 7, whole=True)
    if loss and values and 0 < 20 * min(values) < max(values):
        y = Axis.logarithmic(values)
    else:
        y = Axis.linear(*padded(values), 6, grid=True)
    return titled(title, [*bands, *lines], legend, x=x, y=y, x_name="Round", height=height)
