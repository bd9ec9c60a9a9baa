"""The tables and sentences that the terminal, the page and the paper share."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from flclassificationdata.names import suggestion
from flsuite.outcomes.metrics import in_any_unit
from flsuite.report.apps.study import Arm, Difference, Study
from flsuite.report.outputs.blocks import Cell, Columns, Table
from flsuite.report.statistics.estimates import deviation
from flsuite.report.wording import formatting
from flsuite.report.wording.formatting import UNMEASURED, counted, listed, printable
from flsuite.resolve.app import CONFIG, SEED

_COSTS = {
    "Training CPU": ("train_cpu_s", formatting.seconds),
    "Evaluation CPU": ("eval_cpu_s", formatting.seconds),
    "Server CPU": ("aggregate_cpu_s", formatting.seconds),
    "Wall time": ("wall_s", formatting.seconds),
    "Peak memory": ("peak_rss_mb", formatting.megabytes),
    "Sent": ("bytes_sent", formatting.size),
    "Received": ("bytes_received", formatting.size),
}


def scores(study: Study, columns: Iterable[str], *, sd: bool = False) -> Table:
    """The final values, and in the first metric the difference from the first arm."""
    arms, names = [arm for arm in study.arms if arm.complete], list(columns)

    def score(column: str, arm: Arm) -> str:
        found = arm.score(key := study.metrics[column])
        if arm.finals(key) and not found:
            return "not finite"
        found = deviation(arm.finals(key)) if sd else found
        return formatting.interval(found, partial(_number, found.mean if found else 0))

    def gap(arm: Arm) -> str:
        own = None if arm is arms[0] else study.difference(arm, arms[0], names[0])
        return change(study, own) if own else UNMEASURED

    cells: Columns = {"Arm": _name, "Seeds": lambda arm: str(len(arm.complete))}
    for column in names:
        cells[Cell(printable(column))] = partial(score, column)
        cells.setdefault("Against first", gap)
    table = Table.of(arms, cells)
    if not names or all(len(arm.complete) < 2 for arm in arms):
        return table.noted("One seed gives no interval." * bool(names))
    spread = "standard deviation" if sd else "95% interval"
    paired = "The difference is paired by seed, with its 95% interval."
    return table.noted(f"± is the {spread} over seeds.", paired * ("Against first" in table.head))


def change(study: Study, own: Difference) -> str:
    size = max(map(abs, own.other.finals(study.metrics[own.metric]).values()))
    shown = formatting.interval(own.estimate, partial(_number, size))
    return shown.replace("-", "\N{MINUS SIGN}", 1) if shown[0] == "-" else f"+{shown}"


def costs(study: Study) -> Table:
    cells: Columns = {"Arm": _name} | {head: partial(_cost, head) for head in _COSTS}
    return Table.of((arm for arm in study.arms if arm.complete), cells)


def warnings(study: Study) -> Iterator[str]:
    complete = [run for arm in study.arms for run in arm.complete]
    if study.results.pending:
        yield f"{counted(study.results.pending, 'run')} of the study are yet to be done."
    if complete and not study.metrics:
        yield (
            "The app reported no metric. Give its strategy an evaluation, or put a MetricRecord "
            "into the nodes' replies."
        )
    elif complete and study.asked and study.asked not in study.metrics:
        yield printable(
            f"The app reports no metric {study.asked!r}, only {listed(study.metrics, 12)}."
            + suggestion(study.asked, study.metrics)
        )
    if lists := {printable(name): None for run in complete for name in run.measured.left_out}:
        yield f"Left out, for being no single number: {listed(lists)}."
    if diverged := [arm.title for arm in study.arms if _has_diverged(arm)]:
        yield printable(f"A final metric is not finite in {listed(diverged)}, and has no mean.")
    if alike := [arm.title for arm in study.arms if _ignores_seeds(arm)]:
        yield printable(
            f"All seeds give the same metrics in {listed(alike, 3)}, so the intervals say nothing. "
            f'If the app has a seed among its settings, set {CONFIG}KEY = "{SEED}".'
        )


def failures(study: Study) -> Iterator[tuple[str, str]]:
    """What went wrong, and where. Of those that end in the same line, the first speaks for all."""
    found = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    for arm, run in ((own, run) for own in study.arms for run in own.runs):
        failed = run.record.status == "failed"
        for text in [str(run.record.error)] if failed else map(str, run.measured.failures):
            kind = "Failed" if failed else "Went on without some replies"
            found[kind, text.rpartition("\n")[2]].append((f"{arm.title} (seed {run.seed})", text))
    for (kind, _), alike in found.items():
        lines = formatting.uncoloured(alike[0][1]).splitlines()
        indented = (" " * (len(line) - len(line.lstrip())) + printable(line) for line in lines)
        yield printable(f"{kind}: {listed((run for run, _ in alike), 3)}"), "\n".join(indented)


def _name(arm: Arm) -> Cell:
    return Cell(printable(arm.title), colour=arm.colour)


def _number(size: float, value: float) -> str:
    """With the decimals that a value of that size gets, so that a margin matches its mean."""
    shown = in_any_unit(size)
    return (
        f"{value:z.4g}"
        if "e" in shown
        else f"{value:z.{len(shown.partition('.')[2]) if size else 4}f}"
    )


def _cost(head: str, arm: Arm) -> str:
    name, show = _COSTS[head]
    return show(arm.meter(name))


def _has_diverged(arm: Arm) -> bool:
    return not all(math.isfinite(v) for run in arm.complete for v in run.measured.final.values())


def _ignores_seeds(arm: Arm) -> bool:
    runs = [repr([own.metrics for own in run.measured.rounds]) for run in arm.complete]
    return len(runs) > 1 and len(set(runs)) == 1 and bool(arm.complete[0].measured.final)
