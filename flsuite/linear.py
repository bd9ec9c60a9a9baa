"""Multinomial logistic regression by mini-batch SGD, on standardised or hashed features."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from flclassificationdata.rows import Array, Features, Rows
from flsuite.classifier import Arrays, Step
from flsuite.gradient import GradientClassifier, Options, clip_factors
from flsuite.scaling import scaling_surveys, standardised


class LinearClassifier(GradientClassifier[Options]):
    """`weights` is a flattened (width + 1, classes) matrix, with the intercepts as its last row."""

    @property
    def surveys(self) -> Sequence[Step]:
        return scaling_surveys(self.settings, self.schema)

    def initial_weights(self, rng: np.random.Generator) -> Array:
        return np.zeros((self.schema.width + 1) * len(self.schema.classes), np.float32)

    def prepared(self, model: Arrays, rows: Rows) -> Rows:
        return Rows(_inputs(model, rows.x), rows.y)

    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        matrix, size, loss = self._matrix(weights).copy(), self.options.batch_size, 0.0
        for _ in range(self.options.epochs):
            shuffled = rows.take(rng.permutation(len(rows)))
            for start in range(0, len(rows), size):
                x, y = shuffled.x[start : start + size], shuffled.y[start : start + size]
                errors, batch_loss = _errors(matrix, x, y)
                errors *= rate / len(y)
                matrix[:-1] -= x.T @ errors
                matrix[-1] -= errors.sum(axis=0)
                loss += batch_loss
        return matrix.ravel(), loss / (len(rows) * self.options.epochs)

    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        """A row's gradient is its inputs times its errors, so their lengths multiply."""
        x = rows.x.astype(np.float64)
        errors, _ = _errors(self._matrix(weights).astype(np.float64), x, rows.y)
        lengths = np.sqrt(((x * x).sum(axis=1) + 1) * (errors * errors).sum(axis=1))
        errors *= clip_factors(lengths, clip)[:, None]
        return np.vstack([x.T @ errors, errors.sum(axis=0)]).ravel()

    def predict(self, model: Arrays, x: Features) -> Array:
        matrix = self._matrix(model["weights"])
        logits = (_inputs(model, x) @ matrix[:-1] + matrix[-1]).astype(np.float64)
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def coefficients(self, model: Arrays) -> Array | None:
        return self._matrix(model["weights"]).T if self.schema.columns else None

    def _matrix(self, weights: Array) -> Array:
        return weights.reshape(-1, len(self.schema.classes))


def _inputs(model: Arrays, x: Features) -> Features:
    return x if sparse.issparse(x) else standardised(model, x)


def _errors(matrix: Array, x: Features, y: Array) -> tuple[Array, float]:
    """The (rows, classes) gradient of each row's loss at the logits, and the summed loss."""
    logits = x @ matrix[:-1] + matrix[-1]
    logits -= logits.max(axis=1, keepdims=True)
    errors, own = np.exp(logits), (np.arange(len(y)), y)
    sums = errors.sum(axis=1)
    errors /= sums[:, None]
    errors[own] -= 1
    return errors, float(np.log(sums).sum() - logits[own].sum())
