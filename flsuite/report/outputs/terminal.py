"""The answer in one screen of 80 columns: advice, one table, and what to do next."""

import textwrap
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.outcomes.quality import TOO_FEW
from flsuite.report.statistics.arms import Arm, arms_of, further_metrics, grouped
from flsuite.report.statistics.comparisons import against_best, ranked
from flsuite.report.statistics.gains import Decision
from flsuite.report.statistics.races import Race
from flsuite.report.statistics.unseen import Unseen, unseen_of
from flsuite.report.wording import (
    absences,
    advice,
    epsilon_text,
    excerpts,
    formatting,
    joining,
    races,
    tuning,
    unseen,
)
from flsuite.report.wording.findings import caveats, failures
from flsuite.report.wording.next_step import COMMAND, recommendations
from flsuite.report.wording.updates import outcomes, updates
from flsuite.store.results import Results

_MOST_ROWS, _MOST_LINES = 8, 3  # of a table, and of one kind of sentence; the report has the rest
_MOST_FURTHER = 2  # metrics beside the headline, in place of the costs and differences
_WIDEST_HEAD = 18  # characters, beyond which a site's name would have no room
_STYLES = {"gains": "bold green", "loses": "bold red", "too few rows": "dim"}
_COSTS = {"CPU": ("train_cpu_s", formatting.seconds), "Sent": ("bytes_sent", formatting.size)}


def closing_table(results: Results) -> RenderableType:
    """All text is a `Text`, so that none is read as markup."""
    arms = arms_of(results)
    opening = [*_first(outcomes(results))] or [advice.headline(results, arms)]
    blocks = [_said(*opening, style="bold")]
    scored, decision = [arm for arm in arms if arm.runs], advice.answer(arms)
    own_data = any(arm.settings.get(key) for arm in scored for key in ("data.path", "data.parties"))
    if decision and decision.scored:
        blocks.append([_sites(decision), *_said(joining.undecided(decision))])
    # Whoever sweeps a key or runs public data wants to see the arms side by side.
    varied = any(arm.sweep or arm.trials or arm.further for arm in scored)
    if scored and (not blocks[1:] or not own_data or varied):
        blocks += ([_arms(alike)] for alike in grouped(scored, lambda arm: arm.target).values())
    if field := races.chief(scored):
        blocks.append([_race(field)])
    if tuned := [arm for arm in scored if arm.trials]:
        blocks.append([_chosen(tuned)])
    left_out = unseen.chief(unseen_of(results, arms), arms)
    if left_out and left_out.scored and not (decision and decision.scored):
        blocks.append([_unseen(left_out)])
    changes = [update.sentence for update in updates(arms)]
    changes += [arm.data.notes[0] for arm in scored if arm.vertical][:1]  # the ids in common
    said = _said(*_first(changes), unseen.sentence(left_out))
    said += _said(advice.privacy_cost(arms), joining.no_verdicts(arms))
    blocks.append(said + _troubles(results, arms, opening[0]))
    if own_data:
        blocks.append(list(map(_unbroken, recommendations(results, arms))))
    return Group(*[part for block in blocks if block for part in (Text(), *block)])


def _troubles(results: Results, arms: list[Arm], opening: str) -> list[RenderableType]:
    """Only the advised model's faults are spelled out, and once."""
    arm = advice.favourite(arms)
    fault = advice.fault(arm) if arm else None
    warnings = caveats(results, arms, [arm] if arm and not (fault and fault in opening) else [])
    warnings += (doubt for update in updates(arms) for doubt in update.doubts)
    real = absences.listing([arm for arm in arms if not arm.settings.get("faults.dropout")])
    missed = [f"{run}: {site} missed {rounds}: {why}" for run, site, rounds, why in real]
    failed = [f"{runs}: {why}" for runs, why in failures(arms)]
    warned = _said(*_first(warnings), *_first(missed), style="yellow")
    return warned + _said(*_first(failed), style="red")


def _said(*lines: str | None, style: str = "") -> list[RenderableType]:
    return [Text(line, style) for line in lines if line]


def _first(lines: Sequence[str]) -> Iterator[str]:
    yield from (formatting.shorten(line, 400) for line in lines[:_MOST_LINES])
    if more := len(lines[_MOST_LINES:]):
        yield f"The report has {more:,} more of these."


