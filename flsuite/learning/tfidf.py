"""Hashed words weighted by inverse document frequency, from sums that the federation adds up."""

import numpy as np
from scipy import sparse

from flclassificationdata.errors import RefusalError
from flclassificationdata.features.mail import times_idf
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema, to_arrays
from flsuite.classifier import Answer, Part, Question, State, Step, Total

# Every question carries the weights, so each takes one byte. Only their ratios matter.
_LEVELS = 255
_ONE_MAIL = 0.1  # what a mail of a hundred words adds to the frequency of each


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
    if model["idf"].shape != x.shape[1:] or model["idf"].dtype != np.uint8:
        raise RefusalError("the idf must be one byte for each bucket")
    values = times_idf(to_arrays(x), model["idf"])
    return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape)
