"""A number or a count in the units of a model's margin, so that no setting depends on its own.

A margin of 0 predicts the mean. A number is linear in the margin, and a count's logarithm is. Near
0, a margin of 1 moves either by one `step`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlog1py

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Schema
from flsuite.learning.losses import Loss

SCALE, LIMITS = "outcome_scale", "outcome_limits"  # in a model
LARGEST_LOG = 20.0  # of a predicted count over the mean


def outputs_of(schema: Schema) -> int:
    """Of a linear model or a network: one for each class, or else one."""
    return len(schema.classes) or 1


@dataclass(frozen=True)
class OutcomeScale:
    is_count: bool
    centre: float  # the mean
    spread: float  # the standard deviation
    step: float
    limits: tuple[float, float] | None = None  # of predictions

    @classmethod
    def around(
        cls, schema: Schema, centre: float, spread: float, limits: tuple[float, float] | None = None
    ) -> Self:
        """A rare or skewed count has a spread far above its mean. Its margin is its logarithm."""
        is_count = schema.outcome == "count"
        return cls(is_count, centre, spread, min(spread, centre) if is_count else spread, limits)

    @classmethod
    def of(cls, schema: Schema, model: Arrays) -> Self:
        """An array of another shape could line up with the rows, and treat each by its position."""
        scale, limits = model.get(SCALE, np.zeros(0)), model.get(LIMITS)
        if scale.shape != (3,) or (limits is not None and limits.shape != (2,)):
            raise RefusalError("the model does not have the scale of a number or a count")
        centre, spread, step = scale.tolist()
        if not min(spread, step, centre if schema.outcome == "count" else 1) > 0:
            raise RefusalError("the scale of the model's outcome is not positive")
        ends = None if limits is None else tuple(limits.tolist())
        return cls(schema.outcome == "count", centre, spread, step, ends)

    @property
    def arrays(self) -> Arrays:
        """As float64, since a large offset leaves a float32 no digits for the differences."""
        scale = {SCALE: np.array([self.centre, self.spread, self.step], np.float64)}
        return scale | ({LIMITS: np.array(self.limits, np.float64)} if self.limits else {})

    def labels(self, y: Array) -> Array:
        """(rows, 3), as `ScaledLoss` reads them."""
        labels = np.empty((len(y), 3))
        labels[:, 0] = (y - self.centre) / self.step
        labels[:, 1:] = self._bend, (self.step / self.spread) ** 2
        return labels

    def predicted(self, margins: Array) -> Array:
        """In the outcome's own units."""
        margins = np.asarray(margins, np.float64)
        if not self.is_count:
            return self._within(self.centre + self.step * margins)
        return self._within(self.centre * np.exp(np.minimum(self._bend * margins, LARGEST_LOG)))

    def recalibrated(self, slope: float, shift: float) -> Self:
        """What predicts from a margin as this does from `slope` times it, plus `shift`."""
        growth = float(np.exp(self._bend * shift))
        centre = self.centre * growth if self.is_count else self.centre + self.step * shift
        step = self.step * slope * growth
        return type(self)(self.is_count, centre, self.spread, step, self.limits)

    @property
    def _bend(self) -> float:
        return self.step / self.centre if self.is_count else 0.0

    def _within(self, values: Array) -> Array:
        return values if self.limits is None else np.clip(values, *self.limits)


class ScaledLoss(Loss):
    """Least squares, or Poisson's deviance, over the outcome's dispersion about its mean.

    A label is three numbers: its distance from the mean in steps, the bend, and the loss's weight.
    A margin m predicts (exp(bend m) - 1) / bend steps, which for a number, with no bend, is m.
    """

    def __init__(self, margins: Array, y: Array) -> None:
        self._steps, self._bend, self._weight = y.T[:, :, None]
        self._is_count = bool(self._bend.any())
        self._logs = np.minimum(self._bend * margins, LARGEST_LOG)
        predicted = np.expm1(self._logs) / self._bend if self._is_count else margins
        self._errors = predicted - self._steps
        self.gradient = self._weight * self._errors

    @property
    def value(self) -> float:
        return float(self.by_row.sum())

    @property
    def by_row(self) -> Array:
        """(rows,)"""
        if not self._is_count:
            return np.asarray(self.gradient * self._errors / 2)[:, 0]
        excess = np.maximum(self._bend * self._steps, -1)  # of the count over the mean
        half = xlog1py(1 + excess, excess) - (1 + excess) * self._logs + self._bend * self._errors
        return np.asarray(self._weight * half / self._bend**2)[:, 0]

    @property
    def curvature(self) -> Array:
        return np.asarray(self._weight * np.exp(self._logs))

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        """For a bend and a weight of at most 1. The label counts as one of the margins."""
        most = float(np.exp(min(margin, LARGEST_LOG))) + margin
        return most * (1 + margin), most, most
