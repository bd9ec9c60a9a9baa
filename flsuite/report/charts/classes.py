"""Rows by class: as they were classified, as they are partitioned over sites, and in one column."""

import math
from collections.abc import Sequence

import numpy as np

from flclassificationdata.rows import Array
from flsuite.report.charts.axis import Axis, padded
from flsuite.report.charts.canvas import (
    CHARACTER,
    CLASS_COLOURS,
    FONT_SIZE,
    INK,
    MUTED,
    Area,
    Chart,
    Legend,
    Line,
    Text,
    blend,
    rectangle,
    titled,
)
from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.wording import excerpts, formatting
from flsuite.store.records import Box, Data

MOST_CONFUSED = 50  # classes in a whole confusion matrix
MOST_LABELS = 30  # of sites or classes, down the side of a plot
_MATRIX_LABELS = 20
_BLUES = ("#f7fbff", "#c6dbef", "#6baed6", "#2171b5", "#08306b")  # from ColorBrewer's scale
_CIVIDIS = ("#00224e", "#434e6c", "#7d7c78", "#bcae6c", "#fee838")


def confusion_chart(arm: Arm, *, first: bool = False) -> Chart:
    """Of each true class, the percentage given each label in the final round, or in the first.

    Of more than `MOST_CONFUSED` classes, those with the most errors are shown, and the rest as one.
    """
    scored = (run.rounds[0 if first else -1].scores for run in arm.runs)
    counts = np.sum([scores.confusion for scores in scored if scores], axis=0)
    names = [formatting.shorten(name, 19) for name in arm.data.classes]
    if len(names) > MOST_CONFUSED:
        shown = excerpts.largest(counts.sum(axis=1) - counts.diagonal(), _MATRIX_LABELS - 1)
        counts = _with_others(_with_others(counts, shown).T, shown).T
        names = [*(names[k] for k in shown), f"{len(names) - len(shown):,} others"]
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shades = grouped(np.ndindex(shares.shape), lambda cell: round(shares[cell]))
    marks: list[Area | Text] = [
        Area(
            [rectangle(given, given + 1, true, true + 1) for true, given in cells],
            blend(_BLUES, share / 110),
            edge="white",
            edge_width=0.5,
        )
        for share, cells in shades.items()
    ]
    if len(names) <= 12:  # beyond that, a cell is too small for its number
        for true, given in np.argwhere(counts).tolist():
            share = shares[true, given]
            number = f"{share:.1f}" if len(names) <= 6 else "<1" if share < 1 else f"{share:.0f}"
            ink, size = "white" if share > 65 else INK, FONT_SIZE if len(names) <= 6 else 7.5
            marks.append(Text((given + 0.5, true + 0.5), number, ink, size))
    side, longest = min(2.65, 1.1 + 0.2 * len(names)), CHARACTER * max(map(len, names))
    turned = longest > side / len(names)
    left, bottom = longest + 0.35, longest + 0.35 if turned else 0.45
    step = math.ceil(len(names) / _MATRIX_LABELS)
    ticks = {k + 0.5: names[k] for k in range(0, len(names), step)}
    return Chart(
        (left + side + 0.05, bottom + side + 0.05),
        (left, bottom, side, side),
        Axis((0, len(names)), ticks, turned=turned),
        Axis((len(names), 0), ticks),
        marks,
        captions=[
            Text((left + side / 2, 0.1), "Predicted"),
            Text((0.1, bottom + side / 2), "True", turned=True),
        ],
        baseline=False,
    )


def split_chart(data: Data) -> Chart:
    """Each site's training rows by class, or its held-out rows where sites keep those private.

    Of very many sites, a sample from the largest to the smallest is shown.
    """
    known = all(site.train_by_class is not None for site in data.sites)
    title = f"{'Training' if known else 'Held-out'} rows by class"
    counts = np.array([s.train_by_class if known else s.test_by_class for s in data.sites])
    names = [formatting.shorten(site.name, 21) for site in data.sites]
    shown = excerpts.classes_shown(counts.sum(axis=0))
    classes = [formatting.shorten(data.classes[k], 51) for k in shown]
    colours = _class_colours(len(classes))
    if others := len(data.classes) - len(shown):
        counts, colours = _with_others(counts, shown), [*colours, MUTED]
        classes.append(f"{others:,} others")
    if len(names) > excerpts.MOST_SITES:
        by_size = np.argsort(-counts.sum(axis=1), kind="stable")
        sample = by_size[np.linspace(0, len(names) - 1, MOST_LABELS).round().astype(int)]
        title += f": {MOST_LABELS} of {len(names):,} sites"
        counts, names = counts[sample], [names[k] for k in sample]
    ends, bars = counts.cumsum(axis=1), []
    for starts, stops, colour in zip((ends - counts).T, ends.T, colours, strict=True):
        spans = enumerate(zip(starts.tolist(), stops.tolist(), strict=True))
        boxes = [rectangle(a, b, y - 0.38, y + 0.38) for y, (a, b) in spans if b > a]
        bars.append(Area(boxes, colour, edge="white", edge_width=0.4))
    y = Axis.rows(names, math.ceil(len(names) / MOST_LABELS))
    return titled(
        title,
        bars,
        Legend.of(bars, classes),
        x=Axis.linear(0, 1.03 * max(ends.max(), 1), 5, grid=True, whole=True),
        y=y,
        x_name="Rows",
        height=0.6 + 0.18 * len(y.ticks),
        left=CHARACTER * max(map(len, y.ticks.values())) + 0.2,
    )


def box_chart(box: Box, classes: Sequence[str]) -> Chart:
    """One column by class: the quartiles, with whiskers to the least and the greatest value.

    Only the first `MOST_LABELS` classes are shown.
    """
    names = [formatting.shorten(name, 15) for name in classes[:MOST_LABELS]]
    spreads = box.by_class[: len(names)]
    marks: list[Line | Area] = []
    for y, (spread, colour) in enumerate(zip(spreads, _class_colours(len(names)), strict=True)):
        if spread:
            least, lower, median, upper, greatest = spread
            marks += [
                Line([(least, y), (greatest, y)], MUTED, 0.8, marker="|", marker_size=6),
                Area([rectangle(lower, upper, y - 0.31, y + 0.31)], colour, 1, INK, 0.5),
                Line([(median, y)], INK, 0, marker="o", marker_size=4.5, marker_fill="white"),
            ]
    x = Axis.linear(*padded([value for spread in spreads for value in spread or ()]), 4, grid=True)
    left, height = CHARACTER * max(map(len, names)) + 0.2, 0.15 + 0.2 * len(names)
    return Chart(
        (3.05, height + 0.25), (left, 0.25, 2.9 - left, height), x, Axis.rows(names), marks
    )


def _with_others(counts: Array, shown: list[int]) -> Array:
    """Those columns, and then the sum of all others."""
    kept = counts[:, shown]
    return np.column_stack([kept, counts.sum(axis=1) - kept.sum(axis=1)])


def _class_colours(count: int) -> list[str]:
    if count <= len(CLASS_COLOURS):
        return list(CLASS_COLOURS[:count])
    return [blend(_CIVIDIS, k / (count - 1)) for k in range(count)]
