"""The plots that the page and `--paper` have in common. Those of one kind share their axes."""

import math
from collections.abc import Callable, Iterable, Sequence

from matplotlib.figure import Figure

from flsuite.outcomes.metrics import Metric
from flsuite.report.charts.canvas import share_axes
from flsuite.report.charts.epsilons import epsilon_figure
from flsuite.report.charts.forest import Mark, forest_figure
from flsuite.report.charts.rounds import curve_figure
from flsuite.report.outputs.panels import epsilon_panels, round_panels
from flsuite.report.statistics.arms import Arm, rows_called
from flsuite.report.statistics.comparisons import Comparison
from flsuite.report.statistics.gains import Decision
from flsuite.report.wording import epsilon_text, formatting
from flsuite.report.wording.updates import Change

BY_EPSILON, CONFUSION = "Score against epsilon", "Confusion matrix"
_LEAST_SPAN = 0.01  # a point: in less, differences of no account would look large


def by_round(arms: list[Arm], score: str) -> list[Figure]:
    return _alike(curve_figure, round_panels(arms, score), score)


def by_epsilon(arms: list[Arm], score: str) -> list[Figure]:
    return _alike(epsilon_figure, epsilon_panels(arms), score)


def _alike(
    draw: Callable[[list[Arm], str], Figure], panels: list[list[Arm]], score: str
) -> list[Figure]:
    figures = [draw(panel, score) for panel in panels]
    share_axes(figures)
    return figures


def gains(found: Sequence[Decision], sites: Iterable[str]) -> Figure:
    """What each of these sites gains by joining each arm."""
    metric = found[0].arm.metric
    marks = [
        Mark.of(site.site, site.gain, metric.scale, decision.arm.colour, _tagged(decision.arm))
        for name in sites
        for decision in found
        for site in decision.scored
        if site.site == name and site.gain
    ]
    sides = "← better alone", "better joined →"
    return _forest(marks, f"Gain in {_unit(metric)}", sides, metric, null=0)


def update(arm: Arm, changes: Iterable[tuple[str, Change]]) -> Figure:
    marks = [Mark.of(name, change.gain, arm.metric.scale, arm.colour) for name, change in changes]
    sides = "← better before", "better after →"
    return _forest(marks, f"Gain in {_unit(arm.metric)}", sides, arm.metric, null=0)


def scores(arms: Sequence[Arm]) -> Figure:
    metric = arms[0].metric
    marks = [
        Mark.of(_tagged(arm), score, metric.scale, arm.colour)
        for arm in arms
        if (score := arm.score(metric.key))
    ]
    return _forest(marks, f"On {rows_called(arms)} rows", metric.head, metric)


def differences(pairs: Sequence[Comparison]) -> Figure:
    metric, others = pairs[0].arm.metric, {pair.other for pair in pairs}
    marks = []
    for pair in pairs:
        first, second = (_tagged(arm) if arm.sweep else arm.title for arm in (pair.arm, pair.other))
        name = f"{first} \N{MINUS SIGN} {second}" if len(others) > 1 else first
        marks.append(Mark.of(name, pair.difference, metric.scale, pair.arm.colour))
    whom = formatting.shorten(_tagged(pairs[0].other), 41)
    x_name = _unit(metric) + f" against {whom}" * (len(others) == 1)
    return _forest(marks, "Paired differences", x_name, metric, null=0)


def _forest(
    marks: list[Mark],
    title: str,
    x_name: str | tuple[str, str],
    metric: Metric,
    null: float | None = None,
) -> Figure:
    if any(mark.ends[0] < mark.ends[1] for mark in marks):
        title += ", with 95% intervals"
    least = _LEAST_SPAN * metric.scale * math.isfinite(metric.bounds[1])
    return forest_figure(marks, title, x_name, null=null, least_span=least)


def _unit(metric: Metric) -> str:
    return metric.name if metric.scale == 1 else f"points of {metric.name}"


def _tagged(arm: Arm) -> str:
    """With the epsilon that holds, and never a nominal one alone."""
    return f"{arm.stem}, {epsilon_text.tag(arm)}" if arm.privacy else arm.stem
