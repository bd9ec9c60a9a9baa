"""Logistic regression, and the maternal-health study's noise on its weights."""

import math

import numpy as np

from fl_logreg import LogisticSettings
from flclassificationdata.rows import Array, Rows, Schema
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.linear import LinearClassifier
from flsuite.privacy.entropy import Entropy
from flsuite.settings import Settings

_LAPLACE_TAIL = 40.0  # deviations: further than `Entropy` can draw


def build(settings: Settings, schema: Schema) -> "Logistic":
    noisy = settings.privacy.mechanism in ("laplace", "gaussian")
    return (NoisyWeights if noisy else Logistic)(settings, schema)


class Logistic(LinearClassifier[LogisticSettings]):
    @property
    def learning_rate(self) -> float:
        """Hashed words are few and small, so they need longer steps than standardised columns."""
        return self.options.learning_rate or (30.0 if self.schema.form == "sparse" else 0.2)


class NoisyWeights(Logistic):
    """Noise on each site's weights, and again on their average. It gives no stated guarantee.

    Nothing bounds what one row does to the weights. Laplace noise has the scale
    sensitivity / epsilon, and Gaussian noise has the same variance, which is not the same privacy.
    """

    @property
    def deviation(self) -> float:
        privacy = self.settings.privacy
        return math.sqrt(2) * privacy.value("sensitivity") / privacy.value("epsilon")

    def layout(self, question: Question) -> dict[str, Part]:
        parts = super().layout(question)
        largest = np.asarray(parts["change"].per_row) + _LAPLACE_TAIL * self.deviation
        return parts | {"change": Part(parts["change"].shape, largest)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        exact = super().answer(question, rows, rng).arrays
        change = exact["change"] + len(rows) * self._noise(len(exact["change"]), rng)
        return Answer(exact | {"change": change.astype(np.float32)})

    def update(self, state: State, question: Question, total: Total) -> State:
        state = super().update(state, question, total)
        rng = stream(self.settings.seed, "server noise", question.round)
        weights = state.model["weights"] + self._noise(len(state.model["weights"]), rng)
        return State(state.model | {"weights": weights.astype(np.float32)}, state.memory)

    def without_noise(self) -> Step:
        return Logistic(self.settings, self.schema)

    def _noise(self, count: int, rng: np.random.Generator) -> Array:
        entropy = Entropy(self.settings.privacy, rng)
        if self.settings.privacy.mechanism == "gaussian":
            return entropy.normal(self.deviation, (count,))
        # The difference of two exponential draws is Laplace noise.
        return (
            self.deviation / math.sqrt(2) * np.log(entropy.uniform(count) / entropy.uniform(count))
        )
