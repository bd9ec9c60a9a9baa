"""The report's plots. Each is a `Figure` of its own, made without pyplot, for notebooks too."""

from flsuite.experiments.report.figures.canvas import MOST_LINES
from flsuite.experiments.report.figures.classes import box_figure, confusion_figure, split_figure
from flsuite.experiments.report.figures.epsilons import epsilon_figure
from flsuite.experiments.report.figures.rounds import curve_figure, site_loss_figures

__all__ = [
    "MOST_LINES",
    "box_figure",
    "confusion_figure",
    "curve_figure",
    "epsilon_figure",
    "site_loss_figures",
    "split_figure",
]
