"""The plots that the page and `--paper` have in common. Those of one kind share their axes."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

from matplotlib.figure import Figure

from flsuite.outcomes.metrics import Metric
from flsuite.report.charts.canvas import alike
from flsuite.report.charts.epsilons import epsilon_figure
from flsuite.report.charts.forest import Mark, forest_figure
from flsuite.report.charts.rounds import curve_figure
from flsuite.report.palette import MUTED
from flsuite.report.statistics.arms import Arm, Item, rows_called, score_in
from flsuite.report.statistics.comparisons import Comparison, families
from flsuite.report.statistics.estimates import Estimate
from flsuite.report.statistics.gains import Decision
from flsuite.report.statistics.units import size_of
from flsuite.report.wording import epsilon_text, excerpts, formatting

MOST_LINES = 6
MOST_SITES = 24
BY_EPSILON, CONFUSION = "Score against epsilon", "Confusion matrix"
OF_BACKDOOR = "Backdoor success by arm"
BY_SUM = {"simulated_s": "Score against simulated time", "sent_bytes": "Score against traffic"}
_LEAST_SPAN = 0.01  # a point: in less, differences of no account would look large


def panels(arms: list[Item]) -> list[list[Item]]:
    """The arms, cut evenly into groups small enough for one plot or one printed table."""
    count = math.ceil(len(arms) / MOST_LINES)
    return [arms[i * len(arms) // count : (i + 1) * len(arms) // count] for i in range(count)]


def by_round(arms: list[Arm], score: str) -> list[Figure]:
    curved = [arm for arm in arms if _has_curve(arm, score)]
    return alike([curve_figure(some, score) for some in panels(curved)])


def by_sum(arms: list[Arm], against: str) -> list[Figure]:
    """The headline of the federated arms, against a key of `BY_SUM`."""
    score = arms[0].metric.key
    joint = [arm for arm in arms if arm.mode == "federated" and _has_curve(arm, score)]
    summed = [arm for arm in joint if all(getattr(run.rounds[-1], against) for run in arm.runs)]
    return alike([curve_figure(some, score, against) for some in panels(summed)])


def _has_curve(arm: Arm, score: str) -> bool:
    """Whether it has the score before its last round too."""
    early = (entry for run in arm.runs for entry in run.rounds[:-1])
    return any(score_in(entry, score) is not None for entry in early)


def by_epsilon(arms: list[Arm], score: str) -> list[Figure]:
    """Each has a few families of private arms, and all arms without privacy."""
    plain, kin = [a for a in arms if not a.privacy], families(a for a in arms if a.privacy)
    return alike([epsilon_figure([*chain(*some), *plain], score) for some in panels(kin)])


def sweeps_epsilon(arms: list[Arm]) -> bool:
    """Whether a plot against epsilon would have a line."""
    return any(len({arm.epsilon for arm in family}) > 1 for family in families(arms))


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
    return gain_forest(marks, metric, "alone", "joined")


def gain_forest(marks: list[Mark], metric: Metric, old: str, new: str) -> Figure:
    sides = f"← better {old}", f"better {new} →"
    return forest(marks, f"Gain in {_unit(metric)}", sides, metric, null=0)


def scores(arms: Sequence[Arm], metric: Metric | None = None) -> Figure:
    metric = metric or arms[0].metric
    marks = [
        Mark.of(_tagged(arm), score, metric.scale, arm.colour)
        for arm in arms
        if (score := arm.score(metric.key))
    ]
    return forest(marks, f"On {rows_called(arms)} rows", metric.head, metric)


def by_site(arm: Arm, most: int = MOST_SITES) -> list[Figure]:
    """The headline beside the trivial model's, if any site has one."""
    metric, found = arm.metric, {site: arm.score_at(site) for site in arm.sound_scores()}
    marks = []
    for site in excerpts.extremes(list(found), lambda site: found[site].mean, most):
        marks.append(Mark.of(site, found[site], metric.scale, arm.colour, _tagged(arm)))
        marks += beside(site, arm.trivial_at(site), metric, "trivial model")
    return [forest(marks, "At each site", metric.head, metric)] if marks else []


def beside(row: str, value: float | None, metric: Metric, series: str) -> list[Mark]:
    """A grey dot to compare with."""
    return (
        [] if value is None else [Mark.of(row, Estimate(value, None), metric.scale, MUTED, series)]
    )


def differences(pairs: Sequence[Comparison]) -> Figure:
    metric, others = pairs[0].arm.metric, {pair.other for pair in pairs}
    marks = []
    for pair in pairs:
        first, second = (_tagged(arm) if arm.sweep else arm.title for arm in (pair.arm, pair.other))
        name = f"{first} \N{MINUS SIGN} {second}" if len(others) > 1 else first
        marks.append(Mark.of(name, pair.difference, metric.scale, pair.arm.colour))
    whom = formatting.shorten(_tagged(pairs[0].other), 25)
    title = "Paired differences" if len(others) > 1 else f"Against {whom}"
    return forest(marks, title, _unit(metric), metric, null=0)


def forest(
    marks: list[Mark],
    title: str,
    x_name: str | tuple[str, str],
    metric: Metric,
    null: float | None = None,
) -> Figure:
    if any(mark.ends[0] < mark.ends[1] for mark in marks):
        title += ", with 95% intervals"
    least = _LEAST_SPAN * metric.scale * size_of(metric)
    return forest_figure(marks, title, x_name, null=null, least_span=least)


def _unit(metric: Metric) -> str:
    return metric.name if metric.scale == 1 else f"points of {metric.name}"


def _tagged(arm: Arm) -> str:
    """With the epsilon that holds, and never a nominal one alone."""
    return f"{arm.stem}, {epsilon_text.tag(arm)}" if arm.privacy else arm.stem
