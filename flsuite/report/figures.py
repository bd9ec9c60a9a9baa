"""The report's charts as matplotlib figures, for notebooks and papers. None needs pyplot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.axis
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from flclassificationdata.errors import InputError
from flsuite.report import charts
from flsuite.report.charts import MOST_LINES
from flsuite.report.charts.axis import Axis
from flsuite.report.charts.canvas import (
    FONT_SIZE,
    GRID,
    INK,
    MUTED,
    TICK_PAD,
    TITLE_SIZE,
    Area,
    Chart,
    Legend,
    Line,
    Text,
)
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.thresholds import with_curves
from flsuite.store.records import Box, Data

__all__ = [
    "MOST_LINES",
    "box_figure",
    "calibration_figure",
    "confusion_figure",
    "curve_figure",
    "epsilon_figure",
    "precision_recall_figure",
    "roc_figure",
    "save",
    "site_loss_figures",
    "split_figure",
]


def curve_figure(arms: Sequence[Arm], score: str = "f1") -> Figure:
    """A field of `Scores` by round, for up to `MOST_LINES` arms."""
    return _figure(charts.curve_chart(arms, score))


def site_loss_figures(arm: Arm) -> dict[str, Figure]:
    """Each site's training and held-out loss by round, by title."""
    return {title: _figure(chart) for title, chart in charts.site_loss_charts(arm).items()}


def epsilon_figure(arms: Sequence[Arm], name: str = "f1") -> Figure:
    """A headline such as `f1`, `attack_auc` or `attack_tpr` against epsilon."""
    return _figure(charts.epsilon_chart(arms, name))


def roc_figure(arms: Sequence[Arm]) -> Figure:
    return _figure(charts.roc_chart(with_curves(arms)))


def precision_recall_figure(arms: Sequence[Arm]) -> Figure:
    return _figure(charts.precision_recall_chart(with_curves(arms)))


def calibration_figure(arms: Sequence[Arm]) -> Figure:
    return _figure(charts.calibration_chart(with_curves(arms)))


def confusion_figure(arm: Arm, *, first: bool = False) -> Figure:
    """The confusion matrix of the final round, or of the first."""
    return _figure(charts.confusion_chart(arm, first=first))


def split_figure(data: Data) -> Figure:
    """Each site's rows by class."""
    if not any(site.rows_train or site.rows_test for site in data.sites):
        raise InputError("a run with noisy scores has no counts by site to draw")
    return _figure(charts.split_chart(data))


def box_figure(box: Box, classes: Sequence[str]) -> Figure:
    """A box plot of one column by class."""
    return _figure(charts.box_chart(box, classes))


def save(figure: Figure, path: str | Path) -> None:
    """As `savefig`, but with TrueType fonts embedded: publishers refuse matplotlib's Type 3."""
    with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
        figure.savefig(path)


def _figure(chart: Chart) -> Figure:
    (width, height), (left, bottom, across, up) = chart.size, chart.frame
    figure = Figure(chart.size)
    axes = figure.add_axes((left / width, bottom / height, across / width, up / height))
    axes.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set(color=MUTED, visible=chart.baseline)
    axes.tick_params(length=0, pad=TICK_PAD, labelsize=FONT_SIZE, labelcolor=MUTED)
    _set_ticks(axes.xaxis, chart.x)
    _set_ticks(axes.yaxis, chart.y)
    drawn = {id(mark): _draw(axes, mark) for mark in chart.marks}
    axes.set(xlim=chart.x.limits, ylim=chart.y.limits, axisbelow=True)
    axes.set_title(chart.title, loc="left", y=1, fontsize=TITLE_SIZE, fontweight="bold", color=INK)
    for caption in chart.captions:
        (x, y), style = caption.place, _style(caption)
        figure.text(x / width, y / height, caption.text, **style)
    if chart.legend.entries:
        _add_legend(figure, chart.legend, [drawn[id(mark)] for mark, _ in chart.legend.entries])
    return figure


def _set_ticks(target: matplotlib.axis.Axis, axis: Axis) -> None:
    if axis.numeric:  # so that the ticks follow a caller's new limits
        whole = all(tick.is_integer() for tick in axis.ticks)
        gaps = len(axis.ticks) + 1
        target.set_major_locator(MaxNLocator(gaps, steps=[1, 2, 5, 10], integer=whole))
        target.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    else:
        turn = 90 if axis.turned else 0
        target.set_ticks(list(axis.ticks), axis.ticks.values(), parse_math=False, rotation=turn)
    target.set_minor_locator(NullLocator())
    if axis.grid:
        target.grid(color=GRID)


def _draw(axes: Axes, mark: Line | Area | Text) -> Artist:
    """All get one `zorder`, so that they lie as the chart orders them."""
    if isinstance(mark, Text):
        return axes.text(*mark.place, mark.text, zorder=2, **_style(mark))
    if isinstance(mark, Area):
        polygons = PolyCollection(mark.polygons, alpha=mark.opacity, zorder=2)
        polygons.set(facecolor=mark.colour, edgecolor=mark.edge, linewidth=mark.edge_width)
        return axes.add_collection(polygons)
    (line,) = axes.plot(
        [x for x, _ in mark.points],
        [y for _, y in mark.points],
        color=mark.colour,
        linewidth=mark.width,
        linestyle=(0, mark.dashes) if mark.dashes else "-",
        marker=mark.marker,
        markersize=mark.marker_size,
        markerfacecolor=mark.marker_fill or mark.colour,
        markevery=slice(None, None, -mark.marker_step),
        zorder=2,
    )
    return line


def _style(text: Text) -> dict[str, Any]:
    centred = {"ha": "center", "va": "center", "rotation": 90 if text.turned else 0}
    return centred | {"color": text.colour, "fontsize": text.size, "parse_math": False}


def _add_legend(figure: Figure, legend: Legend, handles: list[Artist]) -> None:
    blank = ["-"] * len(handles)  # matplotlib would drop a label that starts with an underscore
    added = figure.legend(
        handles, blank, loc="lower center", ncols=legend.columns, frameon=False, fontsize=FONT_SIZE
    )
    for entry, (_, label) in zip(added.get_texts(), legend.entries, strict=True):
        entry.set(text=label, color=INK, parse_math=False)
