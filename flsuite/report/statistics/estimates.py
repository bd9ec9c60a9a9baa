"""Means over seeds, and how far to trust them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import TypeAlias

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes.verdicts import Estimate as Estimate
from flsuite.store.records import RunRecord

# A figure without each block of the held-out rows, by block. It is empty where none was kept.
Jackknife: TypeAlias = Mapping[int, float]


@dataclass(frozen=True)
class Design:
    """How the seeds of a study hold rows out."""

    overlap: float = 0  # n_test / n_train if each seed splits the same rows anew, and else 0
    folds: int = 1  # so many seeds in a row are one cross-validation

    def spread(
        self, by_seed: Mapping[int, float], blocks: Jackknife | None = None
    ) -> tuple[float, float, int]:
        """The mean, its standard error, and the degrees of freedom of that.

        Where the seeds share one split, they show the luck of training, and the `blocks` that of
        the rows. The variances add up, with Satterthwaite's degrees of freedom.
        """
        centre, of_seeds, freedom = self._over_seeds(by_seed)
        if not blocks or len(blocks) < 2:
            return centre, of_seeds, freedom
        of_rows, rows_freedom = _of_blocks(np.array([*blocks.values()]))
        if not (error := math.hypot(of_seeds, of_rows)):
            return centre, 0, len(blocks) - 1
        shares = (of_seeds / error) ** 4 / max(freedom, 1) + (of_rows / error) ** 4 / rows_freedom
        return centre, error, round(1 / shares)

    def _over_seeds(self, by_seed: Mapping[int, float]) -> tuple[float, float, int]:
        """The folds of one repeat score different rows, so their spread shows the luck of the rows.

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

    def estimate(
        self,
        by_seed: Mapping[int, float],
        possible: tuple[float, float],
        blocks: Jackknife | None = None,
    ) -> Estimate:
        return Estimate.around(*self.spread(by_seed, blocks), possible)

    def reach(self, seeds: int) -> float:
        """The different rows that so many seeds hold out, as a multiple of one seed's."""
        return min(seeds, 1 + 1 / self.overlap) if self.overlap else 1


def _of_blocks(values: Array) -> tuple[float, float]:
    """The jackknife's standard error, and its degrees of freedom.

    Where a few rows make most of a variance, it is known less well. Its own variance, by the
    excess kurtosis, is then that of a normal sample with fewer degrees.
    """
    count, deviation = len(values), float(values.std())
    excess = np.mean(((values - values.mean()) / deviation) ** 4) - 3 if deviation else 0
    return math.sqrt(count - 1) * deviation, 2 / (2 / (count - 1) + max(float(excess), 0) / count)


def deviation(by_seed: Mapping[int, float]) -> Estimate | None:
    """The mean, with the sample's standard deviation as its margin."""
    values = list(by_seed.values())
    return Estimate(fmean(values), stdev(values) if values[1:] else None) if values else None


def jackknife(runs: Iterable[RunRecord], site: str, metric: str) -> Jackknife:
    """The mean over the runs, for each block without which they all have the score."""
    each = [run.jackknife.get(site, {}).get(metric, []) for run in runs]
    by_block = enumerate(zip(*each, strict=False))
    return {block: fmean(values) for block, values in by_block if None not in values}


def less(ours: Jackknife, theirs: Jackknife) -> Jackknife:
    return {block: ours[block] - theirs[block] for block in ours if block in theirs}


def measured(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that were measured, if any was."""
    known = measured(values)
    return fmean(known) if known else None
