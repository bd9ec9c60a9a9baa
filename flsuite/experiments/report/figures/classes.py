"""Rows by class: as they were classified, as they lie over the sites, and in one column."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from flsuite.experiments.report import text
from flsuite.experiments.report.arms import Arm
from flsuite.experiments.report.figures.canvas import (
    CHARACTER,
    CLASS_COLOURS,
    GRID,
    INK,
    MUTED,
    add_legend,
    figure_of,
    label_axes,
    new_axes,
    unframed,
)
from flsuite.records import Box, Data

_MOST_LABELS = 30
_VERBATIM: dict[str, Any] = {"parse_math": False, "fontsize": 9}  # for the user's names


def confusion_figure(arm: Arm, *, first: bool = False) -> Figure:
    """Of each true class, the percentage given each label in the final round, or in the first."""
    scored = (run.rounds[0 if first else -1].scores for run in arm.runs)
    counts = np.sum([scores.confusion for scores in scored if scores], axis=0)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [text.shorten(name, 19) for name in arm.data.classes]
    side = min(2.65, 1.1 + 0.2 * len(names))
    longest, cell = CHARACTER * max(map(len, names)), side / len(names)
    upright = longest <= cell
    left, bottom = longest + 0.35, 0.45 if upright else longest + 0.35
    width, height = left + side + 0.05, bottom + side + 0.05
    figure = Figure((width, height))
    axes = figure.add_axes((left / width, bottom / height, side / width, side / height))
    axes.set_axis_off()
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=110, edgecolors="white", linewidth=0.5)
    axes.invert_yaxis()
    pad = 0.06 / cell
    turn: dict[str, Any] = {"ha": "center", "va": "top"}
    if not upright:
        turn = {"ha": "right", "va": "center", "rotation": "vertical", "rotation_mode": "anchor"}
    for index in range(0, len(names), math.ceil(len(names) / 20)):
        axes.text(-pad, index + 0.5, names[index], ha="right", va="center", **_VERBATIM)
        axes.text(index + 0.5, len(names) + pad, names[index], **(_VERBATIM | turn))
    if len(names) <= 12:  # beyond that, a cell is too small for its number
        for true, given in np.argwhere(counts):
            share = shares[true, given]
            number = f"{share:.1f}" if len(names) <= 6 else "<1" if share < 1 else f"{share:.0f}"
            ink, size = "white" if share > 65 else INK, 9 if len(names) <= 6 else 7.5
            axes.text(given + 0.5, true + 0.5, number, ha="center", va="center", c=ink, size=size)
    middle = axes.get_position().get_points().mean(axis=0)
    caption: dict[str, Any] = {"color": MUTED, "fontsize": 9, "ha": "center"}
    figure.text(middle[0], 0.06 / height, "Predicted", **caption)
    figure.text(0.15 / width, middle[1], "True", rotation=90, rotation_mode="anchor", **caption)
    return figure


def split_figure(data: Data) -> Figure:
    """Each site's training rows by class, or its held-out rows where sites keep those private."""
    shown = all(site.train_by_class is not None for site in data.sites)
    counts = np.array([s.train_by_class if shown else s.test_by_class for s in data.sites])
    step = math.ceil(len(counts) / _MOST_LABELS)
    names = [text.shorten(site.name, 21) for site in data.sites[::step]]
    classes = [text.shorten(name, 51) for name in data.classes]
    left = CHARACTER * max(map(len, names)) + 0.2
    axes = new_axes(0.6 + 0.18 * len(names), left=left, legend=classes)
    colours = _class_colours(len(classes))
    ends, bars = counts.cumsum(axis=1), []
    for starts, stops, colour in zip((ends - counts).T, ends.T, colours, strict=False):
        boxes = [
            [(a, y - 0.38), (b, y - 0.38), (b, y + 0.38), (a, y + 0.38)]
            for y, (a, b) in enumerate(zip(starts, stops, strict=True))
            if b > a
        ]
        bars.append(PolyCollection(boxes, facecolors=colour, edgecolors="white", linewidths=0.4))
        axes.add_collection(bars[-1], autolim=False)
    axes.set(xlim=(0, 1.03 * max(ends.max(), 1)), ylim=(len(counts) - 0.4, -0.6))
    axes.set_yticks(range(0, len(counts), step), names, **_VERBATIM)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(axis="x", color=GRID)
    label_axes(axes, title=f"{'Training' if shown else 'Held-out'} rows by class", x="Rows")
    add_legend(axes, bars, classes)
    return figure_of(axes)


def box_figure(box: Box, classes: Sequence[str]) -> Figure:
    """One column by class: the quartiles, with whiskers to the least and the greatest value."""
    step = math.ceil(len(classes) / _MOST_LABELS)
    names = [text.shorten(name, 15) for name in classes[::step]]
    left = CHARACTER * max(map(len, names)) + 0.2
    width, height = 3.05, 0.15 + 0.2 * len(names)
    place = (left / width, 0.25 / (height + 0.25), 0.95 - left / width, height / (height + 0.25))
    axes = unframed(Figure((width, height + 0.25)).add_axes(place))
    for y, (spread, colour) in enumerate(
        zip(box.by_class, _class_colours(len(classes)), strict=False)
    ):
        if spread:
            least, lower, median, upper, greatest = spread
            axes.plot([least, greatest], [y, y], color=MUTED, linewidth=0.8, marker="|", zorder=1)
            axes.barh(y, upper - lower, 0.62, lower, facecolor=colour, edgecolor=INK, linewidth=0.5)
            axes.plot(median, y, "o", color="white", markeredgecolor=INK, markersize=4.5)
    axes.use_sticky_edges = False
    axes.set_ylim(len(classes) - 0.4, -0.6)
    axes.set_yticks(range(0, len(classes), step), names, **_VERBATIM)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.grid(axis="x", color=GRID)
    return figure_of(axes)


def _class_colours(count: int) -> Sequence[Any]:
    if count <= len(CLASS_COLOURS):
        return CLASS_COLOURS
    return list(colormaps["cividis"](np.linspace(0, 1, count)))
