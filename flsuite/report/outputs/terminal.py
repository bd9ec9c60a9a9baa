"""The short answer, for a terminal of 80 columns."""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.outcomes.metrics import Metric
from flsuite.outcomes.quality import TOO_FEW
from flsuite.report.outputs import tables
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, rows_called
from flsuite.report.statistics.estimates import mean
from flsuite.report.statistics.gains import Decision, decisions
from flsuite.report.wording import absences, advice, epsilon_text, faults, formatting
from flsuite.report.wording.findings import caveats, failures, findings
from flsuite.report.wording.updates import outcomes, updates
from flsuite.store.results import Results

_MOST = 3  # findings, absences and failures; the report has the rest
_MOST_TABLES, _MOST_DECISIONS, _MOST_SITES = 3, 8, 8
_VERDICTS = {"gains": "bold green", "loses": "bold red", "cannot tell": "", TOO_FEW: "dim"}
_RATES = {"Sens. %": "sensitivity", "Spec. %": "specificity"}
_COSTS = {
    "CPU": ("train_cpu_s", formatting.seconds),
    "RAM": ("peak_rss_mb", formatting.megabytes),
    "Sent": ("bytes_sent", formatting.size),
    "Received": ("bytes_received", formatting.size),
}


def closing_table(results: Results) -> RenderableType:
    """Who gains, then scores and costs. All text is a `Text`, so that none is read as markup."""
    arms = arms_of(results)
    data_sets = by_data_set(arms)
    parts: list[RenderableType] = [
        Text(f"{line}\n", "bold") for line in _first(outcomes(results), "updates")
    ]
    parts += _decisions(decisions(arms))
    parts += [_table(name, group) for name, group in data_sets.items()]
    if data_sets:
        parts.append(Text(_legend([arm for arm in arms if arm.runs]), style="dim"))
    asides = advice.thresholds(arms), advice.no_verdicts(arms)
    parts += [Text(f"\n{note}") for note in asides if note]
    for name, group in data_sets.items():
        parts += _protection(name, group)
        if vertical := [arm for arm in group if arm.vertical]:
            parts.append(
                Text(f"\n{formatting.printable(vertical[0].data.notes[0])}")
            )  # the common ids
    updated = updates(arms)
    said = _first([update.sentence for update in updated], "updates")
    said += dict.fromkeys(note for update in updated for note in update.notes)
    parts += [Text(f"\n{line}") for line in said]
    found = [finding.score for finding in findings(arms)]
    parts += [Text(f"\n{line}") for line in _first(found, "comparisons")]
    missed = [
        formatting.shorten(f"{run}: {site} missed {rounds}: {why}", 400)
        for run, site, rounds, why in absences.listing(arms)
    ]
    alone = faults.model_warnings([arm for arm in arms if arm.mode == "local"])
    if notes := caveats(results, arms) + _first(alone, "warnings") + _first(missed, "absences"):
        parts.append(Text("\n" + "\n".join(notes), style="yellow"))
    failed = [
        f"{formatting.printable(runs)}: {formatting.shorten(why, 400)}"
        for runs, why in failures(arms)
    ]
    return Group(*parts, *(Text(line, style="red") for line in _first(failed, "failures")))


def _decisions(found: list[Decision]) -> list[RenderableType]:
    if not found:
        return []
    parts: list[RenderableType] = [Text()]
    for number, decision in enumerate(found[:_MOST_DECISIONS]):
        parts.append(Text(f"{advice.offer(decision.arm)}: {advice.outcome(decision)}", "bold"))
        if trust := advice.trust(decision.arm):
            parts.append(Text(trust))
        if number < _MOST_TABLES and decision.scored:
            parts.append(_gains(decision))
    if found[_MOST_DECISIONS:]:
        parts.append(Text("The report has the verdicts of the other arms."))
    rows = rows_called(decision.arm for decision in found)
    legend = [f"Both scores are on the site's own {rows} rows."]
    if any(site.ends and site.verdict == "cannot tell" for d in found for site in d.scored):
        legend.append("“Cannot tell”: the interval includes zero, which does not rule a gain out.")
    legend += advice.remarks(found)
    return [*parts, Text(" ".join(legend) + "\n", style="dim")]


