"""Logistic regression, and the maternal-health study's noise on its weights."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import sparse

from fl_logreg import LogisticSettings, learns_rare_words
from fl_logreg.lockstep import Lockstep
from fl_logreg.optimum import InOwnUnits, Optimum
from fl_logreg.solved import Options
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema, pool
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Classifier, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.linear import LinearClassifier
from flsuite.learning.outcome_scale import outputs_of
from flsuite.learning.private_steps import NoiseBoundMomentum
from flsuite.learning.strategies.fedavg import Correction, defines
from flsuite.learning.tfidf import WordsByClass, paces_in
from flsuite.privacy.entropy import Entropy
from flsuite.settings import Settings

_LAPLACE_TAIL = 40.0  # standard deviations: further than `Entropy` can draw
_MOST_BATCHED_WEIGHTS = 2048
_KEPT = 0.5  # of a mail's words, in each pass


class Penalised(LinearClassifier[Options]):
    @property
    def learning_rate(self) -> float:
        return self.options.learning_rate or min(self._usual_rate, self.options.largest_rate)

    def private_rule(self) -> NoiseBoundMomentum:
        rule = super().private_rule()
        return replace(rule, largest_rate=min(rule.largest_rate, self.options.largest_rate))

    @property
    def _usual_rate(self) -> float:
        """Hashed words are few and small, so they need longer steps than standardised columns."""
        if self.settings.data.features == "tfidf":
            return 200.0  # from Enron's validation rows
        if self.schema.shape and not self.settings.data.name:
            # Neighbouring pixels move together, so a step's effect grows with their number.
            return min(0.2, 40 / self.schema.width)
        return 30.0 if self.schema.form == "sparse" else 0.2

    def correction_at(self, question: Question, site: SiteContext) -> Correction | None:
        other = super().correction_at(question, site)
        if not self.options.penalty:
            return other
        decay = np.full(question.arrays["weights"].shape, self.options.penalty, np.float32)
        decay *= self.decay_at(question.arrays)
        decay[-outputs_of(self.schema) :] = 0  # the intercepts
        return lambda weights: decay * weights + (other(weights) if other else 0)

    def decay_at(self, model: Arrays) -> float:
        """For a penalty of 1. Two classes share one vector of slopes, half each."""
        return 2 if len(self.schema.classes) == 2 else 1


class Logistic(Penalised[LogisticSettings]):
    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        """An update holds the site intercepts of its model as they are."""
        own = replace(question, arrays=self.at_site(question.arrays, site.name))
        return super().respond(own, rows, site)

    @property
    def responds_together(self) -> bool:
        """A larger model spends its time on arithmetic, which threads share out better."""
        weights = (self.schema.width + 1) * len(self.schema.classes)
        is_small = self.schema.form == "dense" and weights <= _MOST_BATCHED_WEIGHTS
        return is_small and not self.is_personal

    def respond_together(
        self, question: Question, rows: Sequence[Rows], sites: Sequence[SiteContext]
    ) -> list[Answer]:
        own_step = self.options.steps or defines(self.strategy, "train", "parts")
        if own_step or "sites" in question.arrays:
            return super().respond_together(question, rows, sites)
        weights, sizes = question.arrays["weights"], np.array([len(own) for own in rows])
        training = Lockstep(
            self._matrix(weights), self.prepared(question.arrays, pool(rows)), sizes
        )
        losses = training.run(
            self.options,
            self.learning_rate * self.decay(question.round),
            [site.rng for site in sites],
            [self.correction_at(question, site) for site in sites],
        )
        changes = sizes[:, None].astype(np.float32) * (training.weights - weights)
        return [
            Answer({"change": change, "rows": size}, loss)
            for change, size, loss in zip(changes, sizes[:, None], losses.tolist(), strict=True)
        ]


class WordLogistic(Logistic):
    """On tf-idf without noise. Only the training differs, so it predicts as any `Logistic` does.

    Each pass drops half of a mail's words (Wager et al., 2013), so that the model learns from all
    of them and not only from the few that settle the mail. Each bucket learns at its own pace,
    which is the same as training on words that Naive Bayes has weighted (Wang and Manning, 2012).
    """

    _paces: Array  # on a site's copy

    @property
    def surveys(self) -> Sequence[Step]:
        return [WordsByClass(self.schema)]

    @property
    def _usual_rate(self) -> float:
        """Twice as much does as well on Enron's folds, and ranks a few hundred mails less well."""
        return 100.0

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        own = copy(self)  # sites share the original
        own._paces = paces_in(question.arrays, self.schema.width)
        return super(WordLogistic, own).respond(question, rows, site)

    def shuffled(self, rows: Rows, rng: np.random.Generator) -> Rows:
        rows = super().shuffled(rows, rng)
        x, kept = rows.x, np.flatnonzero(rng.random(rows.x.nnz, np.float32) < _KEPT)
        starts = kept.searchsorted(x.indptr).astype(x.indptr.dtype)
        fewer = sparse.csr_array((x.data[kept] / _KEPT, x.indices[kept], starts), shape=x.shape)
        return replace(rows, x=fewer)

    def descend(self, slopes: Array, x: Features, errors: Array) -> None:
        """Only the few buckets that the batch fills are touched."""
        values, filled = x.data * self._paces[x.indices], np.diff(x.indptr)
        for own, error in zip(slopes.T, errors.T.astype(slopes.dtype), strict=True):
            np.subtract.at(own, x.indices, values * error.repeat(filled))


class NoisyWeights(Logistic):
    """Noise on each site's weights, and again on their average. It gives no stated guarantee.

    Nothing bounds what one row does to the weights. Laplace noise has the scale
    sensitivity / epsilon, and Gaussian noise has the same variance, which is not the same privacy.
    """

    @property
    def responds_together(self) -> bool:
        return False

    @property
    def std(self) -> float:
        privacy = self.settings.privacy
        return math.sqrt(2) * privacy.value("sensitivity") / privacy.value("epsilon")

    def layout(self, question: Question) -> dict[str, Part]:
        parts = super().layout(question)
        largest = np.asarray(parts["change"].per_row) + _LAPLACE_TAIL * self.std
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
        return Entropy(self.settings.privacy, rng).normal(self.std, (count,))


class LaplaceWeights(NoisyWeights):
    def _noise(self, count: int, rng: np.random.Generator) -> Array:
        """The difference of two exponential draws."""
        entropy = Entropy(self.settings.privacy, rng)
        return self.std / math.sqrt(2) * np.log(entropy.uniform(count) / entropy.uniform(count))


def build(settings: Settings, schema: Schema) -> Classifier[LogisticSettings]:
    if cast(LogisticSettings, settings.model).solver == "newton":
        return InOwnUnits(settings, schema)
    if not settings.model.takes_gradient_steps(settings):
        return Optimum(settings, schema)
    if learns_rare_words(settings):
        return WordLogistic(settings, schema)
    published = {"gaussian": NoisyWeights, "laplace": LaplaceWeights}
    return published.get(str(settings.privacy.mechanism), Logistic)(settings, schema)
