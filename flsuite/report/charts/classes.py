"""Rows by class: as they were classified, as they are partitioned over sites, and in one column."""

import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flsuite.report import palette
from flsuite.report.charts.canvas import CHARACTER, laid_out, name_rows, new_axes, styled, wrapped
from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import excerpts, formatting
from flsuite.store.records import Box, Data

MOST_CONFUSED = 26  # classes in a whole confusion matrix
_MOST_ROWS = 30  # of sites or classes, down the side of a plot


@styled
def confusion_figure(arm: Arm, *, first: bool = False) -> Figure:
    """Of each true class, the percentage given each label in the final round, or in the first.

    Of more than `MOST_CONFUSED` classes, those with the most errors are shown, and the rest as one.
    """
    _check_classes(arm.data)
    scored = (run.rounds[0 if first else -1].scores for run in arm.runs)
    counts = np.sum([scores.confusion for scores in scored if scores], axis=0)
    names = [formatting.shorten(name, 19) for name in arm.data.classes]
    if len(names) > MOST_CONFUSED:
        shown = excerpts.largest(counts.sum(axis=1) - counts.diagonal(), 19)
        counts = _with_others(_with_others(counts, shown).T, shown).T
        names = [*(names[k] for k in shown), f"{len(names) - len(shown):,} others"]
    shares, axes = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), new_axes()
    tints = [palette.paler(arm.colour, share) for share in (0.96, 0.5)]  # pale, for dark text
    scale = LinearSegmentedColormap.from_list("", tints)
    axes.pcolormesh(shares, cmap=scale, vmin=0, vmax=100, edgecolor="white", linewidth=1)
    if len(names) <= 12:  # beyond that, a cell is too small for its number
        for true, given in np.argwhere(counts).tolist():
            share = shares[true, given]
            number = f"{share:.1f}" if len(names) <= 6 else "<1" if share < 1 else f"{share:.0f}"
            size = max(8, 16 - 1.5 * len(names))
            axes.text(given + 0.5, true + 0.5, number, ha="center", va="center", size=size)
    side, longest = min(3.6, 2.2 + 0.1 * len(names)), CHARACTER * max(map(len, names))
    turned, middles = longest > side / len(names), np.arange(len(names)) + 0.5
    axes.set_xticks(middles, names, rotation=90 * turned)
    axes.set_yticks(middles, names)
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)
    left, below = longest + 0.2, 0.4 + (longest if turned else 0.1)
    width = left + side + 0.2
    x_name = f"Predicted by “{formatting.shorten(arm.title, 25)}”"
    title = "Each true class, in %"
    return laid_out(axes, title, x_name, height=side, left=left, width=width, below=below)


@styled
def split_figure(data: Data) -> Figure:
    """Each site's training rows by class, or its held-out rows where sites keep those private.

    Of very many sites, a sample from the largest to the smallest is shown.
    """
    _check_classes(data)
    if not any(site.rows_train or site.rows_test for site in data.sites):
        raise InputError("a run with noisy scores has no counts by site to draw")
    known = all(site.train_by_class is not None for site in data.sites)
    title = f"{'Training' if known else 'Held-out'} rows by class"
    counts = np.array([s.train_by_class if known else s.test_by_class for s in data.sites])
    shown = excerpts.largest(counts.sum(axis=0), excerpts.MOST_CLASSES)
    names, classes = [site.name for site in data.sites], [data.classes[k] for k in shown]
    colours = list(palette.CLASSES[: len(classes)])
    if others := len(data.classes) - len(shown):
        counts, colours = _with_others(counts, shown), [*colours, palette.MUTED]
        classes.append(f"{others:,} others")
    if len(names) > _MOST_ROWS:
        by_size = np.argsort(-counts.sum(axis=1), kind="stable")
        sample = by_size[np.linspace(0, len(names) - 1, _MOST_ROWS).round().astype(int)]
        title += f": {_MOST_ROWS} of {len(names):,} sites"
        counts, names = counts[sample], [names[k] for k in sample]
    axes, starts = new_axes(), counts.cumsum(axis=1) - counts
    bars = [
        axes.barh(range(len(names)), widths, left=lefts, color=colour, ec="white", lw=0.4)[0]
        for widths, lefts, colour in zip(counts.T, starts.T, colours, strict=True)
    ]
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.grid(visible=True)
    left, legend = name_rows(axes, dict(enumerate(names))), list(zip(bars, classes, strict=True))
    height = 0.4 + len(names) * (0.09 + 0.13 * max(len(wrapped(name)) for name in names))
    return laid_out(axes, title, "Rows", legend, height=height, left=left)


@styled
def box_figure(box: Box, classes: Sequence[str]) -> Figure:
    """One column by class: the quartiles, with whiskers to the least and the greatest value."""
    axes, names = new_axes(), classes[:_MOST_ROWS]
    spreads = zip(box.by_class[:_MOST_ROWS], itertools.cycle(palette.CLASSES))
    for y, (spread, colour) in enumerate(spreads):
        if spread:
            least, lower, median, upper, greatest = spread
            axes.plot((least, greatest), (y, y), "-|", color=palette.MUTED, lw=0.8, zorder=1)
            axes.barh(y, upper - lower, 0.6, lower, color=colour, zorder=2)
            axes.plot(median, y, "o", color=palette.INK, mfc="white", zorder=3)
    axes.use_sticky_edges = False
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.xaxis.grid(visible=True)
    title, left = formatting.shorten(box.column, 41), name_rows(axes, dict(enumerate(names)))
    return laid_out(axes, title, "", height=0.15 + 0.25 * len(names), left=left, below=0.3)


def _check_classes(data: Data) -> None:
    if not data.classes:
        raise InputError(f'this plot is of classes, and data.outcome is "{data.kind}"')


def _with_others(counts: Array, shown: list[int]) -> Array:
    """Those columns, and then the sum of all others."""
    kept = counts[:, shown]
    return np.column_stack([kept, counts.sum(axis=1) - kept.sum(axis=1)])
