"""Naive Bayes from sufficient statistics, which add up to those of the pooled rows."""

from abc import abstractmethod

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from fl_naivebayes import BayesSettings
from flclassificationdata.rows import Array, Features, Rows
from flsuite.classifier import Answer, Arrays, Classifier, Part, Question, State


class Bayes(Classifier[BayesSettings]):
    """`fedbayes`: one question, after which the server has the pooled model exactly."""

    statistics: tuple[str, ...]  # each of shape (classes, width)
    parameters: tuple[str, ...]  # likewise

    @property
    def rounds(self) -> int:
        return 1

    @abstractmethod
    def fit(self, total: Arrays) -> Arrays:
        """The parameters, from `counts` and the statistics."""

    @abstractmethod
    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        """(rows, classes)."""

    def layout(self, question: Question) -> dict[str, Part]:
        classes = len(self.schema.classes)
        table = Part((classes, self.schema.width))
        return {"counts": Part((classes,))} | dict.fromkeys(self.statistics, table)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        shape = (len(self.schema.classes), len(rows))
        members = sparse.csr_array((np.ones(len(rows)), (rows.y, np.arange(len(rows)))), shape)
        x = rows.x.astype(np.float64)
        sums = members @ x
        arrays = {
            "counts": members.sum(axis=1),
            "sums": sums.toarray() if sparse.issparse(sums) else sums,
        }
        if "squares" in self.statistics:
            arrays["squares"] = members @ x**2
        return Answer(arrays)

    def update(self, state: State, question: Question, total: Arrays) -> State:
        return State({"prior": total["counts"] / total["counts"].sum()} | self.fit(total))

    def predict(self, model: Arrays, x: Features) -> Array:
        with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
            joint = np.log(model["prior"]) + self.log_likelihood(model, x)
        result: Array = log_softmax(joint, axis=1)
        return result


class Gaussian(Bayes):
    statistics = ("sums", "squares")
    parameters = ("mean", "variance")

    def fit(self, total: Arrays) -> Arrays:
        mean, variance = _moments(total["counts"][:, None], total["sums"], total["squares"])
        _, overall = _moments(*(total[name].sum(axis=0) for name in ("counts", "sums", "squares")))
        # Rows that are all alike have no variance to take a share of, and any scale serves them.
        floor = self.options.var_smoothing * (overall.max() or 1.0)
        return {"mean": mean, "variance": variance + floor}

    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        by_class = [
            ((x - mean) ** 2 / variance).sum(axis=1) + np.log(2 * np.pi * variance).sum()
            for mean, variance in zip(model["mean"], model["variance"], strict=True)
        ]
        return np.asarray(-0.5 * np.column_stack(by_class))


class Multinomial(Bayes):
    statistics = ("sums",)
    parameters = ("frequency",)

    def fit(self, total: Arrays) -> Arrays:
        smoothed = total["sums"] + self.options.alpha
        return {"frequency": smoothed / smoothed.sum(axis=1, keepdims=True)}

    def log_likelihood(self, model: Arrays, x: Features) -> Array:
        result: Array = x @ np.log(model["frequency"]).T
        return result


def _moments(counts: Array, sums: Array, squares: Array) -> tuple[Array, Array]:
    mean = sums / np.maximum(counts, 1)
    return mean, np.maximum(squares / np.maximum(counts, 1) - mean**2, 0)
