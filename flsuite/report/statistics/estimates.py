"""Means over seeds, and how far to trust them."""

import math
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy.special import stdtrit

ENOUGH_SEEDS = 10  # more would narrow an interval over resplits only a little


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the 95% Student-t interval; one seed gives none
    # Shown in its place: the interval of one noisy score, or one that is cut to what is possible.
    bounds: tuple[float, float] | None = None

    @classmethod
    def of(
        cls,
        values: Collection[float],
        overlap: float = 0,
        least_deviation: float = 0,
        possible: tuple[float, float] = (0, 1),
    ) -> "Estimate":
        """`overlap` is n_test / n_train where each value comes from a new split of the same rows.

        Such values are correlated, so the variance of their mean is s² (1/n + n_test/n_train):
        Nadeau and Bengio, "Inference for the Generalization Error", 2003.
        """
        mean, n = statistics.fmean(values), len(values)
        if n == 1:
            return cls(mean, None)
        deviation = max(statistics.stdev(values), least_deviation)
        margin = float(stdtrit(n - 1, 0.975)) * deviation * math.sqrt(1 / n + overlap)
        whole = mean - margin, mean + margin
        cut = max(whole[0], possible[0]), min(whole[1], possible[1])
        return cls(mean, margin, None if cut == whole else cut)

    @classmethod
    def of_changes(
        cls, values: Collection[float], overlap: float, least_deviation: float = 0
    ) -> "Estimate":
        """Of differences between two fractions."""
        return cls.of(values, overlap, least_deviation, possible=(-1, 1))

    @property
    def ends(self) -> tuple[float, float]:
        margin = self.margin or 0
        return self.bounds or (self.mean - margin, self.mean + margin)


def measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that were measured, if any was."""
    known = measured(values)
    return statistics.fmean(known) if known else None