def _unbroken(line: str) -> Text:
    """A command stays on one line, so that it can be pasted."""
    if line.startswith(COMMAND):
        return Text(line, "bold", no_wrap=True, overflow="ignore")
    return Text(line)


def _table(first: str, *figures: str | Text) -> Table:
    table = Table(box=None, pad_edge=False, header_style="underline", caption_justify="left")
    table.add_column(first, overflow="fold")
    for column in figures:
        table.add_column(column, justify="right", no_wrap=True)
    return table


def _sites(decision: Decision) -> Table:
    metric, sites = decision.arm.metric, decision.scored
    alone = textwrap.fill(f"{metric.head} alone", _WIDEST_HEAD)
    table = _table("Site", alone, "Joined", "Gain", "95% interval")
    table.add_column("Verdict", no_wrap=True)
    if len(decision.sites) <= _MOST_ROWS:
        sites = decision.sites
    else:
        table.caption = "The lowest and highest gains. sites.csv has all sites."
        sites = excerpts.extremes(sites, lambda s: s.gain.mean if s.gain else None, _MOST_ROWS)
    for site in sites:
        table.add_row(
            Text(formatting.shorten(site.site, 41)),
            *map(metric.number, (site.alone, site.joined)),
            metric.signed(site.gain.mean) if site.gain else formatting.UNMEASURED,
            joining.interval(site),
            Text(site.verdict, _STYLES.get(site.verdict, "")),
        )
    return table


def _unseen(left_out: Unseen) -> Table:
    metric = left_out.arm.metric
    table = _table("Site left out", "Rows", metric.head, "95% interval")
    sites = excerpts.extremes(
        left_out.sites, lambda s: s.score.mean if s.score else None, _MOST_ROWS
    )
    if len(sites) < len(left_out.sites):
        table.caption = "The lowest and highest. sites.csv has all."
    for own in sites:
        table.add_row(
            Text(formatting.shorten(own.site, 41)),
            formatting.count(own.rows),
            metric.number(own.score.mean) if own.score else TOO_FEW,
            formatting.span(own.score, metric),
        )
    return table


def _arms(arms: list[Arm]) -> Table:
    """On all sites' rows. The differences are paired by seed."""
    metric, gaps = arms[0].metric, {pair.arm: pair.difference for pair in against_best(arms)}
    further = further_metrics(arms)[:_MOST_FURTHER]
    costs, gaps = {} if further else _COSTS, {} if further[1:] else gaps
    heads = (Text(formatting.shorten(own.head, 21)) for own in further)
    table = _table("Arm", metric.head, *["Against best"] * bool(gaps), *heads, *costs)
    shown = set(ranked(arms)[:_MOST_ROWS] if arms[_MOST_ROWS:] else arms)
    if len(shown) < len(arms):
        table.caption = f"The best {len(shown)} of {len(arms):,}. The report has all."
    for arm in (arm for arm in arms if arm in shown):
        gap = formatting.change(gaps[arm], metric) if arm in gaps else ""
        table.add_row(
            Text(epsilon_text.titled(arm)),
            Text(formatting.interval(arm.score(metric.key), metric.number), "bold"),
            *[gap] * bool(gaps),
            *(formatting.interval(arm.score(own.key), own.number) for own in further),
            *(show(arm.total(total)) for total, show in costs.values()),
        )
    return table


def _race(field: list[Race]) -> Table:
    table = _table("Arm", "Simulated time", "Speed-up", "Sent until then")
    table.caption = Text(f"Until the final score of {formatting.quoted(field[0].arm.title)}.")
    for race in field[:_MOST_ROWS]:
        sent = formatting.size(race.until("sent_bytes"))
        table.add_row(Text(race.arm.title), races.seconds(race), races.speed_up(race), sent)
    return table


def _chosen(arms: list[Arm]) -> Table:
    table = _table("Arm")
    table.add_column("Chosen on validation rows", overflow="fold")
    if arms[_MOST_ROWS:]:
        table.caption = f"The first {_MOST_ROWS} of {len(arms):,}. The report has all."
    for arm in arms[:_MOST_ROWS]:
        table.add_row(Text(arm.title), Text("; ".join(tuning.chosen(arm))))
    return table
