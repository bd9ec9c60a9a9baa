"""The one table and the one plot that follow the sentence of advice, for each kind of study."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from flsuite.outcomes.metrics import BACKDOOR
from flsuite.report.charts.classes import confusion_figure
from flsuite.report.charts.forest import Mark, forest_figure
from flsuite.report.outputs import plots, tables
from flsuite.report.outputs.blocks import Columns, Plots, Table
from flsuite.report.statistics.arms import Arm, Item, by_data_set, further_metrics, rows_called
from flsuite.report.statistics.comparisons import families, on_same_splits
from flsuite.report.statistics.estimates import mean
from flsuite.report.statistics.gains import Decision, decisions
from flsuite.report.statistics.races import Race
from flsuite.report.wording import (
    advice,
    backdoors,
    epsilon_text,
    excerpts,
    formatting,
    joining,
    races,
)
from flsuite.report.wording.findings import failures
from flsuite.report.wording.outcome_text import OF_RANKS
from flsuite.report.wording.updates import Update, updates

_MOST_ROWS, _MOST_FAILURES = 10, 3  # of the table
_MOST_ARMS, _MOST_MARKS, _MOST_CLASSES = 4, 24, 4  # of the plot
# The screen has under 250 words. These are for the advice and the rows, whose names stand twice.
_WORDS, _WORDS_OF_FIGURES = 140, 6
_NAME = 41  # characters


@dataclass(frozen=True)
class Screen:
    title: str
    table: Table
    plot: Plots


def first_screen(arms: list[Arm], sentence: str, aside: str = "") -> Screen:
    """The `aside` stands under the table."""
    screen = _screen(arms, _WORDS - len(f"{sentence} {aside}".split()))
    return replace(screen, table=screen.table.noted(aside))


def _screen(arms: list[Arm], words: int) -> Screen:
    scored = [arm for arm in arms if arm.runs]
    if not scored:
        rows = [
            [textwrap.shorten(formatting.printable(text), 140) for text in pair]
            for pair in failures(arms)
        ]
        return Screen("What failed", Table(["Runs", "Why"], rows[:_MOST_FAILURES]), Plots([]))
    if update := next((update for update in updates(arms) if update.overall), None):
        return _updated(update, words)
    if backdoors.attacked(scored):
        return _backdoor([arm for arm in scored if BACKDOOR.key in arm.further], words)
    if (decision := advice.answer(arms)) and decision.scored:
        return _sites(decision, scored, words)
    if field := races.chief(scored):
        return _race(field, words)
    chief = advice.favourite(scored) or scored[0]
    alike = [arm for arm in scored if arm.target == chief.target]
    screen = _several(alike, words) if alike[1:] and chief.headlines else _single(chief, words)
    others = "The arms that predict something else follow below." * (len(alike) < len(scored))
    return replace(screen, table=screen.table.noted(others))


def _sites(decision: Decision, arms: list[Arm], words: int) -> Screen:
    """The verdicts for the arm that the advice is about, and a plot with the other arms too."""
    arm = decision.arm
    others = decisions([other for other in on_same_splits(arm, arms) if other is not arm])
    asides = [joining.undecided(decision) or ""]
    if any(own.arm.privacy for own in (decision, *others)):
        asides.append("A smaller ε means more privacy.")
    words -= len(" ".join(asides).split())
    sites = _fitting(decision.sites, lambda site: site.site, lambda _: 0, words)
    if len(sites) < len(decision.sites):
        sites = _fitting(
            decision.scored, lambda s: s.site, lambda s: s.gain.mean if s.gain else 0, words
        )
    note = _explained(arm, f"each site's own {arm.held_out} rows")
    table = tables.gains_table(decision, sites, brief=True)
    table = table.noted(note, _left_out(sites, decision.sites, "sites"), *asides)
    drawn = [decision, *others][: min(_MOST_ARMS, _MOST_MARKS // len(sites))]
    plot = plots.gains(drawn, [site.site for site in sites])
    return Screen(f"Alone, or joined in {_quoted(arm)}", table, Plots([("Gain by site", plot)]))


def _several(scored: list[Arm], words: int) -> Screen:
    metric, one_set = scored[0].metric, len(by_data_set(scored)) == 1
    means = {arm: mean(metric.gain(own, 0) for own in arm.headlines.values()) for arm in scored}
    means[advice.favourite(scored) or scored[0]] = math.inf  # so that it is among those shown
    arms = _fitting(scored, lambda arm: arm.title, means.get, words)
    further = further_metrics(arms)[:1]
    floors = [
        [title, metric.number(arm.trivial(metric.key)), *("" for _ in further)]
        for title, arm in tables.trivial_rows(arms)
    ]
    columns: Columns = {
        "Arm": tables.arm_cell,
        **{own.head: partial(tables.score_cell, metric=own) for own in (metric, *further)},
    }
    note = _explained(arms[0], f"all sites' {rows_called(arms)} rows")
    crowded = families(arm for arm in scored if arm.privacy)[plots.MOST_LINES :]
    if one_set and plots.sweeps_epsilon(scored) and not (crowded or any(a.point for a in scored)):
        plot = plots.BY_EPSILON, plots.by_epsilon(scored, metric.key)[0]
    else:
        plot = "Score by arm", plots.scores(arms)
    table = Table.of(arms, columns, floors if one_set else ())
    table = table.noted(note, _spread(arms), _left_out(arms, scored, "arms"))
    return Screen("How good each model is", table, Plots([plot]))


def _backdoor(scored: list[Arm], words: int) -> Screen:
    success = {arm: mean(arm.scores(BACKDOOR.key).values()) for arm in scored}
    words -= len(backdoors.meaning(scored).split())
    arms = _fitting(scored, lambda arm: arm.title, success.get, words)
    table = tables.backdoor_table(arms).noted(_spread(arms), _left_out(arms, scored, "arms"))
    plot = Plots([(plots.OF_BACKDOOR, plots.scores(arms, BACKDOOR))])
    return Screen("What each arm leaves of the backdoor", table, plot)


def _race(field: list[Race], words: int) -> Screen:
    own, *others = field
    others = _fitting(others, lambda race: race.arm.title, lambda race: race.seconds, words)
    table = tables.race_table([own, *others], brief=True)
    table = table.noted(_spread([own.arm]), _left_out([own, *others], field, "arms"))
    arms = [race.arm for race in field[: plots.MOST_LINES]]
    drawn = [(plots.BY_SUM["simulated_s"], plot) for plot in plots.by_sum(arms, "simulated_s")]
    drawn = drawn or [("Score by arm", plots.scores(arms))]
    return Screen(f"Time to the score of {_quoted(own.arm)}", table, Plots(drawn))


def _single(arm: Arm, words: int) -> Screen:
    table = Table.of(
        [
            own
            for own in (*tables.metrics_shown(arm)[:4], *arm.further.values())
            if arm.score(own.key)
        ],
        {
            "Score": lambda metric: metric.head,
            "This model": lambda metric: tables.score_cell(arm, metric),
            "Trivial model": lambda metric: metric.number(arm.trivial(metric.key)),
        },
    ).noted(_explained(arm, f"{arm.held_out} rows"), _spread([arm]), tables.terms_explained(arm))
    tag = f", at {epsilon_text.tag(arm)}" if arm.privacy else ""
    return Screen(f"How good {_quoted(arm)} is{tag}", table, Plots(_errors(arm, words)))


def _errors(arm: Arm, words: int) -> list[tuple[str, Figure]]:
    if len(arm.data.classes) > _MOST_CLASSES:
        return [("Recall by class", _recalls(arm, words))]
    if arm.data.classes:
        return [(plots.CONFUSION, confusion_figure(arm))]
    most = len(_fitting(list(arm.sound_scores()), str, lambda _: 0, words))
    if drawn := plots.by_site(arm, most):
        return [("Score at each site", drawn[0])]
    return [("Score by arm", plots.scores([arm]))] if arm.headlines else []


def _recalls(arm: Arm, words: int) -> Figure:
    counts = np.sum([run.scores.confusion for run in arm.runs if run.scores], axis=0)
    found = zip(arm.data.classes, counts.diagonal(), counts.sum(axis=1), strict=True)
    shares = [(name, 100 * right / rows) for name, right, rows in found if rows]
    shown = _fitting(shares, lambda pair: pair[0], lambda pair: pair[1], words)
    title = "The weakest and strongest classes" if len(shown) < len(shares) else "Each class"
    marks = [Mark(name, share, (share, share), arm.colour) for name, share in shown]
    return forest_figure(marks, title, "% of its rows that the model finds", least_span=1)


def _updated(update: Update, words: int) -> Screen:
    arm = update.arm
    every = list(update.by_site.items()) if len(update.by_site) > 1 else []
    sites = _fitting(every, lambda pair: pair[0], lambda pair: pair[1].gain.mean, words)
    assert update.overall
    changes = [("All sites", update.overall), *sites]
    note = _explained(arm, f"the same {arm.held_out} rows")
    table = tables.update_table(arm, changes).noted(note, _left_out(sites, every, "sites"))
    marks = [Mark.of(name, change.gain, arm.metric.scale, arm.colour) for name, change in changes]
    plot = plots.gain_forest(marks, arm.metric, "before", "after")
    return Screen(f"Before and after {_quoted(arm)}", table, Plots([("Gain by site", plot)]))


def _fitting(
    items: Sequence[Item],
    name: Callable[[Item], str],
    value: Callable[[Item], float | None],
    words: int,
) -> list[Item]:
    """As many as there are words for: those of the lowest and the highest values."""
    each = mean(len(formatting.shorten(name(item), 51).split()) for item in items) or 1
    most = min(_MOST_ROWS, max(2, int(words / (_WORDS_OF_FIGURES + 2 * each))))
    return excerpts.extremes(items, value, most)


def _left_out(shown: Sequence[object], whole: Sequence[object], kind: str) -> str:
    return f"Shown: the lowest and highest of {len(whole):,} {kind}." * (len(shown) < len(whole))


def _explained(arm: Arm, rows: str) -> str:
    metric = arm.metric
    way = "higher is better" if metric.sign > 0 else "lower is better"
    way = "0.5 is guessing, 1 is perfect" if metric.key in OF_RANKS else way
    return f"{metric.head} on {rows}: {way}."


def _spread(arms: list[Arm]) -> str:
    ranged = any(arm.has_interval for arm in arms)
    noisy = any(arm.noisy for arm in arms)
    return ("Ranges are 95% intervals." * ranged + " Private scores are noisy." * noisy).strip()


def _quoted(arm: Arm) -> str:
    return formatting.quoted(arm.title, _NAME)
