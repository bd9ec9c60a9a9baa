"""The report's plots. Each is a `Figure` of its own, made without pyplot, for notebooks too.

Margins are set in inches: a layout engine would draw every figure twice.
"""

import itertools
import math
import textwrap
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from flsuite.experiments.report import guarantees, text
from flsuite.experiments.report.arms import Arm
from flsuite.experiments.report.comparisons import families, family_title, without_privacy
from flsuite.records import Box, Data, SiteRound

WIDTH = 4.8  # inches: legible on a phone, and two fit side by side on a laptop
INK, MUTED, GRID = "#1b2430", "#566170", "#e3e7ec"
# Okabe and Ito's colours for lines, Paul Tol's muted ones for classes: both colour-blind safe.
LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#882255")
CLASS_COLOURS = (
    *("#332288", "#ddcc77", "#117733", "#88ccee", "#882255"),
    *("#44aa99", "#999933", "#aa4499", "#bbbbbb", "#cc6677"),
)
MOST_LINES = len(LINE_COLOURS)
_BASELINES = {"central": (INK, "--"), "local": ("#e69f00", ":")}
_MARKERS = "osD^vP"
_REFERENCES = ("--", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)))
# The title and the scale of each figure that is plotted against epsilon, and what a guess scores.
_AGAINST_EPSILON = {
    "f1": ("F1 % on held-out rows", 100, None),
    "attack_auc": ("Attack AUC", 1, 0.5),
    "attack_tpr": ("Attack: true positives % at 1% false positives", 100, 0.01),
}
_SITE_LOSSES: dict[str, Callable[[SiteRound], float | None]] = {
    "Training loss": lambda visit: visit.train_loss,
    "Loss on its held-out rows": lambda visit: visit.scores.loss if visit.scores else None,
}
_MOST_LABELS = 30
_CHARACTER = 0.075  # inches, at the size of the labels
_VERBATIM: dict[str, Any] = {"parse_math": False, "fontsize": 9}  # for the user's names


def curve_figure(arms: Sequence[Arm], score: str = "f1") -> Figure:
    """A field of `Scores` by round: the mean over seeds, in a band from the lowest to the highest.

    Up to `MOST_LINES` arms each get a colour and a marker of their own.
    """
    titles = [arm.title for arm in arms]
    axes = _axes(2.5, left=0.55, legend=titles)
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
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            markevery=slice(None, None, -math.ceil(len(curve) / 8)),
        )
    _by_round(axes, f"{name} on held-out rows", loss=score == "loss")
    _legend(axes, lines, titles)
    return _figure(axes)


def site_loss_figures(arm: Arm) -> dict[str, Figure]:
    """Each site's training and held-out loss by round, where measured: means over seeds."""
    drawn, named = {}, len(arm.sites) <= len(CLASS_COLOURS)
    palette = LINE_COLOURS if len(arm.sites) <= MOST_LINES else CLASS_COLOURS
    colours = dict(zip(arm.sites, itertools.cycle(palette if named else [MUTED])))
    for title, read in _SITE_LOSSES.items():
        curves = {site: c for site in arm.sites if len(c := arm.site_curve(site, read)) > 1}
        if curves:
            labels = list(curves) if named or len(curves) == 1 else [f"each of {len(curves)} sites"]
            axes = _axes(1.5, left=0.55, legend=labels)
            for site, curve in curves.items():
                axes.plot(
                    *zip(*curve.items(), strict=True), c=colours[site], lw=1.3 if named else 0.5
                )
            _by_round(axes, f"Each site: {title.lower()}", loss=True)
            _legend(axes, axes.lines[: len(labels)], labels)
            drawn[title] = _figure(axes)
    return drawn


def epsilon_figure(arms: Sequence[Arm], name: str = "f1") -> Figure:
    """`f1`, `attack_auc` or `attack_tpr` against the epsilon that holds, with 95% intervals.

    Each family of private arms is a line, and its arm without privacy a level one. Arms for which
    no epsilon holds stand in a band at the right.
    """
    title, scale, guess = _AGAINST_EPSILON[name]
    found = {arm: value for arm in arms if (value := (arm.attack if guess else arm.score)(name))}
    private = [arm for arm in found if arm.privacy]
    kin = families(arm for arm in arms if arm.privacy)  # all, so that colours hold across plots
    plain = dict.fromkeys(without_privacy(arm, found) for arm in private)
    levels = [(f"{arm.title}: no privacy", found[arm].mean) for arm in plain if arm]
    lines = {k: shown for k, f in enumerate(kin) if (shown := [arm for arm in f if arm in found])}
    labels = [*map(_line_label, lines.values()), *(label for label, _ in levels)]
    labels += ["a guess"] * bool(guess)
    axes = _axes(2.3, left=0.55, legend=labels)
    places = _epsilon_axis(axes, [arm for family in lines.values() for arm in family])
    handles = []
    for index, family in lines.items():
        colour = LINE_COLOURS[index % MOST_LINES]
        handles += axes.plot(
            [places[arm] for arm in family],
            [scale * found[arm].mean for arm in family],
            color=colour,
            linestyle="none" if family[0].epsilon is None else "-",
            linewidth=1.6,
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=5,
        )
        for arm in family:
            low, high = found[arm].ends
            axes.vlines(places[arm], scale * low, scale * high, color=colour, linewidth=1)
    for (_, level), dashes in zip(levels, itertools.cycle(_REFERENCES)):
        handles.append(axes.axhline(scale * level, color=INK, linestyle=dashes, linewidth=1))
    if guess:
        handles.append(axes.axhline(scale * guess, color=MUTED, linestyle=":", linewidth=1.2))
    lowest, highest = axes.dataLim.intervaly
    pad = max(0.06 * (highest - lowest), 0.005 * scale)
    axes.set_ylim(lowest - pad, highest + pad)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(axis="y", color=GRID)
    _label(axes, title=title, x="ε that holds for the whole run (smaller is more private)")
    _legend(axes, handles, labels)
    return _figure(axes)


