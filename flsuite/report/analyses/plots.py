"""The plots of an analysis, for the page and for a paper."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from flsuite.analyses.sums import LEAST
from flsuite.outcomes.tables import Curve, Curves, Fit, Term
from flsuite.report.analyses import numbers, regression, survival
from flsuite.report.analyses.rows import own_rows
from flsuite.report.charts.canvas import CHARACTER, WIDTH, laid_out, new_axes, styled
from flsuite.report.charts.forest import Mark, forest_figure
from flsuite.report.outputs.plots import panels
from flsuite.report.palette import INK, LINES, MUTED
from flsuite.report.wording.excerpts import extremes
from flsuite.report.wording.formatting import UNMEASURED, shorten
from flsuite.store.coefficients import Row

MOST_SITES = 60  # of a forest plot that fits a page
_MOST_TERMS = 30
_WHOLE = 0.9  # the share of the intervals that the axis holds
_HEIGHT, _LINE = 2.6, 0.19  # in inches: of the curves, and of a line of numbers at risk
_DASHES = ("-", "--", "-.", ":")  # for print without colour


def of_terms(fitted: Sequence[tuple[Fit, str, str]]) -> Figure | None:
    """Each fit of one model comes with its colour and its entry in the legend."""
    found = [
        (row, _mark(fit, row, row.term, colour, series, labelled=len(fitted) == 1))
        for fit, colour, series in fitted
        for _, row in regression.effects(fit)
        if _can_draw(fit, row)
    ]
    if not found:
        return None
    clearest = sorted(found, key=lambda pair: np.nan_to_num(pair[0].p_value, nan=1))
    terms = list(dict.fromkeys(row.term for row, _ in clearest))
    marks = [mark for row, mark in found if row.term in terms[:_MOST_TERMS]]
    title = f"{regression.MEASURES[fitted[0][0].model]}s"
    if terms[_MOST_TERMS:]:
        title = f"The {_MOST_TERMS} clearest {title.lower()}"
    has_ends = any(mark.ends[0] < mark.ends[1] for mark in marks)
    return _forest(fitted[0][0], marks, title + ", with 95% intervals" * has_ends, "")


def of_sites(fit: Fit, term: Term) -> Figure | None:
    """The sites' own estimates, above that of all rows."""
    own = [row for row in own_rows(term) if _can_draw(fit, row)]
    if not own:
        return None
    own = extremes(own, lambda row: row.estimate, MOST_SITES)
    marks = [_mark(fit, row, row.term, LINES[0]) for row in own]
    if _can_draw(fit, pooled := Row.of(term, fit.freedom)):
        name = "All sites"
        while any(mark.row == name for mark in marks):
            name += "\N{NO-BREAK SPACE}"
        marks.append(_mark(fit, pooled, name, INK, marker="D"))
    said = regression.MEASURES[fit.model]
    if q := term.heterogeneity:
        said += f"; I² = {regression.i_squared(term)}, {numbers.p_is(q.p_value)}"
    return _forest(fit, marks, f"{shorten(term.name, 55)}, by site", said)


def _can_draw(fit: Fit, row: Row) -> bool:
    value = regression.on_its_scale(fit, row)[0]
    return math.isfinite(value) and (fit.model == "linear" or value > 0)


def _mark(
    fit: Fit,
    row: Row,
    name: str,
    colour: str,
    series: str = "",
    *,
    labelled: bool = True,
    marker: str = "o",
) -> Mark:
    value, low, high = regression.on_its_scale(fit, row)
    shown, interval = regression.printed(fit, row)
    label = shown if interval == UNMEASURED else f"{shown} ({interval})"
    ends = (low, high) if low <= high else (value, value)
    return Mark(name, value, ends, colour, series, label * labelled, marker)


def _forest(fit: Fit, marks: Sequence[Mark], title: str, x_name: str) -> Figure:
    """An axis of ratios holds each and most intervals: one rare level must not squeeze the rest."""
    if fit.model == "linear":
        figure = forest_figure(marks, title, x_name, null=0)
        figure.axes[0].xaxis.set_major_formatter("{x:g}")  # a common factor would cover `x_name`
        return figure
    ends = sorted(max(mark.ends[1], 1 / max(mark.ends[0], 1e-9)) for mark in marks)
    ratios = (max(mark.value, 1 / mark.value) for mark in marks)
    reach = max(1.05, *ends[: math.ceil(_WHOLE * len(ends))], *ratios)
    return forest_figure(marks, title, x_name, null=1, ratio_limit=min(reach, 100) ** 1.08)


def of_curves(found: Curves) -> list[Figure]:
    return [_curves(found, some) for some in panels([own for own in found.curves if own.points])]


@styled
def _curves(found: Curves, curves: Sequence[Curve]) -> Figure:
    axes, legend = new_axes(), []
    for number, curve in enumerate(curves):
        times, heights, lows, highs = np.array(
            [(at.time, at.survival, at.low, at.high) for at in curve.points], float
        ).T
        style = _DASHES[number % len(_DASHES)]
        colour = LINES[number]
        step: Literal["post"] | None = "post" if found.exact else None
        (line,) = axes.plot(times, 100 * heights, style, color=colour, clip_on=False)
        line.set_drawstyle("steps-post" if found.exact else "default")
        axes.fill_between(times, 100 * lows, 100 * highs, step=step, fc=colour, alpha=0.15)
        legend.append((line, survival.group_name(found, curve)))
    marked = survival.marked_times(found.curves)
    end = max(own.points[-1].time for own in found.curves if own.points)
    axes.set(xlim=(0, end or 1), ylim=(0, 100))
    axes.set_xticks(marked, list(map(survival.moment, marked)))
    axes.yaxis.grid(visible=True)
    if test := found.log_rank:
        axes.text(0.02, 0.04, f"Log-rank {numbers.p_is(test.p_value)}", transform=axes.transAxes)
    left = _numbers_at_risk(axes, found, curves, marked)
    title = "Survival in %" + (f", by {shorten(found.by, 35)}" if found.by else "")
    size = {"height": _HEIGHT, "left": left, "right": 0.35, "width": WIDTH + left}
    below = 0.6 + _LINE * (len(curves) + 1)
    figure = laid_out(
        axes, title, shorten(found.time, 45), legend[:-1] and legend, below=below, **size
    )
    axes.xaxis.set_label_coords(0.5, -0.28 / _HEIGHT)
    return figure


def _numbers_at_risk(
    axes: Axes, found: Curves, curves: Sequence[Curve], times: Sequence[float]
) -> float:
    """Writes them below the axis, and returns the margin that their names need."""
    edge = blended_transform_factory(axes.figure.transFigure, axes.transAxes)
    names = [shorten(survival.group_name(found, curve), 21) for curve in curves]
    heights = [-(0.65 + _LINE * line) / _HEIGHT for line in range(len(curves) + 1)]
    axes.text(0.005, heights[0], "At risk", transform=edge, color=MUTED)
    for curve, name, y, colour in zip(curves, names, heights[1:], LINES, strict=False):
        axes.text(0.005, y, name, transform=edge, color=colour)
        for time in times:
            count = f"{point.at_risk:,}" if (point := survival.at(curve, time)) else f"<{LEAST}"
            axes.text(time, y, count, transform=axes.get_xaxis_transform(), ha="center")
    widest = max(len(f"{curve.rows:,}") for curve in curves)
    return 0.2 + CHARACTER * (max(7, *map(len, names)) + widest / 2)
