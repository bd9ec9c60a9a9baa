"""Private scaling of a table's columns, which makes use of what their encoding says."""

import numpy as np

from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total, without
from flsuite.learning.ranges import clipping_range

# Before any row is seen, of a number that is scaled to ±1: the variance of its mean, and its own
# variance with the standard deviation of that guess.
_MEANS_VARIANCE = 0.3
_VARIANCE, _VARIANCE_STD = 0.15, 0.15
_LEAST_VARIANCE = 1e-10
FLAG_SCALE = 0.5  # the standard deviation of a fair coin, so that no rare category is magnified


def with_scaling(state: State, **arrays: Array) -> State:
    """In place of the range that a survey has found."""
    scaling = {name: array.astype(np.float32) for name, array in arrays.items()}
    return State(without(state.model, "low", "high") | scaling)


class ColumnMoments(Step):
    """The count, the sums of z, and for numbers the sums of z**2 - 1/2.

    A number's z is scaled to [-1, 1], and 0 in an empty cell. A flag's z is the flag, of which a
    column sets one at most. So a row's z has a squared length of at most one for each column.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema, roles = schema, np.array(schema.roles)
        self.numbers = np.flatnonzero(roles == "number")
        self.marks = np.flatnonzero(roles == "gap")  # each follows its number
        self.length = float(len(self.numbers) + np.sum(roles == "first category")) ** 0.5

    def layout(self, question: Question) -> dict[str, Part]:
        numbers = len(self.numbers)
        parts = {
            "counts": Part((1,), per_row=1, sensitivity=1, share=0.1),
            "sums": Part((self.schema.width,), per_row=1, sensitivity=self.length, share=0.5),
        }
        squares = Part((numbers,), per_row=0.5, sensitivity=numbers**0.5 / 2, share=0.4)
        return parts | ({"squares": squares} if numbers else {})

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        low, high = clipping_range(self.schema, question.arrays)
        z = np.nan_to_num(np.clip((rows.x - low) / (high - low), 0, 1)).astype(np.float64)
        z[:, self.numbers] = 2 * z[:, self.numbers] - 1
        z[:, self.marks - 1] *= 1 - z[:, self.marks]
        # A row that the encoder made is never too long, but an answer does not rest on that.
        z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True) / self.length, 1)
        arrays = {"counts": np.array([len(rows)]), "sums": z.sum(axis=0)}
        if len(self.numbers):
            arrays["squares"] = (z[:, self.numbers] ** 2 - 0.5).sum(axis=0)
        return Answer(arrays)

    def update(self, state: State, question: Question, total: Total) -> State:
        low, high = clipping_range(self.schema, question.arrays)
        rows, noise = max(total["counts"][0], 1 + total.noise["counts"]), total.noise["sums"]
        # A share that noise alone could have made counts as none.
        shares = np.clip(np.where(total["sums"] > noise, total["sums"] / rows, 0), 0, 1)
        centre, scale = shares.copy(), np.full(self.schema.width, FLAG_SCALE)
        squares = shares * (1 - shares) / FLAG_SCALE**2  # of each feature, once it is scaled
        if len(numbers := self.numbers):
            filled = np.ones(self.schema.width)
            filled[self.marks - 1] -= shares[self.marks]
            mean, variance = self._moments(total, rows, np.maximum(filled[numbers] * rows, 1))
            half = (high - low)[numbers] / 2
            centre[numbers], scale[numbers] = low[numbers] + half * (mean + 1), half * variance**0.5
            squares[numbers] = filled[numbers]
        # The clip and the rate are set for rows with a squared length of their width.
        scale *= (max(squares.sum(), 1) / self.schema.width) ** 0.5
        model = with_scaling(state, centre=centre, scale=scale, least=low, most=high).model
        return State(model | ({"marks": self.marks} if len(self.marks) else {}))

    def _moments(self, total: Total, rows: float, filled: Array) -> tuple[Array, Array]:
        """Of the numbers in cells that are not empty. Each leans on its prior as noise demands."""
        doubt = total.noise["sums"] / filled
        mean = total["sums"][self.numbers] / filled
        mean = np.clip(mean * _MEANS_VARIANCE / (_MEANS_VARIANCE + doubt**2), -1, 1)
        variance = np.clip((total["squares"] + rows / 2) / filled - mean**2, 0, 1)
        error = np.hypot(total.noise["squares"], total.noise["counts"] / 2) / filled
        error = np.hypot(error, 2 * mean * doubt)
        trust = _VARIANCE_STD**2 / (_VARIANCE_STD**2 + error**2)
        variance = trust * variance + (1 - trust) * _VARIANCE
        return mean, variance + error * trust**0.5 + _LEAST_VARIANCE
