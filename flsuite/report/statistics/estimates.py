"""Means over seeds, and how far to trust them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from flsuite.outcomes.verdicts import Estimate as Estimate


@dataclass(frozen=True)
class Design:
    """How the seeds of a study hold rows out."""

    overlap: float = 0  # n_test / n_train if each seed splits the same rows anew, and else 0
    folds: int = 1  # so many seeds in a row are one cross-validation

    def spread(self, by_seed: Mapping[int, float]) -> tuple[float, float, int]:
        """The mean, its standard error, and the degrees of freedom of that.

        The folds of one repeat score different rows, so their spread shows the luck of the rows.
        Further repeats score the same rows again: they measure that spread better, and do not
        shrink it. Random splits overlap, so the variance of their mean is s² (1/n + overlap):
        Nadeau and Bengio, "Inference for the Generalization Error", 2003.
        """
        repeats, n = defaultdict(list), len(by_seed)
        for seed, value in by_seed.items():
            repeats[seed // self.folds].append(value)
        groups, share = list(repeats.values()), len(repeats) / n
        if len(repeats) == n:
            groups, share = [list(by_seed.values())], 1 / n + self.overlap
        centred = zip(groups, map(fmean, groups), strict=True)
        squares = sum((value - centre) ** 2 for group, centre in centred for value in group)
        freedom = n - len(groups)
        return fmean(by_seed.values()), math.sqrt(share * squares / max(freedom, 1)), freedom

    def estimate(self, by_seed: Mapping[int, float], possible: tuple[float, float]) -> Estimate:
        return Estimate.around(*self.spread(by_seed), possible)

    def reach(self, seeds: int) -> float:
        """The different rows that so many seeds hold out, as a multiple of one seed's."""
        return min(seeds, 1 + 1 / self.overlap) if self.overlap else 1


def measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that were measured, if any was."""
    known = measured(values)
    return fmean(known) if known else None
