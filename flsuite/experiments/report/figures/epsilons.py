"""Scores and attacks against epsilon."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from flsuite.experiments.report import guarantees, text
from flsuite.experiments.report.arms import Arm
from flsuite.experiments.report.comparisons import families, family_title, without_privacy
from flsuite.experiments.report.figures.canvas import (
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

_REFERENCES = ("--", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (9, 3)))
# The title and the scale of each figure that is plotted against epsilon, and what a guess scores.
_AGAINST_EPSILON = {
    "f1": ("F1 % on held-out rows", 100, None),
    "attack_auc": ("Attack AUC", 1, 0.5),
    "attack_tpr": ("Attack: true positives % at 1% false positives", 100, 0.01),
}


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
    axes = new_axes(2.3, left=0.55, legend=labels)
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
            marker=MARKERS[index % len(MARKERS)],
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
    label_axes(axes, title=title, x="ε that holds for the whole run (smaller is more private)")
    add_legend(axes, handles, labels)
    return figure_of(axes)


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
