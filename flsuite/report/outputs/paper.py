"""What `flsuite report --paper` adds: a LaTeX table and the report's plots as PDF files."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from flsuite.report import figures
from flsuite.report.outputs.latex import table_tex
from flsuite.report.outputs.panels import epsilon_panels, has_curve, panels
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set
from flsuite.report.statistics.thresholds import with_curves
from flsuite.store.results import Results

TABLE, FIGURES = "table.tex", "figures"


def write_paper(results: Results) -> None:
    """A plot that the study has several of is numbered from the second on."""
    (results.folder / TABLE).write_text(table_tex(results), encoding="utf-8")
    folder, counts = results.folder / FIGURES, dict[str, int]()
    folder.mkdir(exist_ok=True)
    for arms in by_data_set(arms_of(results)).values():
        for name, figure in _figures(arms):
            counts[name] = counts.get(name, 0) + 1
            number = f"-{counts[name]}" if counts[name] > 1 else ""
            figures.save(figure, folder / f"{name}{number}.pdf")


def _figures(arms: list[Arm]) -> Iterator[tuple[str, Figure]]:
    headline = arms[0].metric.key
    for score in dict.fromkeys((headline, "accuracy", "loss")):
        for panel in panels([arm for arm in arms if has_curve(arm, score)]):
            yield f"{score.replace('_', '-')}-by-round", figures.curve_figure(panel, score)
    for panel in epsilon_panels(arms):
        yield f"{headline.replace('_', '-')}-by-epsilon", figures.epsilon_figure(panel, headline)
    for panel in panels(with_curves(arms)):
        yield "roc", figures.roc_figure(panel)
        yield "precision-recall", figures.precision_recall_figure(panel)
        yield "calibration", figures.calibration_figure(panel)
    first = min(arms, key=lambda arm: arm.mode != "federated")
    yield "confusion", figures.confusion_figure(first)
    if not first.pooled_only:
        yield "partition", figures.split_figure(first.data)
