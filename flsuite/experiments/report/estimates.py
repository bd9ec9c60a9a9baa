"""Means over seeds, and how far to trust them."""

import math
import statistics
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from scipy.special import stdtrit


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the 95% Student-t interval; one seed gives none

    @classmethod
    def of(cls, values: Collection[float]) -> "Estimate":
        mean, n = statistics.fmean(values), len(values)
        if n == 1:
            return cls(mean, None)
        return cls(mean, float(stdtrit(n - 1, 0.975)) * statistics.stdev(values) / math.sqrt(n))

    @property
    def ends(self) -> tuple[float, float]:
        """The interval of a fraction, cut to what a fraction can be."""
        return max(self.mean - (self.margin or 0), 0), min(self.mean + (self.margin or 0), 1)


def measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that were measured, if any was."""
    known = measured(values)
    return statistics.fmean(known) if known else None
