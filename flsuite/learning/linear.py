"""A linear model of classes, a number or a count, on standardised or hashed features."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Classifier, Step
from flsuite.learning.gradient import GradientClassifier, Options, clip_factors
from flsuite.learning.losses import Loss, Multinomial
from flsuite.learning.outcome_scale import OutcomeScale, ScaledLoss, outputs_of
from flsuite.learning.outcome_surveys import outcome_surveys
from flsuite.learning.private_steps import NoiseBoundMomentum
from flsuite.learning.standardise import scaling_surveys, standardised
from flsuite.learning.tfidf import WordFrequencies, weighted


class LinearModel(Classifier[Options]):
    """`weights` is a flattened (width + 1, outputs) matrix, with the intercepts as its last row.

    With site intercepts, `sites` is their names as UTF-8 JSON, and `offsets` has a row for each.
    """

    @property
    def surveys(self) -> Sequence[Step]:
        if self.settings.data.features == "tfidf":
            return [WordFrequencies(self.schema)]
        features = scaling_surveys(self.settings, self.schema)
        return [*features, *outcome_surveys(self.settings, self.schema)]

    def predict(self, model: Arrays, x: Features) -> Array:
        matrix = self._matrix(model["weights"])
        logits = (_inputs(model, x) @ matrix[:-1] + matrix[-1]).astype(np.float64)
        if not self.schema.classes:
            return OutcomeScale.of(self.schema, model).predicted(logits)
        return np.asarray(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def coefficients(self, model: Arrays) -> Array | None:
        return self._matrix(model["weights"]).T if self.schema.columns else None

    def sites_in(self, model: Arrays) -> list[str]:
        return list(json.loads(model["sites"].tobytes())) if "sites" in model else []

    def at_site(self, model: Arrays, site: str) -> Arrays:
        """A site that did not train keeps the mean intercept."""
        if site not in (names := self.sites_in(model)):
            return model
        matrix = self._matrix(model["weights"]).copy()
        matrix[-1] += model["offsets"][names.index(site)]
        return model | {"weights": matrix.ravel()}

    def _matrix(self, weights: Array) -> Array:
        return weights.reshape(-1, outputs_of(self.schema))


class LinearClassifier(LinearModel[Options], GradientClassifier[Options]):
    """Trained by mini-batch SGD."""

    @property
    def adaptive_rate(self) -> float:  # type: ignore[override]
        return 1.0 if self.schema.form == "sparse" else 0.1

    def initial_weights(self, rng: np.random.Generator) -> Array:
        return np.zeros((self.schema.width + 1) * outputs_of(self.schema), np.float32)

    def prepared(self, model: Arrays, rows: Rows) -> Rows:
        return Rows(_inputs(model, rows.x), self.labels(model, rows.y))

    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        matrix, loss, seen = self._matrix(weights).copy(), 0.0, 0
        for x, y in self.local_batches(rows, rng):
            batch = self._loss(x @ matrix[:-1] + matrix[-1], y)
            step = rate if self.schema.classes else _stable_rate(rate, batch, x)
            errors = batch.gradient * (step / len(y))
            if self.correction:
                matrix -= step * self._matrix(self.correction(matrix.ravel()))
            self.descend(matrix[:-1], x, errors)
            matrix[-1] -= self._intercept_rate * errors.sum(axis=0)
            loss, seen = loss + batch.value, seen + len(y)
        return matrix.ravel(), loss / seen

    def descend(self, slopes: Array, x: Features, errors: Array) -> None:
        """One step, in place. The errors have been multiplied by the rate."""
        slopes -= x.T @ errors

    def shuffled(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """The rows as one pass meets them."""
        return rows.take(rng.permutation(len(rows)))

    def local_batches(self, rows: Rows, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
        def one_pass() -> Iterator[tuple[Any, ...]]:
            shuffled, size = self.shuffled(rows, rng), self.options.batch_size
            for start in range(0, len(rows), size):
                yield shuffled.x[start : start + size], shuffled.y[start : start + size]

        return self.options.round_of(one_pass)

    def gradient(
        self, weights: Array, batch: tuple[Any, ...], rng: np.random.Generator
    ) -> tuple[Array, float]:
        (x, y), matrix = batch, self._matrix(weights)
        loss = self._loss(x @ matrix[:-1] + matrix[-1], y)
        summed = np.vstack([x.T @ loss.gradient, loss.gradient.sum(axis=0)])
        return summed.ravel() / len(y), loss.value / len(y)

    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        """A row's gradient is its inputs times its errors, so their norms multiply."""
        x, one = rows.x.astype(np.float64), self._intercept_input
        matrix = self._matrix(weights).astype(np.float64)
        errors = self._loss(x @ matrix[:-1] + matrix[-1], rows.y).gradient
        norms = np.sqrt((_squared_norms(x) + one**2) * _squared_norms(errors))
        # Failing on a row that overflows would tell, without noise, of that one row.
        if not (finite := np.isfinite(norms)).all():
            x, errors, norms = x[np.flatnonzero(finite)], errors[finite], norms[finite]
        errors *= clip_factors(norms, clip)[:, None]
        return np.vstack([x.T @ errors, one * errors.sum(axis=0)]).ravel()

    def private_rule(self) -> NoiseBoundMomentum:
        width, classes = self.schema.width, outputs_of(self.schema)
        norm, largest_rate = (
            (1.0, 75.0) if self.schema.form == "sparse" else (width**0.5, 3 / width**0.5)
        )
        scales = np.r_[np.ones(width * classes), np.full(classes, self._intercept_input)]
        if self.settings.data.features == "tfidf":
            # Most mails soon have small gradients, so a small clip loses little and spares noise.
            largest_rate = 60 * float(np.clip(self.settings.privacy.value("epsilon"), 1, 10)) ** 0.5
            rule = NoiseBoundMomentum(0.15, norm, largest_rate, scales, logit_noise=2.0)
        else:
            rule = NoiseBoundMomentum(0.5 * norm, norm, largest_rate, scales)
        # A smaller clip shortens every gradient. A larger one adds noise, which bounds the rate.
        shortened = max(rule.clip / (self.settings.privacy.clip or rule.clip), 1)
        return replace(rule, largest_rate=shortened * largest_rate)

    def recalibrated(self, weights: Array, slope: float, shift: float) -> Array:
        matrix = slope * self._matrix(weights)
        matrix[-1, 1] += shift
        return matrix.ravel()

    @property
    def _loss(self) -> type[Loss]:
        return Multinomial if self.schema.classes else ScaledLoss

    @property
    def _intercept_rate(self) -> float:
        """Its share of the learning rate. At the rate that rare words need, it would swing."""
        return 0.01 if self.settings.data.features == "tfidf" else 1.0

    @property
    def _intercept_input(self) -> float:
        """Beside words with an L2 norm of 1, an input of 1 would take half of the clip."""
        return 0.1 if self.settings.privacy.summed and self.schema.form == "sparse" else 1.0


def _stable_rate(rate: float, batch: Loss, x: Features) -> float:
    """Unlike a class's, these gradients have no bound, so a step that overshoots would diverge.

    The step stays below one over the trace of the batch's Hessian. A count far above its prediction
    meets more curvature on the way, for which its gradient stands.
    """
    curvature = np.maximum(batch.curvature, -batch.gradient)[:, 0]
    return rate / (1 + rate * float(np.mean(curvature * (_squared_norms(x) + 1))))


def _squared_norms(x: Any) -> Array:
    """Of each row. NumPy is slow to add along a short last axis."""
    return np.asarray((x * x).sum(axis=1) if sparse.issparse(x) else np.einsum("ij,ij->i", x, x))


def _inputs(model: Arrays, x: Features) -> Features:
    return weighted(model, x) if sparse.issparse(x) else standardised(model, x)
