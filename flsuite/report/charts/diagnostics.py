"""ROC, precision-recall and calibration plots of the final models."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.figure import Figure

from flclassificationdata.rows import Array
from flsuite.report.charts.canvas import laid_out, new_axes, styled
from flsuite.report.palette import MUTED
from flsuite.report.statistics import thresholds
from flsuite.report.statistics.arms import Arm


def roc_figure(arms: Sequence[Arm]) -> Figure:
    def points(arm: Arm) -> tuple[Array, Array]:
        true, false = thresholds.operating_points(arm)
        return false / false[-1], true / true[-1]

    names = "ROC curve: sensitivity", "1 \N{MINUS SIGN} specificity", "trivial model"
    return _figure(arms, points, (0, 1), *names)


def precision_recall_figure(arms: Sequence[Arm]) -> Figure:
    def points(arm: Arm) -> tuple[Array, Array]:
        true, false = (counts[1:] for counts in thresholds.operating_points(arm))
        return true / true[-1], true / (true + false)

    prevalence = points(thresholds.with_curves(arms)[0])[1][-1]
    names = "Precision against recall", "Recall (sensitivity)", "trivial model"
    return _figure(arms, points, (prevalence, prevalence), *names)


def calibration_figure(arms: Sequence[Arm]) -> Figure:
    def points(arm: Arm) -> tuple[Array, Array]:
        predicted, observed = np.reshape(thresholds.calibration(arm), (-1, 2)).T
        return predicted, observed

    names = "Calibration: observed share", "Predicted probability", "perfect"
    return _figure(arms, points, (0, 1), *names, marker="o")


@styled
def _figure(
    arms: Sequence[Arm],
    points: Callable[[Arm], tuple[Array, Array]],
    reference: tuple[float, float],
    title: str,
    x_name: str,
    reference_name: str,
    marker: str = "",
) -> Figure:
    axes = new_axes()
    (dotted,) = axes.plot((0, 1), reference, ":", color=MUTED, linewidth=1.2)
    legend = [
        (axes.plot(*points(arm), color=arm.colour, marker=marker, markersize=4)[0], arm.title)
        for arm in thresholds.with_curves(arms)
    ]
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.grid(visible=True)
    legend.append((dotted, reference_name))
    return laid_out(axes, title, x_name, legend, height=2.5, left=0.4, width=3.1)
