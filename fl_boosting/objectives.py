"""What the trees minimise, with the bounds that masks and noise need of a row's part in it."""

from abc import ABC, abstractmethod

import numpy as np

from flclassificationdata.rows import Array, Arrays, Schema
from flsuite.learning.losses import log_probabilities
from flsuite.learning.newton_trees import PRECISION, gradient_pairs
from flsuite.learning.outcome_scale import OutcomeScale, ScaledLoss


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

    def _losses(self, model: Arrays, margins: Array, y: Array) -> Array:
        return self._at(model, margins, y).by_row

    def predicted(self, model: Arrays, margins: Array) -> Array:
        return OutcomeScale.of(self.schema, model).predicted(margins)

    def _at(self, model: Arrays, margins: Array, y: Array) -> ScaledLoss:
        return ScaledLoss(margins, OutcomeScale.of(self.schema, model).labels(y))