def confusion_figure(arm: Arm, *, first: bool = False) -> Figure:
    """Of each true class, the percentage given each label in the final round, or in the first."""
    scored = (run.rounds[0 if first else -1].scores for run in arm.runs)
    counts = np.sum([scores.confusion for scores in scored if scores], axis=0)
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [text.shorten(name, 19) for name in arm.data.classes]
    side = min(2.65, 1.1 + 0.2 * len(names))
    longest, cell = _CHARACTER * max(map(len, names)), side / len(names)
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
    left = _CHARACTER * max(map(len, names)) + 0.2
    axes = _axes(0.6 + 0.18 * len(names), left=left, legend=classes)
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
    _label(axes, title=f"{'Training' if shown else 'Held-out'} rows by class", x="Rows")
    _legend(axes, bars, classes)
    return _figure(axes)


def box_figure(box: Box, classes: Sequence[str]) -> Figure:
    """One column by class: the quartiles, with whiskers to the least and the greatest value."""
    step = math.ceil(len(classes) / _MOST_LABELS)
    names = [text.shorten(name, 15) for name in classes[::step]]
    left = _CHARACTER * max(map(len, names)) + 0.2
    width, height = 3.05, 0.15 + 0.2 * len(names)
    place = (left / width, 0.25 / (height + 0.25), 0.95 - left / width, height / (height + 0.25))
    axes = _plain(Figure((width, height + 0.25)).add_axes(place))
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
    return _figure(axes)


def _class_colours(count: int) -> Sequence[Any]:
    if count <= len(CLASS_COLOURS):
        return CLASS_COLOURS
    return list(colormaps["cividis"](np.linspace(0, 1, count)))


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
    _label(axes, title=title, x="Round")


def _line_label(family: list[Arm]) -> str:
    label = family_title(family)
    if family[-1].epsilon is None:
        return f"{label}: {guarantees.claim(family[-1])}"
    return label if guarantees.nominal(family[-1]) == text.UNMEASURED else f"{label}: at its true ε"


def _epsilon_axis(axes: Axes, arms: Sequence[Arm]) -> dict[Arm, float]:
    """Lay out the logarithmic axis, and give each arm its place on it."""
    places = {arm: arm.epsilon for arm in arms if arm.epsilon}
    powers = np.log10(list(places.values()) or [1])
    low, high = math.floor(powers.min() + 0.01), math.ceil(powers.max() - 0.01)
    step, margin = math.ceil((high - low + 1) / 6), 0.06 * max(high - low, 1)
    ticks = {10.0**k: text.epsilon(float(f"1e{k}")) for k in range(low, high + 1, step) if places}
    left, end = low - margin if places else high + margin, high + margin
    if unbounded := [arm for arm in arms if arm not in places]:
        start, end = end + margin * bool(places), end + 5.5 * margin
        spread = np.logspace(start, end, len(unbounded) + 2)[1:-1]
        places |= dict(zip(unbounded, spread, strict=True))
        axes.axvspan(10**start, 10**end, color=GRID, alpha=0.6, linewidth=0)
        ticks[10 ** ((start + end) / 2)] = "none"
    axes.set(xscale="log", xlim=(10**left, 10**end))
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    return places


def _legend_layout(labels: Sequence[str]) -> tuple[list[str], int, float]:
    """The labels as wrapped, the number of columns, and the height in inches."""
    wrapped = [textwrap.fill(text.shorten(label, 101), 54) for label in labels]
    columns = max(1, int(WIDTH / (0.65 + _CHARACTER * max(map(len, wrapped)))))
    rows = math.ceil(len(wrapped) / columns)
    columns = math.ceil(len(wrapped) / rows)
    return wrapped, columns, 0.1 + 0.2 * rows + 0.16 * sum(w.count("\n") for w in wrapped)


def _axes(height: float, *, left: float, legend: Sequence[str]) -> Axes:
    """Axes of that height in a new figure, with room for a title above and a legend below."""
    bottom = 0.45 + _legend_layout(legend)[2]
    total = bottom + height + 0.35
    box = (left / WIDTH, bottom / total, (WIDTH - left - 0.2) / WIDTH, height / total)
    return _plain(Figure((WIDTH, total)).add_axes(box))


def _plain(axes: Axes) -> Axes:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=MUTED)
    axes.set_axisbelow(True)
    return axes


def _figure(axes: Axes) -> Figure:
    figure = axes.figure
    assert isinstance(figure, Figure)
    return figure


def _label(axes: Axes, *, title: str, x: str) -> None:
    axes.set_title(title, loc="left", y=1, fontsize=10, fontweight="bold", color=INK)
    axes.set_xlabel(x, fontsize=9, color=MUTED)


def _legend(axes: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    wrapped, columns, _ = _legend_layout(labels)
    blank = ["-"] * len(labels)  # matplotlib would drop a label that starts with an underscore
    legend = axes.figure.legend(
        handles, blank, loc="lower center", ncols=columns, frameon=False, fontsize=9
    )
    for entry, label in zip(legend.get_texts(), wrapped, strict=True):
        entry.set(text=label, color=INK, parse_math=False)
