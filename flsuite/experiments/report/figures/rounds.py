"""Scores and losses by round."""

import itertools
import math
from collections.abc import Callable, Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from flsuite.experiments.report.arms import Arm
from flsuite.experiments.report.figures.canvas import (
    CLASS_COLOURS,
    GRID,
    INK,
    LINE_COLOURS,
    MARKERS,
    MOST_LINES,
    MUTED,
    add_legend,
    figure_of,
    label_axes,
    new_axes,
)
from flsuite.records import SiteRound

_BASELINES = {"central": (INK, "--"), "local": ("#e69f00", ":")}
_SITE_LOSSES: dict[str, Callable[[SiteRound], float | None]] = {
    "Training loss": lambda visit: visit.train_loss,
    "Loss on its held-out rows": lambda visit: visit.scores.loss if visit.scores else None,
}


def curve_figure(arms: Sequence[Arm], score: str = "f1") -> Figure:
    """A field of `Scores` by round: the mean over seeds, in a band from the lowest to the highest.

    Up to `MOST_LINES` arms each get a colour and a marker of their own.
    """
    titles = [arm.title for arm in arms]
    axes = new_axes(2.5, left=0.55, legend=titles)
    scale, name = (1, "Loss") if score == "loss" else (100, f"{score.capitalize()} %")
    name = name.replace("Auc", "AUC")
    colours, lines, modes = iter(LINE_COLOURS * len(arms)), [], set()
    for index, arm in enumerate(arms):
        colour, dashes = _BASELINES.get(arm.mode, (None, "-"))
        if colour is None or arm.mode in modes:
            colour = next(colours)
        modes.add(arm.mode)
        curve = arm.curve(score)
        low, mean, high = ([scale * of(v) for v in curve.values()] for of in (min, fmean, max))
        axes.fill_between(list(curve), low, high, color=colour, alpha=0.13, linewidth=0)
        lines += axes.plot(
            list(curve),
            mean,
            color=colour,
            linestyle=dashes,
            linewidth=1.6,
            marker=MARKERS[index % len(MARKERS)],
            markersize=4,
            markevery=slice(None, None, -math.ceil(len(curve) / 8)),
        )
    _by_round(axes, f"{name} on held-out rows", loss=score == "loss")
    add_legend(axes, lines, titles)
    return figure_of(axes)


def site_loss_figures(arm: Arm) -> dict[str, Figure]:
    """Each site's training and held-out loss by round, where measured: means over seeds."""
    drawn, named = {}, len(arm.sites) <= len(CLASS_COLOURS)
    palette = LINE_COLOURS if len(arm.sites) <= MOST_LINES else CLASS_COLOURS
    colours = dict(zip(arm.sites, itertools.cycle(palette if named else [MUTED])))
    for title, read in _SITE_LOSSES.items():
        curves = {site: c for site in arm.sites if len(c := arm.site_curve(site, read)) > 1}
        if curves:
            labels = list(curves) if named or len(curves) == 1 else [f"each of {len(curves)} sites"]
            axes = new_axes(1.5, left=0.55, legend=labels)
            for site, curve in curves.items():
                axes.plot(
                    *zip(*curve.items(), strict=True), c=colours[site], lw=1.3 if named else 0.5
                )
            _by_round(axes, f"Each site: {title.lower()}", loss=True)
            add_legend(axes, axes.lines[: len(labels)], labels)
            drawn[title] = figure_of(axes)
    return drawn


def _by_round(axes: Axes, title: str, *, loss: bool) -> None:
    """Lay out the axes around the curves that they hold. Losses far apart get a log scale."""
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    lowest, highest = axes.dataLim.intervaly
    if loss and 0 < 20 * lowest < highest:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if highest < 1e3 * lowest else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(axis="y", color=GRID)
    label_axes(axes, title=title, x="Round")
