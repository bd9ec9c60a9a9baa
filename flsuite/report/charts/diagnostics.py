"""ROC, precision-recall and calibration plots of the final models."""

import itertools
from collections.abc import Callable, Sequence

from flsuite.report.charts.axis import Axis
from flsuite.report.charts.canvas import (
    DOTTED,
    LINE_COLOURS,
    MUTED,
    Chart,
    Legend,
    Line,
    Point,
    titled,
)
from flsuite.report.statistics import thresholds
from flsuite.report.statistics.arms import Arm

_WIDTH = 3.2  # so that the three stand side by side
_DIAGONAL = [(0.0, 0.0), (1.0, 1.0)]


def roc_chart(arms: Sequence[Arm]) -> Chart:
    def points(arm: Arm) -> list[Point]:
        true, false = thresholds.operating_points(arm)
        return list(zip(false / false[-1], true / true[-1], strict=True))

    names = "ROC curve: sensitivity", "1 \N{MINUS SIGN} specificity", "trivial model"
    return _chart(arms, points, _DIAGONAL, *names)


def precision_recall_chart(arms: Sequence[Arm]) -> Chart:
    def points(arm: Arm) -> list[Point]:
        true, false = (counts[1:] for counts in thresholds.operating_points(arm))
        return list(zip(true / true[-1], true / (true + false), strict=True))

    prevalence = points(arms[0])[-1][1]
    names = "Precision against recall", "Recall (sensitivity)", "trivial model"
    return _chart(arms, points, [(0, prevalence), (1, prevalence)], *names)


def calibration_chart(arms: Sequence[Arm]) -> Chart:
    names = "Calibration: observed share", "Predicted probability", "perfect calibration"
    return _chart(arms, thresholds.calibration, _DIAGONAL, *names, marker="o")


def _chart(
    arms: Sequence[Arm],
    points: Callable[[Arm], list[Point]],
    reference: list[Point],
    title: str,
    x_name: str,
    reference_name: str,
    marker: str = "",
) -> Chart:
    lines = [
        Line(points(arm), colour, 1.6, marker=marker, marker_size=4)
        for arm, colour in zip(arms, itertools.cycle(LINE_COLOURS))
    ]
    lines.append(Line(reference, MUTED, 1.2, DOTTED))
    legend = Legend.of(lines, [*(arm.title for arm in arms), reference_name], _WIDTH)
    unit = Axis.linear(-0.01, 1.01, 6, grid=True)
    return titled(
        title,
        lines[::-1],
        legend,
        x=unit,
        y=unit,
        x_name=x_name,
        height=2.5,
        left=0.45,
        across=_WIDTH,
    )
