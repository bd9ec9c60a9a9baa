"""What a model minimises. Linear models, boosted trees and Newton's method read the same loss.

A model gives each row its margins: the linear predictor, or the sum of the trees' leaves.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, log_softmax, xlogy

from flclassificationdata.rows import Array

_LARGEST_LOG = 40.0  # of a mean count. A step that reaches it has overshot, and is taken back


class Loss(ABC):
    """A negative log-likelihood at some rows' (rows, outputs) margins, with its derivatives there.

    The gradient is worked out at once, and the rest only if it is read.
    """

    gradient: Array  # (rows, outputs)

    @abstractmethod
    def __init__(self, margins: Array, y: Array) -> None: ...

    @property
    @abstractmethod
    def value(self) -> float:
        """Summed over the rows."""

    @property
    @abstractmethod
    def curvature(self) -> Array:
        """(rows, outputs): the second derivative by each margin."""

    @staticmethod
    @abstractmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        """Of one row's value, gradient and curvature, if its margins' sizes add up to this."""

    def hessian(self, z: Array) -> Array:
        """Summed, by the flattened (terms, outputs) weights that give the margins from `z`."""
        weighted = z * np.sqrt(self.curvature)
        return np.asarray(weighted.T @ weighted)


class Binomial(Loss):
    """Two classes, with one margin: the log-odds of the second."""

    def __init__(self, margins: Array, y: Array) -> None:
        signs = 1 - 2 * y[:, None]
        self._against = signs * margins
        self._errors = expit(self._against)  # not 1 - p, which loses the digits of a separated row
        self.gradient = signs * self._errors

    @property
    def value(self) -> float:
        return float((np.maximum(self._against, 0) + np.log1p(np.exp(-abs(self._against)))).sum())

    @property
    def curvature(self) -> Array:
        return np.asarray(self._errors * (1 - self._errors))

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        return 1 + margin, 1, 0.25


class Multinomial(Loss):
    """Any number of classes, with a margin for each. It keeps the margins' precision."""

    def __init__(self, margins: Array, y: Array) -> None:
        self._margins = margins - np.ascontiguousarray(margins.T).max(axis=0)[:, None]  # far faster
        self._own = np.arange(len(y)), y
        self._chances = np.exp(self._margins)
        self._sums = self._chances.sum(axis=1)
        self._chances /= self._sums[:, None]
        self.gradient = self._chances.copy()
        self.gradient[self._own] -= 1

    @property
    def value(self) -> float:
        return float(np.log(self._sums).sum() - self._margins[self._own].sum())

    @property
    def curvature(self) -> Array:
        return np.asarray(self._chances * (1 - self._chances))

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        return 16 + margin, 1, 0.25  # 16 is the logarithm of more classes than any data has

    def hessian(self, z: Array) -> Array:
        """A row's second derivatives by its margins are diag(p) - p p'."""
        classes = self._chances.shape[1]
        spread = (z[:, :, None] * self._chances[:, None]).reshape(len(z), z.shape[1] * classes)
        hessian, diagonal = -(spread.T @ spread), z.T @ spread
        for own in range(classes):
            hessian[own::classes, own::classes] += diagonal[:, own::classes]
        return np.asarray(hessian)


class Gaussian(Loss):
    """Least squares. For its `bounds`, the outcome counts as one of the margins."""

    def __init__(self, margins: Array, y: Array) -> None:
        self.gradient = margins - y[:, None]

    @property
    def value(self) -> float:
        return float((self.gradient**2).sum() / 2)

    @property
    def curvature(self) -> Array:
        return np.ones_like(self.gradient)

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        return margin**2 / 2, margin, 1


class Poisson(Loss):
    """Half the deviance of counts, whose margin is the logarithm of their mean.

    For its `bounds`, the logarithm of the largest count is one of the margins.
    """

    def __init__(self, margins: Array, y: Array) -> None:
        self._margins, self._y = np.minimum(margins, _LARGEST_LOG), y[:, None]
        self._means = np.exp(self._margins)
        self.gradient = self._means - self._y

    @property
    def value(self) -> float:
        return float((xlogy(self._y, self._y) - self._y * self._margins + self.gradient).sum())

    @property
    def curvature(self) -> Array:
        return np.asarray(self._means)

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        most = float(np.exp(min(margin, _LARGEST_LOG)))
        return most * (1 + margin), most, most


def log_loss(outputs: int) -> type[Loss]:
    """Two classes need one output, and more need one each."""
    return Binomial if outputs == 1 else Multinomial


def log_probabilities(margins: Array) -> Array:
    """(rows, classes), from the (rows, outputs) margins of a `log_loss`."""
    if margins.shape[1] == 1:
        margins = np.column_stack([np.zeros(len(margins)), margins])
    return np.asarray(log_softmax(margins, axis=1))
