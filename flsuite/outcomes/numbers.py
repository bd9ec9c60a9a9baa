"""The outcomes of a regression: a number, and a count."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes import quality
from flsuite.outcomes.metrics import OF_NUMBERS, Metric
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.scores import Scores
from flsuite.outcomes.tally import Tally

_LEAST_VARIANCE = 1e-13  # as a share of the mean square. Below it, a variance is all rounding
_LEAST_MEAN = 1e-12  # of a count, so that its deviance stays finite


@dataclass(frozen=True)
class Number(Outcome):
    """Predictions are (rows, 1), in the unit of `y`."""

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return OF_NUMBERS

    def tally_shapes(self, bins: int) -> dict[str, tuple[int, ...]]:
        # The rows; the sums of y and of its square; of the errors' sizes and squares; and the loss.
        return {"sums": (6,)}

    def tallies(
        self, predicted: Array, y: Array, sizes: Sequence[int], bins: int, cut: float = 0
    ) -> list[Tally]:
        means, site = predicted[:, 0].astype(np.float64), np.repeat(np.arange(len(sizes)), sizes)
        errors = np.abs(means - y)
        terms = np.ones(len(y)), y, y**2, errors, errors**2, self.deviance(means, y)
        sums = np.column_stack([np.bincount(site, own, len(sizes)) for own in terms])
        return [{"sums": own} for own in sums]

    def deviance(self, means: Array, y: Array) -> Array:
        return np.asarray((means - y) ** 2)

    def counts_rows(self, tally: Tally) -> bool:
        rows, _, *others = tally["sums"].tolist()
        return bool(rows >= 1 and min(others) >= 0)

    def usual_scores(self, tallies: Sequence[Tally]) -> list[Scores]:
        return [_scores(*tally["sums"].tolist()) for tally in tallies]

    def baseline(self, scores: Scores) -> dict[str, float]:
        """Of always answering the mean. No sum tells its absolute error."""
        return {"rmse": scores.spread or 0, "r2": 0}

    def faults(self, scores: Scores) -> list[quality.Fault]:
        return [quality.Fault("mean")] if scores.r2 is not None and scores.r2 <= 0 else []


@dataclass(frozen=True)
class Count(Number):
    """A prediction is the mean count, and the loss is the Poisson deviance."""

    def deviance(self, means: Array, y: Array) -> Array:
        means = np.maximum(means, _LEAST_MEAN)
        ratios = np.where(y > 0, y / means, 1)
        return np.asarray(np.maximum(2 * (y * np.log(ratios) - y + means), 0))


def _scores(
    rows: float, total: float, squares: float, sizes: float, errors: float, loss: float
) -> Scores:
    variance = squares / rows - (total / rows) ** 2
    variance *= variance > _LEAST_VARIANCE * squares / rows
    return Scores(
        rows=round(rows),
        loss=loss / rows,
        rmse=math.sqrt(errors / rows),
        mae=sizes / rows,
        r2=1 - errors / rows / variance if variance else None,
        spread=math.sqrt(abs(variance)),
    )
