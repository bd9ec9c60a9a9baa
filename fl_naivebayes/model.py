"""Naive Bayes from sufficient statistics, which add up to those of the pooled rows."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from fl_naivebayes import BayesSettings
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Answer, Classifier, Earlier, Part, Question, State, Step, Total, only
from flsuite.learning.column_survey import filled
from flsuite.learning.ranges import largest_sizes, surveys_for
from flsuite.learning.running_sums import as_memory, plus_earlier

_NOISE_SMOOTHING = 0.5  # standard deviations of the noise that are added to each word's total


class Bayes(Classifier[BayesSettings]):
    """`fedbayes`: one question, after which the server has the pooled model exactly."""

    @property
    def rounds(self) -> int:
        return 1

    @property
    def table(self) -> tuple[int, int]:
        return len(self.schema.classes), self.schema.width

    @abstractmethod
    def fit(self, question: Question, total: Total) -> Arrays:
        """The (classes, width) parameters."""

    @abstractmethod
    def parameter_limits(self, question: Question) -> dict[str, float | Array | None]:
        """The largest size that each parameter can have, if that is known."""

    @abstractmethod
    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        """(rows, classes)."""

    def by_class(self, labels: Array, **values: Features) -> Answer:
        """The rows in each class, and the sum over them of each (rows, width) value."""
        places = (labels, np.arange(len(labels)))
        members = sparse.csr_array((np.ones(len(labels)), places), (self.table[0], len(labels)))
        sums = {name: members @ x for name, x in values.items()}
        dense = {name: x.toarray() if sparse.issparse(x) else x for name, x in sums.items()}
        return Answer({"counts": members.sum(axis=1)} | dense)

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        if not earlier.carried:
            raise InputError(
                "this model holds no counts to add to, since it is an average, a site's copy or "
                "from flsuite 0.1. Train it afresh on the old and the new rows together"
            )
        return State({}, earlier.carried)

    def carried(self, state: State) -> Arrays:
        return state.memory

    def update(self, state: State, question: Question, total: Total) -> State:
        total = plus_earlier(state.memory, total)
        # Noise can push a count below zero; and one within the noise does not rule a class out.
        counts = np.maximum(total["counts"], total.noise["counts"])
        return State({"prior": self.prior(counts)} | self.fit(question, total), as_memory(total))

    def mean_probability(self, state: State) -> float | None:
        return float(state.model["prior"][1])

    def prior(self, counts: Array) -> Array:
        weights = counts if self.options.fit_prior else counts > 0
        return np.asarray(weights / weights.sum())

    def predict(self, model: Arrays, x: Features) -> Array:
        with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
            joint = np.log(model["prior"]) + self.log_likelihood(model, x)
        return np.asarray(log_softmax(joint, axis=1))


class MultinomialBayes(Bayes):
    """For rows of bounded L2 norm. A row moves one count by 1, and one class's sums by itself."""

    def layout(self, question: Question) -> dict[str, Part]:
        norm = self.schema.norm
        return {
            "counts": Part(self.table[:1], per_row=1, sensitivity=1, share=0.02),
            "sums": Part(self.table, per_row=norm, sensitivity=norm, share=0.98),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.by_class(rows.y, sums=rows.x.astype(np.float64))

    def fit(self, question: Question, total: Total) -> Arrays:
        alpha = self.options.alpha + _NOISE_SMOOTHING * total.noise["sums"]
        smoothed = np.maximum(total["sums"], 0) + alpha
        return {"frequency": smoothed / smoothed.sum(axis=1, keepdims=True)}

    def parameter_limits(self, question: Question) -> dict[str, float | Array | None]:
        return {"frequency": 1}

    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        return np.asarray(x @ np.log(model["frequency"]).T)


class Gaussian(Bayes):
    @property
    def surveys(self) -> Sequence[Step]:
        needs_range = self.settings.secagg or self.settings.privacy.mechanism
        return surveys_for(self.schema) if needs_range else ()

    @property
    def due_surveys(self) -> Sequence[Step]:
        """A secure sum must have room for the new rows, whatever range the earlier ones had."""
        return super().due_surveys if self.settings.privacy.record_level else self.surveys

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        """Private sums are of values clipped to a range, which therefore stays."""
        memory = super().go_on(fresh, earlier).memory
        if ("low" in earlier.model) != self.settings.privacy.record_level:
            raise InputError(
                "Gaussian Naive Bayes sums clipped values under privacy and plain ones without, so "
                "a model and its update must both be private, or neither"
            )
        return State(only(earlier.model, "low", "high", "fill", "read"), memory)

    def layout(self, question: Question) -> dict[str, Part]:
        largest = largest_sizes(self.schema, question.arrays)
        return {
            "counts": Part(self.table[:1], per_row=1),
            "sums": Part(self.table, per_row=largest),
            "squares": Part(self.table, per_row=None if largest is None else largest**2),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        x = rows.x.astype(np.float64)
        return self.by_class(rows.y, sums=x, squares=x**2)

    def fit(self, question: Question, total: Total) -> Arrays:
        mean, variance = _moments(total["counts"][:, None], total["sums"], total["squares"])
        _, overall = _moments(*(total[name].sum(axis=0) for name in ("counts", "sums", "squares")))
        # Rows that are all alike have no variance to take a share of, and any scale serves them.
        floor = self.options.var_smoothing * (overall.max() or 1.0)
        return {"mean": mean, "variance": variance + floor}

    def parameter_limits(self, question: Question) -> dict[str, float | Array | None]:
        if (largest := largest_sizes(self.schema, question.arrays)) is None:
            return {"mean": None, "variance": None}
        floor = self.options.var_smoothing * max(largest.max() ** 2, 1)
        return {"mean": largest, "variance": (2 * largest) ** 2 + floor}

    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        """A saved model does not know that it is private, so its arrays tell how to read rows."""
        x = filled(self.schema, model, x)
        if "low" in model:
            x = np.clip(x, model["low"], model["high"])  # as the training rows were
        by_class = [
            ((x - mean) ** 2 / variance).sum(axis=1) + np.log(2 * np.pi * variance).sum()
            for mean, variance in zip(model["mean"], model["variance"], strict=True)
        ]
        return np.asarray(-0.5 * np.column_stack(by_class))


def _moments(counts: Array, sums: Array, squares: Array) -> tuple[Array, Array]:
    mean = sums / np.maximum(counts, 1)
    return mean, np.maximum(squares / np.maximum(counts, 1) - mean**2, 0)
