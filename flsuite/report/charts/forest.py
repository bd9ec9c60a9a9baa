"""Forest plots: estimates with their intervals, a row for each thing estimated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from flsuite.report.charts.canvas import (
    CHARACTER,
    WIDTH,
    laid_out,
    logarithmic,
    name_rows,
    new_axes,
    styled,
    wrapped,
)
from flsuite.report.palette import MUTED
from flsuite.report.statistics.arms import grouped
from flsuite.report.statistics.estimates import Estimate

_STEP, _GAP = 0.12, 0.15  # inches between the marks of a row, and between rows
_USUAL_HEIGHT = 1.7  # a few rows spread out towards it


@dataclass(frozen=True)
class Mark:
    row: str  # marks with the same one stand together
    value: float
    ends: tuple[float, float]  # both at the value, where it has no interval
    colour: str
    series: str = ""  # its entry in the legend
    label: str = ""  # its figures, which stand down the right edge
    marker: str = "o"

    @classmethod
    def of(cls, row: str, found: Estimate, scale: float, colour: str, series: str = "") -> "Mark":
        low, high = found.ends
        return cls(row, scale * found.mean, (scale * low, scale * high), colour, series)


@styled
def forest_figure(
    marks: Sequence[Mark],
    title: str,
    x_name: str | tuple[str, str],
    *,
    null: float | None = None,
    least_span: float = 0,
    ratio_limit: float | None = None,
) -> Figure:
    """A line stands at `null`, and a dot is hollow unless its interval lies to one side of that.

    A pair as `x_name` says what each side of the line means. `least_span` keeps differences of no
    account from looking large. With `ratio_limit`, the axis is logarithmic from its inverse up to
    it, and an interval that goes further runs off the edge.
    """
    axes = new_axes()
    names, places, height = _rows(marks)
    if ratio_limit:
        axes.set(xscale="log", xlim=(1 / ratio_limit, ratio_limit))
        logarithmic(axes.xaxis, ratio_limit**2)
    else:
        axes.set_xlim(_limits(marks, null, least_span))
    if null is not None:
        axes.axvline(null, color=MUTED, linewidth=1)
    if not isinstance(x_name, str):
        for text, side, shift in zip(x_name, ("right", "left"), (-5, 5), strict=True):
            place = (null or 0, 0), (shift, -29), axes.get_xaxis_transform(), "offset points"
            axes.annotate(text, *place, ha=side, color=MUTED)
        x_name = ""
    legend = {
        series: _draw(axes, some, [places[id(mark)] for mark in some], null)
        for (series, _), some in grouped(marks, lambda mark: (mark.series, mark.colour)).items()
    }
    axes.set_ylim(height, 0)
    axes.xaxis.grid(visible=True)
    entries = [(line, series) for series, line in legend.items() if series]
    left, height = name_rows(axes, names), max(height, min(2 * height, _USUAL_HEIGHT))
    room = _label_rows(axes, {places[id(mark)]: mark.label for mark in marks if mark.label})
    size = {"height": height, "left": left, "right": 0.2 + room, "width": WIDTH + room}
    return laid_out(axes, title, x_name, entries, **size)


def _label_rows(axes: Axes, labels: dict[float, str]) -> float:
    """Returns the room that they need."""
    edge = blended_transform_factory(axes.figure.transFigure, axes.transData)
    for y, label in labels.items():
        axes.text(0.995, y, label, transform=edge, ha="right", va="center")
    return 1.15 * CHARACTER * max(map(len, labels.values()), default=0)  # digits are wide


def _rows(marks: Sequence[Mark]) -> tuple[dict[float, str], dict[int, float], float]:
    """From the top: the place of each name, that of each mark by its `id`, and the end."""
    names, places, top = {}, dict[int, float](), 0.0
    for name, row in grouped(marks, lambda mark: mark.row).items():
        room = _STEP * max(len(row), len(wrapped(name))) + _GAP
        names[top + room / 2] = name
        first = top + (room - _STEP * (len(row) - 1)) / 2
        places |= {id(mark): first + _STEP * k for k, mark in enumerate(row)}
        top += room
    return names, places, top


def _limits(marks: Sequence[Mark], null: float | None, least_span: float) -> tuple[float, float]:
    low, high = min(mark.ends[0] for mark in marks), max(mark.ends[1] for mark in marks)
    if null is not None:  # room on both sides, for the words that say which is which
        low, high = min(low, null - (high - null) / 2), max(high, null + (null - low) / 2)
    pad = max(0.05 * (high - low), (least_span - high + low) / 2) or 1
    return low - pad, high + pad


def _draw(axes: Axes, marks: Sequence[Mark], ys: list[float], null: float | None) -> Artist:
    """Marks of one colour. All their intervals are one line with gaps, which is quick to draw."""
    colour, values = marks[0].colour, np.array([mark.value for mark in marks])
    low, high = np.array([mark.ends for mark in marks]).T.clip(*axes.get_xlim())
    xs = np.column_stack([low, high, np.full_like(low, np.nan)]).ravel()
    (line,) = axes.plot(xs, np.repeat(ys, 3), color=colour, linewidth=2)
    unsure = np.full(len(marks), False)
    if null is not None:
        unsure = (low == high) | ((low <= null) & (null <= high))
    for some, face in ((~unsure, colour), (unsure, "white")):
        if some.any():
            dots = values[some], np.array(ys)[some]
            axes.plot(*dots, marks[0].marker, color=colour, mfc=face, ms=6, mew=1.4, zorder=3)
    return line
