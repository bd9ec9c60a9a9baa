"""Hashed words weighted by inverse document frequency, from sums that the federation adds up."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from flclassificationdata.errors import RefusalError
from flclassificationdata.features.mail import times_idf
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema, to_arrays
from flsuite.classifier import Answer, Part, Question, State, Step, Total

# Every question carries the weights, so each takes one byte. Only their ratios matter.
_LEVELS = 255
_ONE_MAIL = 0.1  # what a mail of a hundred words adds to the frequency of each
_LEAST_PACE = 0.5  # that of a word which says nothing, or which only an update will meet
_MOST_LOAD = 0.005  # a bucket's pace times its share of the rows. No word of Enron's reaches it
_PACE_UNIT = 1 / 16


class WordFrequencies(Step):
    """The sum of the rows, which puts `idf`, (buckets,) uint8, into the model.

    A row has an L2 norm of at most 1, so a word counts for less in a long mail than in a short one.
    """

    budget_share = 0.1

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def question(self, state: State, number: int) -> Question:
        return Question(number, {})

    def layout(self, question: Question) -> dict[str, Part]:
        return {"frequencies": Part((self.schema.width,), per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return Answer({"frequencies": rows.x.astype(np.float64).sum(axis=0)})

    def update(self, state: State, question: Question, total: Total) -> State:
        idf = _idf(np.maximum(total["frequencies"], 0), total.noise["frequencies"])
        levels = np.rint(_LEVELS * idf / (idf.max() or 1)).astype(np.uint8)
        return State(state.model | {"idf": levels}, state.memory)


class WordsByClass(WordFrequencies):
    """The sum of each class's rows, which also puts `paces`, (buckets,) uint8, into the model.

    A bucket's pace grows with Naive Bayes's log-ratio between the classes that use it most and
    least. Where texts share a few dozen words, the paces are lower, or the first steps would
    overshoot and leave the scale of the odds to chance. Only training reads them.

    These sums are exact, and no private run asks for them.
    """

    def layout(self, question: Question) -> dict[str, Part]:
        return {"frequencies": Part((len(self.schema.classes), self.schema.width), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        members = np.eye(len(self.schema.classes))[rows.y]
        return Answer({"frequencies": (rows.x.T @ members).T.astype(np.float32, order="C")})

    def update(self, state: State, question: Question, total: Total) -> State:
        by_class = np.maximum(total["frequencies"], 0)
        pooled = by_class.sum(axis=0)
        state = super().update(state, question, replace(total, arrays={"frequencies": pooled}))
        paces, squares = _LEAST_PACE + _log_ratios(by_class), pooled * _idf(pooled, 0) ** 2
        paces /= np.maximum(paces * squares / (squares.sum() or 1) / _MOST_LOAD, 1)
        levels = np.rint(paces / _PACE_UNIT).clip(1, _LEVELS).astype(np.uint8)
        return State(state.model | {"paces": levels}, state.memory)


def _log_ratios(by_class: Array) -> Array:
    """Each class's shares are smoothed by the same amount, so an unseen word has a ratio of 1."""
    sizes = by_class.sum(axis=1)
    if not (seen := sizes > 0).any():
        return np.zeros(by_class.shape[1])
    shares = by_class[seen] / sizes[seen, None] + _ONE_MAIL / sizes[seen].mean()
    return np.asarray(np.log(shares.max(axis=0) / shares.min(axis=0)))


def _idf(frequencies: Array, noise: float) -> Array:
    """The constants for a noisy sum were fixed on Enron's validation rows."""
    top = max(frequencies.max(), noise)
    if not noise:
        return np.asarray(1 + np.log((top + _ONE_MAIL) / (frequencies + _ONE_MAIL)))
    # A word that drowns in the noise is too rare to learn from, the more so the less mail there is.
    half_weight_at = noise * min(50 * noise / top, 3)
    seen = frequencies**2 / (frequencies**2 + half_weight_at**2)
    return np.asarray(seen * np.log1p(top / np.maximum(frequencies, 2 * noise)) ** 1.5)


def weighted(model: Arrays, x: Features) -> Features:
    """Sparse rows times the model's `idf`, if it has one, and then of unit L2 norm or zero.

    The server sends the weights. Whatever they are, no norm exceeds 1 and no row causes an error.
    """
    if "idf" not in model:
        return x
    values = times_idf(to_arrays(x), _levels(model, "idf", x.shape[1]))
    return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape)


def paces_in(model: Arrays, buckets: int) -> Array:
    """What multiplies each bucket's learning rate. It is 1 where no survey has found it."""
    if "paces" not in model:
        return np.ones(buckets, np.float32)
    return _levels(model, "paces", buckets) * np.float32(_PACE_UNIT)


def _levels(model: Arrays, name: str, buckets: int) -> Array:
    if model[name].shape != (buckets,) or model[name].dtype != np.uint8:
        raise RefusalError(f"the {name} must be one byte for each bucket")
    return model[name]
