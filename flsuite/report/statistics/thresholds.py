"""What an arm's final models do at other thresholds. The counts of all its seeds are added up."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from flclassificationdata.rows import Array
from flsuite.report.statistics.arms import Arm, grouped
from flsuite.store.records import Curves

_STEPS = 200  # of sensitivity, along a curve
_BINS = 10  # of a calibration plot


def curves_of(arm: Arm) -> list[Curves]:
    """Of the runs that held out both positives and negatives. The first release recorded none."""
    return [run.curves for run in arm.runs if run.curves and all(run.curves.roc[-1])]


def with_curves(arms: Sequence[Arm]) -> list[Arm]:
    """A local arm is left out: its curves are on other sites' rows too."""
    return [arm for arm in arms if arm.mode != "local" and curves_of(arm)]


def operating_points(arm: Arm) -> tuple[Array, Array]:
    """The true and the false positives, (steps,), as each run reaches the same sensitivities."""
    shares, total = np.linspace(0, 1, _STEPS + 1), np.zeros((2, _STEPS + 2))
    for curves in curves_of(arm):
        false, true = np.array(curves.roc[::-1], float).T
        # Backwards, so that of the points with one sensitivity the first is taken.
        fewest = np.interp(-shares * true[0], -true, false)
        total += [np.r_[shares, 1] * true[0], np.r_[fewest, false[0]]]
    return total[0], total[1]


def calibration(arm: Arm) -> list[tuple[float, float]]:
    """For each tenth of the probability scale: the mean probability, and the share of positives."""
    levels = (level for curves in curves_of(arm) for level in curves.levels)
    bins = grouped(levels, lambda level: math.floor(round(_BINS * level.threshold, 6)))
    points = []
    for _, some in sorted(bins.items()):
        sizes = [level.negatives + level.positives for level in some]
        if rows := sum(sizes):
            mass = np.dot(sizes, [level.mean_probability or 0 for level in some])
            points.append((mass / rows, sum(level.positives for level in some) / rows))
    return points


def cuts(arm: Arm) -> dict[tuple[int, ...], float]:
    """The true and false positives and the false and true negatives, with their lowest threshold.

    Noisy counts lie around each run's own threshold, so the seeds' thresholds are averaged.
    """
    levels = list(zip(*(curves.levels for curves in curves_of(arm)), strict=False))
    means = [round(fmean(level.threshold for level in some), 4) for some in levels]
    counts = np.array([np.sum([(v.positives, v.negatives) for v in some], 0) for some in levels])
    above = counts[::-1].cumsum(axis=0)[::-1]
    found: dict[tuple[int, ...], float] = {}
    for threshold, flagged in zip(means[1:], above[1:], strict=True):
        found.setdefault((*flagged.tolist(), *(above[0] - flagged).tolist()), threshold)
    return found