def _gains(decision: Decision) -> Table:
    head, sites = decision.arm.metric.head, decision.scored
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), caption_justify="left")
    table.add_column("Site", overflow="fold")
    for column in (f"{head} alone", "Joined", "Gain", "95% interval"):
        table.add_column(column, justify="right", no_wrap=True)
    table.add_column("Verdict", no_wrap=True)
    if len(sites) > _MOST_SITES:
        ranked = sorted(sites, key=lambda site: site.gain.mean if site.gain else 0)
        sites = ranked[: _MOST_SITES // 2] + ranked[-_MOST_SITES // 2 :]
        table.caption = "The lowest and highest gains. sites.csv has all."
    for site in [*sites, *decision.small[:_MOST_SITES]]:
        metric = site.metric
        table.add_row(
            Text(formatting.shorten(site.site, 41)),
            *map(metric.number, (site.alone, site.joined)),
            metric.signed(site.gain.mean) if site.gain else formatting.UNMEASURED,
            advice.interval(site),
            Text(site.verdict, _VERDICTS[site.verdict]),
        )
    return table


def _first(lines: list[str], kind: str) -> list[str]:
    return [*lines[:_MOST], f"The report lists the other {kind}."] if lines[_MOST:] else lines


def _headed(title: str, headings: Iterable[str]) -> Table:
    heading = Text(formatting.printable(title), style="bold")
    table = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    table.add_column("Arm", overflow="fold", min_width=min(len(heading), 16))
    for column in headings:
        table.add_column(column, justify="right", no_wrap=True)
    return table


def _protection(data: str, arms: list[Arm]) -> list[RenderableType]:
    """A table of its own, as 80 columns have no room for these beside the costs."""
    content = tables.protection_table(arms)
    if not content.rows:
        return []
    terms = [Text(f"{who}: {said}") for who, said in epsilon_text.terms(arms)]
    if content.head[1:] == ["ε"]:  # which stands beside the arm's name already
        return [Text(), *terms]
    table = _headed(f"Privacy: {data}", content.head[1:])
    for row in content.rows:
        table.add_row(*(Text(formatting.shorten(cell, 81)) for cell in row))
    return [Text(), table, *terms]


def _table(data: str, arms: list[Arm]) -> Table:
    """Sensitivity and specificity take the room of two costs."""
    metric, rates = arms[0].metric, _RATES if arms[0].shows_rates else {}
    costs = {head: _COSTS[head] for head in (("CPU", "Sent") if rates else _COSTS)}
    table = _headed(f"{data}: on all sites' rows", ("Seeds", metric.head, *rates, *costs))
    for arm in arms:
        score = _score(arm, metric)
        name = Text(formatting.shorten(arm.name, 41))
        tags = epsilon_text.tag(arm) if arm.privacy else "", "validation" if arm.validation else ""
        for line in filter(None, (arm.point, *tags)):
            name.append(f"\n{formatting.printable(line)}", style="dim")
        table.add_row(
            name,
            str(len(arm.seeds)),
            score,
            *(formatting.rate(mean(arm.scores(rate).values())) for rate in rates.values()),
            *(show(arm.total(total)) for total, show in costs.values()),
        )
    for title, arm in tables.trivial_rows(arms):
        floors = (formatting.rate(arm.trivial(rate)) for rate in rates.values())
        table.add_row(title, "", metric.number(arm.trivial(metric.key)), *floors, style="dim")
    return table


def _score(arm: Arm, metric: Metric) -> Text:
    """A range goes on a line of its own, to keep the column narrow."""
    score, span = arm.score(metric.key), arm.site_range()
    text = Text(formatting.interval(score, metric.number).replace(" (", "\n("), style="bold")
    return text.append(f"\n{metric.span(span)}", style="dim not bold") if span else text


def _legend(arms: list[Arm]) -> str:
    parts = [
        f"Final models on {rows_called(arms)} rows; the trivial one names the commonest class."
    ]
    if positives := dict.fromkeys(f"“{arm.positive}”" for arm in arms if arm.shows_rates):
        parts.append(f"Sensitivity is for {formatting.printable(formatting.listed(positives))}.")
    if any(len(arm.seeds) > 1 for arm in arms):
        parts.append(tables.intervals_said(arms))
    if any(arm.bounds for arm in arms):
        parts.append("In brackets is the 95% interval of a noisy score.")
    if any(len(arm.seeds) == 1 and not arm.bounds for arm in arms):
        parts.append("One seed gives no interval.")
    if any(arm.site_range() for arm in arms):
        parts.append("A local arm shows the mean and the range over its sites.")
    return " ".join([*parts, "CPU: all training. Traffic: one site in one round."])
