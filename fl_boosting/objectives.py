"""What the trees minimise, with the bounds that masks and noise need of a row's part in it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from flclassificationdata.rows import Array, Arrays, Schema
from flsuite.learning.losses import log_probabilities
from flsuite.learning.newton_trees import PRECISION, gradient_pairs
from flsuite.learning.outcome_scale import OutcomeScale, ScaledLoss

_PRIVATE_GRADIENT = 1.0  # standard deviations of the outcome
_PRIVATE_RATIO = 4.0  # of a predicted count to the mean, in a Hessian


class Reach(NamedTuple):
    """How far one row moves a leaf's sum of gradients, or of Hessians, in a private run."""

    each: float  # by output
    squared: float  # over all outputs, in L2


class Objective(ABC):
    """Pairs and losses are whole numbers, so their sums are exact in any order, masked or plain."""

    unit: int  # the whole number that stands for 1
    largest_pair: int  # a gradient or a Hessian, in size
    largest_loss: int  # of one validation row

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.outputs = len(schema.classes) if len(schema.classes) > 2 else 1

    @abstractmethod
    def pairs(self, model: Arrays, margins: Array, y: Array) -> Array:
        """(rows, 2 outputs) float64: gradients, then Hessians."""

    @abstractmethod
    def reach(self, model: Arrays) -> tuple[Reach, Reach]:
        """Of the gradients and of the Hessians, once they are clipped to `each`."""

    def loss(self, model: Arrays, margins: Array, y: Array) -> float:
        own = np.minimum(self._losses(model, margins, y), self.largest_loss)
        return float(np.rint(own * self.unit).sum())

    @abstractmethod
    def _losses(self, model: Arrays, margins: Array, y: Array) -> Array: ...

    @abstractmethod
    def predicted(self, model: Arrays, margins: Array) -> Array: ...


class LogLoss(Objective):
    unit, largest_pair, largest_loss = 2**PRECISION, 1, 8

    def pairs(self, model: Arrays, margins: Array, y: Array) -> Array:
        return gradient_pairs(margins, y).astype(float)

    def reach(self, model: Arrays) -> tuple[Reach, Reach]:
        """With several classes, the Hessians' squared norm is the sum of p * p * (1 - p)**2.

        There p sums to 1, and p * (1 - p)**2 is at most 4/27. Their rounding is within the margins.
        """
        gradient, hessian = (1, 1 / 16) if self.outputs == 1 else (2.001, 0.15)
        return Reach(1, gradient), Reach(0.25, hessian)

    def _losses(self, model: Arrays, margins: Array, y: Array) -> Array:
        return np.asarray(-log_probabilities(margins)[np.arange(len(y)), y])

    def predicted(self, model: Arrays, margins: Array) -> Array:
        return log_probabilities(margins)


class Deviance(Objective):
    """Of a number or a count. Of n rows, none is √n standard deviations from their mean."""

    unit, largest_pair, largest_loss = 2**16, 256, 256

    def pairs(self, model: Arrays, margins: Array, y: Array) -> Array:
        loss = self._at(model, margins, y)
        pairs = np.nan_to_num(np.hstack([loss.gradient, loss.curvature]))
        return np.asarray(np.rint(pairs.clip(-self.largest_pair, self.largest_pair) * self.unit))

    def reach(self, model: Arrays) -> tuple[Reach, Reach]:
        """The Hessians' bound is a whole number of units, so that their sums stay exact."""
        scale = OutcomeScale.of(self.schema, model)
        usual = min(scale.step / scale.spread, 1) ** 2 * (_PRIVATE_RATIO if scale.is_count else 1)
        hessian = max(round(usual * self.unit), 1) / self.unit
        return Reach(_PRIVATE_GRADIENT, _PRIVATE_GRADIENT**2), Reach(hessian, hessian**2)

    def _losses(self, model: Arrays, margins: Array, y: Array) -> Array:
        return self._at(model, margins, y).by_row

    def predicted(self, model: Arrays, margins: Array) -> Array:
        return OutcomeScale.of(self.schema, model).predicted(margins)

    def _at(self, model: Arrays, margins: Array, y: Array) -> ScaledLoss:
        return ScaledLoss(margins, OutcomeScale.of(self.schema, model).labels(y))
