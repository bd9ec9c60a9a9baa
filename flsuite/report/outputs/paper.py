"""What `flsuite report --paper` adds: a LaTeX table and the report's plots as PDF files."""

from collections.abc import Iterator
from itertools import chain

from matplotlib.figure import Figure

from flsuite.report import figures
from flsuite.report.analyses import paper as of_analyses
from flsuite.report.analyses import record_of
from flsuite.report.analyses.files import replace_files
from flsuite.report.outputs import plots, unseen
from flsuite.report.outputs.latex import table_tex
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set, further_metrics
from flsuite.report.statistics.comparisons import against_best, rivals
from flsuite.report.statistics.gains import decisions
from flsuite.report.statistics.thresholds import with_curves
from flsuite.report.statistics.unseen import unseen_of
from flsuite.store.results import Results

TABLE, FIGURES = "table.tex", "figures"
_MOST_MARKS = 60  # of a forest plot that fits a page


def write_paper(results: Results, *, sd: bool = False) -> None:
    """With `sd`, scores have their standard deviation over seeds in place of their interval.

    A plot that the study has several of is numbered from the second on.
    """
    record, folder, counts = record_of(results), results.folder / FIGURES, dict[str, int]()
    text = of_analyses.table_tex(record) if record else table_tex(results, sd=sd)
    (results.folder / TABLE).write_text(text, encoding="utf-8")
    replace_files(folder, of_analyses.figure_files(record) if record else {})
    folder.mkdir(exist_ok=True)
    arms = arms_of(results)
    left_out = (("unseen", unseen.figure(own)) for own in unseen_of(results, arms) if own.scored)
    for name, figure in chain(*map(_figures, by_data_set(arms).values()), left_out):
        counts[name] = counts.get(name, 0) + 1
        number = f"-{counts[name]}" if counts[name] > 1 else ""
        figures.save(figure, folder / f"{name}{number}.pdf")


def _figures(arms: list[Arm]) -> Iterator[tuple[str, Figure]]:
    headline = arms[0].metric.key
    if any(arm.headlines for arm in arms):
        yield "scores", plots.scores(arms)
    found = [decision for decision in decisions(arms) if decision.scored]
    if found and len(found) * len(found[0].scored) <= _MOST_MARKS:
        yield "gains", plots.gains(found, [site.site for site in found[0].scored])
    if pairs := against_best(rivals(arms)):
        yield "differences", plots.differences(pairs)
    for score in dict.fromkeys((headline, "accuracy", "loss")):
        for figure in plots.by_round(arms, score) if score in arms[0].data.outcome.metrics else ():
            yield f"{score.replace('_', '-')}-by-round", figure
    for against, name in (("simulated_s", "time"), ("sent_bytes", "traffic")):
        for figure in plots.by_sum(arms, against):
            yield f"{headline.replace('_', '-')}-by-{name}", figure
    for metric in further_metrics(arms):
        name = metric.key.replace("_", "-").replace(".", "-")
        yield name, plots.scores(arms, metric)
        yield from ((f"{name}-by-round", own) for own in plots.by_round(arms, metric.key))
    for figure in plots.by_epsilon(arms, headline):
        yield f"{headline.replace('_', '-')}-by-epsilon", figure
    for panel in plots.panels(with_curves(arms)):
        yield "roc", figures.roc_figure(panel)
        yield "precision-recall", figures.precision_recall_figure(panel)
        yield "calibration", figures.calibration_figure(panel)
    first = min(arms, key=lambda arm: arm.mode != "federated")
    if not first.data.classes:
        yield from (("sites", figure) for figure in plots.by_site(first))
        return
    yield "confusion", figures.confusion_figure(first)
    if not first.pooled_only:
        yield "partition", figures.split_figure(first.data)
