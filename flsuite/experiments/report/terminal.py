"""The short answer, for a terminal of 80 columns."""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.experiments.report import absences, guarantees, tables, text
from flsuite.experiments.report.arms import Arm, arms_of, by_data_set
from flsuite.experiments.report.findings import caveats, failures, findings
from flsuite.experiments.store import Results

_MOST = 3  # findings, absences and failures; the report has the rest
_COSTS = {
    "CPU": ("train_cpu_s", text.seconds),
    "RAM": ("peak_rss_mb", text.megabytes),
    "Sent": ("bytes_sent", text.size),
    "Received": ("bytes_received", text.size),
}


def closing_table(results: Results) -> RenderableType:
    """Each arm's score and cost. All text is wrapped in `Text`, so none is read as markup."""
    arms = arms_of(results)
    data_sets = by_data_set(arms)
    parts: list[RenderableType] = [_table(name, group) for name, group in data_sets.items()]
    if data_sets:
        parts.append(Text(_legend(arms), style="dim"))
    for name, group in data_sets.items():
        parts += _protection(name, group)
        if vertical := [arm for arm in group if arm.vertical]:
            parts.append(Text(f"\n{text.printable(vertical[0].data.notes[0])}"))  # the common ids
    found = [finding.score for finding in findings(arms)]
    parts += [Text(f"\n{line}") for line in _first(found, "comparisons")]
    missed = [
        text.shorten(f"{run}: {site} missed {rounds}: {why}", 400)
        for run, site, rounds, why in absences.listing(arms)
    ]
    if notes := caveats(results, arms) + _first(missed, "absences"):
        parts.append(Text("\n" + "\n".join(notes), style="yellow"))
    failed = [f"{text.printable(runs)}: {text.shorten(why, 400)}" for runs, why in failures(arms)]
    return Group(*parts, *(Text(line, style="red") for line in _first(failed, "failures")))


def _first(lines: list[str], kind: str) -> list[str]:
    return lines[:_MOST] + [f"The report lists the other {kind}."] * (len(lines) > _MOST)


def _headed(title: str, headings: Iterable[str]) -> Table:
    heading = Text(text.printable(title), style="bold")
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
    table = _headed(f"Privacy: {data}", content.head[1:])
    for row in content.rows:
        table.add_row(*(Text(text.shorten(cell, 81)) for cell in row))
    return [Text(), table, *(Text(f"{who}: {said}") for who, said in guarantees.terms(arms))]


def _table(data: str, arms: list[Arm]) -> Table:
    table = _headed(data, ("Seeds", "F1 %", *_COSTS))
    for arm in arms:
        score = Text(text.interval(arm.score()), style="bold")
        if span := arm.site_range():
            score.append("\n" + "–".join(map(text.percent, span)), style="dim not bold")
        costs = (show(arm.total(name)) for name, show in _COSTS.values())
        name = Text(text.shorten(arm.name, 41))
        for line in filter(None, (arm.point, guarantees.tag(arm) if arm.privacy else "")):
            name.append(f"\n{text.printable(line)}", style="dim")
        table.add_row(name, str(len(arm.seeds)), score, *costs)
    return table


def _legend(arms: list[Arm]) -> str:
    parts = ["F1 of the final model on the held-out rows of all sites."]
    if any(len(arm.seeds) > 1 for arm in arms):
        parts.append("± is the 95% interval over seeds.")
    if any(len(arm.seeds) == 1 for arm in arms):
        parts.append("One seed gives no interval.")
    if any(arm.site_range() for arm in arms):
        parts.append("A local arm shows the mean and the range over its sites.")
    return " ".join([*parts, "CPU: all training. Traffic: one site in one round."])
