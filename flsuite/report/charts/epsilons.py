"""Scores and attacks against epsilon."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flsuite.outcomes.metrics import METRICS
from flsuite.report.charts.canvas import MARKERS, laid_out, new_axes, styled
from flsuite.report.palette import GRID, MUTED
from flsuite.report.statistics.arms import Arm, rows_called
from flsuite.report.statistics.comparisons import families, family_title, without_privacy
from flsuite.report.wording import epsilon_text, formatting

# The title and the scale of each figure of an attack, and its value for random guessing.
_ATTACKS = {
    "attack_auc": ("Attack AUC", 1, 0.5),
    "attack_tpr": ("Attack: true positives % at 1% false positives", 100, 0.01),
}


@styled
def epsilon_figure(arms: Sequence[Arm], name: str = "f1") -> Figure:
    """A score, `attack_auc` or `attack_tpr` against the epsilon that holds, with 95% intervals.

    Each family of private arms is a line, and its arm without privacy a horizontal one. Arms for
    which no epsilon holds stand in a band at the right.
    """
    title, scale, guess = _ATTACKS.get(name) or (
        f"{METRICS[name].head} on {rows_called(arms)} rows",
        METRICS[name].scale,
        None,
    )
    found = {arm: value for arm in arms if (value := (arm.attack if guess else arm.score)(name))}
    kin = families(arm for arm in found if arm.privacy)
    axes, legend = new_axes(), list[tuple[Artist, str]]()
    places = _place_on_axis(axes, list(itertools.chain(*kin)))
    markers = list(zip(kin, itertools.cycle(MARKERS)))
    for family, marker in markers:
        points = [places[arm] for arm in family], [scale * found[arm].mean for arm in family]
        style = "" if family[0].epsilon is None else "-"
        (line,) = axes.plot(*points, color=family[-1].colour, linestyle=style, marker=marker)
        legend.append((line, _line_label(family)))
    for arm in dict.fromkeys(filter(None, (without_privacy(arm, found) for arm in found))):
        line = axes.axhline(scale * found[arm].mean, color=arm.colour, linestyle="--", lw=1.2)
        legend.append((line, f"{arm.title}: no privacy"))
    if guess:
        line = axes.axhline(scale * guess, color=MUTED, linestyle=":", linewidth=1.2)
        legend.append((line, "random guessing"))
    for arm, marker in ((arm, marker) for family, marker in markers for arm in family):
        (low, high), middle = found[arm].ends, found[arm].mean
        bar = [places[arm]] * 3, [scale * low, scale * middle, scale * high]
        axes.plot(*bar, color=arm.colour, linewidth=1.2, marker=marker, markevery=[1])
    axes.yaxis.grid(visible=True)
    return laid_out(axes, title, "ε for the whole run (smaller is more private)", legend)


def _line_label(family: list[Arm]) -> str:
    label = family_title(family)
    if family[-1].epsilon is None:
        return f"{label}: {epsilon_text.claim(family[-1])}"
    nominal = epsilon_text.nominal(family[-1]) != formatting.UNMEASURED
    return f"{label}: at its true ε" if nominal else label


def _place_on_axis(axes: Axes, arms: Sequence[Arm]) -> dict[Arm, float]:
    """Set up the logarithmic axis, with a band for unbounded arms, and give each arm's place."""
    places = {arm: arm.epsilon for arm in arms if arm.epsilon}
    powers = np.log10(list(places.values()) or [1])
    low, high = math.floor(powers.min() + 0.01), math.ceil(powers.max() - 0.01)
    step, margin = math.ceil((high - low + 1) / 6), 0.06 * max(high - low, 1)
    ticks = {
        10.0**k: formatting.epsilon(float(f"1e{k}")) for k in range(low, high + 1, step) if places
    }
    left, end = low - margin if places else high + margin, high + margin
    if unbounded := [arm for arm in arms if arm not in places]:
        start, end = end + margin if places else end, end + 5.5 * margin
        places |= zip(unbounded, np.logspace(start, end, len(unbounded) + 2)[1:-1], strict=True)
        axes.axvspan(10**start, 10**end, color=GRID, alpha=0.6, linewidth=0)
        ticks[10 ** ((start + end) / 2)] = "none"
    axes.set(xscale="log", xlim=(10**left, 10**end))
    axes.set_xticks(list(ticks), ticks.values())
    axes.minorticks_off()
    return places
