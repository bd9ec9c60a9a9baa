"""Scores and attacks against epsilon."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from flsuite.outcomes.metrics import METRICS
from flsuite.report.charts.axis import Axis
from flsuite.report.charts.canvas import (
    DASHED,
    DOTTED,
    GRID,
    INK,
    LINE_COLOURS,
    MARKERS,
    MOST_LINES,
    MUTED,
    Area,
    Chart,
    Legend,
    Line,
    rectangle,
    titled,
)
from flsuite.report.statistics.arms import Arm, rows_called
from flsuite.report.statistics.comparisons import families, family_title, without_privacy
from flsuite.report.wording import epsilon_text, formatting

_REFERENCES = (DASHED, (6.4, 1.6, 1, 1.6), (6, 2, 1, 2, 1, 2), (9, 3))
# The title and the scale of each figure of an attack, and its value for random guessing.
_ATTACKS = {
    "attack_auc": ("Attack AUC", 1, 0.5),
    "attack_tpr": ("Attack: true positives % at 1% false positives", 100, 0.01),
}


def epsilon_chart(arms: Sequence[Arm], name: str = "f1") -> Chart:
    """A headline, `attack_auc` or `attack_tpr` against the epsilon that holds, with 95% intervals.

    Each family of private arms is a line, and its arm without privacy a horizontal one. Arms for
    which no epsilon holds stand in a band at the right.
    """
    metric = METRICS.get(name, METRICS["f1"])
    title, scale, guess = _ATTACKS.get(name) or (
        f"{metric.head} on {rows_called(arms)} rows",
        metric.scale,
        None,
    )
    found = {arm: value for arm in arms if (value := (arm.attack if guess else arm.score)(name))}
    kin = families(arm for arm in arms if arm.privacy)  # all, so that colours hold across plots
    shown = {k: some for k, f in enumerate(kin) if (some := [arm for arm in f if arm in found])}
    x, places, band = _epsilon_axis([arm for family in shown.values() for arm in family])
    lines, labels, intervals = [], [], []
    for index, family in shown.items():
        colour, marker = LINE_COLOURS[index % MOST_LINES], MARKERS[index % len(MARKERS)]
        points = [(places[arm], scale * found[arm].mean) for arm in family]
        lines.append(Line(points, colour, 0 if family[0].epsilon is None else 1.6, marker=marker))
        labels.append(_line_label(family))
        for arm in family:
            ends = [(places[arm], scale * end) for end in found[arm].ends]
            intervals.append(Line(ends, colour, 1))
    plain = dict.fromkeys(filter(None, (without_privacy(arm, found) for arm in found)))
    for arm, dashes in zip(plain, itertools.cycle(_REFERENCES)):
        lines.append(Line([(end, scale * found[arm].mean) for end in x.limits], INK, 1, dashes))
        labels.append(f"{arm.title}: no privacy")
    if guess:
        lines.append(Line([(end, scale * guess) for end in x.limits], MUTED, 1.2, DOTTED))
        labels.append("random guessing")
    values = [value for line in lines + intervals for _, value in line.points]
    pad = max(0.06 * (max(values) - min(values)), 0.005 * scale)
    y = Axis.linear(min(values) - pad, max(values) + pad, 6, grid=True)
    bands = [Area([rectangle(*band, *y.limits)], GRID, opacity=0.6)] if band else []
    return titled(
        title,
        [*bands, *lines, *intervals],
        Legend.of(lines, labels),
        x=x,
        y=y,
        x_name="ε that holds for the whole run (smaller is more private)",
        height=2.3,
    )


def _line_label(family: list[Arm]) -> str:
    label = family_title(family)
    if family[-1].epsilon is None:
        return f"{label}: {epsilon_text.claim(family[-1])}"
    return (
        label
        if epsilon_text.nominal(family[-1]) == formatting.UNMEASURED
        else f"{label}: at its true ε"
    )


def _epsilon_axis(arms: Sequence[Arm]) -> tuple[Axis, dict[Arm, float], tuple[float, float] | None]:
    """The logarithmic axis, each arm's place on it, and the ends of the band for unbounded arms."""
    places = {arm: arm.epsilon for arm in arms if arm.epsilon}
    powers = np.log10(list(places.values()) or [1])
    low, high = math.floor(powers.min() + 0.01), math.ceil(powers.max() - 0.01)
    step, margin = math.ceil((high - low + 1) / 6), 0.06 * max(high - low, 1)
    ticks = {
        10.0**k: formatting.epsilon(float(f"1e{k}")) for k in range(low, high + 1, step) if places
    }
    left, end, band = low - margin if places else high + margin, high + margin, None
    if unbounded := [arm for arm in arms if arm not in places]:
        start, end = end + margin if places else end, end + 5.5 * margin
        spread = np.logspace(start, end, len(unbounded) + 2)[1:-1]
        places |= dict(zip(unbounded, spread, strict=True))
        band = 10**start, 10**end
        ticks[10 ** ((start + end) / 2)] = "none"
    return Axis((10**left, 10**end), ticks, log=True), places, band
