"""`report.html` of a study of an app."""

from collections.abc import Iterator
from pathlib import PurePath

from flsuite.report.apps import plots, tables
from flsuite.report.apps.study import Study
from flsuite.report.charts import canvas
from flsuite.report.outputs.blocks import Block, Heading, Plots, Table, Text
from flsuite.report.outputs.page import filled, rendered
from flsuite.report.wording import formatting
from flsuite.report.wording.formatting import counted, listed, printable

_MOST_COLUMNS, _MOST_PAIRS = 5, 45


def page_html(study: Study) -> str:
    with canvas.for_page():
        found = ((name, title, filled(own)) for name, title, own in _sections(study))
        return rendered(
            title=study.results.title,
            about=_about(study),
            advice=None,
            screen=None,
            sections=[section for section in found if section[-1]],
            opened=["failures", "warnings", "metrics", "rounds"],
        )


def _about(study: Study) -> list[str]:
    settings = [run.record.settings for run in study.runs]
    apps = listed({printable(PurePath(own["app"]).name): None for own in settings}, 3)
    nodes = sorted({own["data"]["clients"] for own in settings})
    parts = [f"Flower app {apps}", listed([*map(str, nodes[:-1]), counted(nodes[-1], "node")])]
    return [*parts, max(run.record.started for run in study.runs)[:10]]


def _sections(study: Study) -> Iterator[tuple[str, str, list[Block]]]:
    """The id, the title and the blocks of each."""
    failed = ((Heading(where), Text(why, "log")) for where, why in tables.failures(study))
    yield "failures", "Errors in the app", [block for pair in failed for block in pair]
    warnings: list[Block] = [Text(line, "warning") for line in tables.warnings(study)]
    yield "warnings", f"Warnings ({len(warnings)})", warnings
    columns = list(study.metrics)
    parts = (columns[k : k + _MOST_COLUMNS] for k in range(0, len(columns), _MOST_COLUMNS))
    yield "metrics", "Final metrics", [tables.scores(study, part) for part in parts]
    yield "rounds", "By round", list(_by_round(study))
    yield "differences", "Differences", [_differences(study)] if columns else []
    costs = tables.costs(study).noted("Sent and received are by one node in one round.")
    yield "costs", "Costs", [costs]
    yield "methods", "Methods", list(_methods(study))


def _by_round(study: Study) -> Iterator[Block]:
    if drawn := list(plots.figures(study)):
        yield Plots(drawn)
        yield Text("A line is the mean over seeds, and its band holds the middle half of them.")
    if len(study.metrics) > plots.MOST_METRICS or len(study.arms) > plots.MOST_ARMS:
        yield Text(
            f"The first {plots.MOST_METRICS} metrics and {plots.MOST_ARMS} arms are drawn. "
            "`rounds.csv` has all."
        )


def _differences(study: Study) -> Table:
    headline = next(iter(study.metrics))
    pairs = [own for own in study.differences() if own.metric == headline]
    rows = [
        [printable(own.arm.title), printable(own.other.title), tables.change(study, own)]
        for own in pairs[:_MOST_PAIRS]
    ]
    return Table(["Arm", "Against", printable(headline)], rows).noted(
        "Differences are paired by seed, and ± is their 95% interval.",
        "`comparisons.csv` has every pair in every metric.",
    )


def _methods(study: Study) -> Iterator[Block]:
    done = sum(len(arm.complete) for arm in study.arms)
    yield Text(
        f"{done:,} of {counted(len(study.runs) + study.results.pending, 'run')} are complete. The "
        "metrics are the app's own, and a final one is the last that it reported. An interval "
        "covers what the seeds change, which need not include the app's split of its data. Beside "
        "this file, `summary.csv` has a row for each run, and `rounds.csv` for each round."
    )
    if any(run.measured.averaged and run.measured.final for run in study.runs):
        yield Text(
            "Where no strategy of Flower's aggregates them, the metrics are the means over the "
            "nodes' replies, weighted by num-examples."
        )
    if study.results.superseded:
        older = counted(study.results.superseded, "stored run")
        yield Text(f"Left out: {older} of other settings or files (superseded).")
    shared, *others = (run.record.settings["app_config"] for run in study.runs)
    same = [key for key in shared if all(own.get(key) == shared[key] for own in others)]
    pairs = (f"{key} = {formatting.setting(shared[key])}" for key in same)
    yield Text(printable("; ".join(pairs)), lead="Settings of all runs:")
    for section in ("hardware", "versions"):
        facts = (getattr(run.record, section).items() for run in study.runs)
        said = {f"{key} {value}": None for own in facts for key, value in own}
        yield Text("; ".join(said), lead=f"{section.capitalize()}:")
    yield from (Text(way, lead=f"{key}:") for key, way in study.runs[0].record.methods.items())
