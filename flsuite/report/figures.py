"""The report's plots as matplotlib figures, for notebooks and papers. None needs pyplot."""

from flsuite.report.charts.canvas import save
from flsuite.report.charts.classes import box_figure, confusion_figure, split_figure
from flsuite.report.charts.diagnostics import (
    calibration_figure,
    precision_recall_figure,
    roc_figure,
)
from flsuite.report.charts.epsilons import epsilon_figure
from flsuite.report.charts.rounds import curve_figure, site_loss_figures
from flsuite.report.outputs.plots import MOST_LINES

__all__ = [
    "MOST_LINES",
    "box_figure",
    "calibration_figure",
    "confusion_figure",
    "curve_figure",
    "epsilon_figure",
    "precision_recall_figure",
    "roc_figure",
    "save",
    "site_loss_figures",
    "split_figure",
]
