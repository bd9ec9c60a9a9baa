"""Hierarchical shrinkage (Agarwal et al., ICML 2022), as strong as the out-of-bag rows ask for.

A split of n rows keeps n / (n + strength) of the change that it makes to the class probabilities.
So deep trees keep their detail where it is signal, and lose it where it is noise.
"""

import numpy as np

from fl_forest.bootstrap import Bootstrap
from fl_forest.histogram import HistogramForest
from fl_forest.trees import descend
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Answer, Part, Question, State, Total
from flsuite.learning.bins import as_float32

STRENGTHS = (0, 1, 4, 16, 64, 256, 1024, 4096)
_UNITS = 2**10  # in a squared error of 1. Whole numbers add up alike, whoever holds a row


class ShrunkForest(HistogramForest):
    """Until the last round, the model also has (nodes,) `rows`: how many each node drew.

    Unless `model.shrinkage` is set, one more round asks for (strengths,) `errors`: the summed
    Brier score of the rows, each predicted by the trees that did not draw it.
    """

    @property
    def rounds(self) -> int:
        return self.depth + (self.options.shrinkage is None)

    def question(self, state: State, number: int) -> Question:
        if number > self.depth:
            return Question(number, state.model)
        return super().question(State(_without_rows(state.model), state.memory), number)

    def layout(self, question: Question) -> dict[str, Part]:
        if question.round > self.depth:
            return {"errors": Part((len(STRENGTHS),), per_row=2 * _UNITS)}
        return super().layout(question)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        if question.round > self.depth:
            return Answer({"errors": self._out_of_bag_errors(question.arrays, rows)})
        return super().answer(question, rows, rng)

    def update(self, state: State, question: Question, total: Total) -> State:
        if question.round > self.depth:
            return _finished(state, STRENGTHS[total["errors"].argmin()])
        state = super().update(state, question, total)
        if question.round == self.depth and self.options.shrinkage is not None:
            return _finished(state, self.options.shrinkage)
        return state

    def _leaves(self, counts: Array) -> Arrays:
        return super()._leaves(counts) | {"rows": counts.sum(axis=1).astype(np.float32)}

    def _out_of_bag_errors(self, model: Arrays, rows: Rows) -> Array:
        x = as_float32(rows.x)
        sample, reached = Bootstrap(self.settings.seed, self.trees, x, rows.persons), []
        for tree, root in enumerate(model["roots"]):
            unseen = np.flatnonzero(sample.draws(slice(tree, tree + 1))[0] == 0)
            reached.append((unseen, descend(model, x, np.full(len(unseen), root), unseen)))
        voters = np.bincount(np.concatenate([unseen for unseen, _ in reached]), minlength=len(x))
        errors = []
        for strength in STRENGTHS:
            value, votes = shrunk(model, strength), np.zeros((len(x), self.classes))
            for unseen, leaves in reached:
                votes[unseen] += value.take(leaves, axis=0)
            votes /= np.maximum(voters, 1)[:, None]
            votes[np.arange(len(x)), rows.y] -= 1
            errors.append(np.rint(_UNITS * (votes**2).sum(axis=1))[voters > 0].sum())
        return np.array(errors, np.int64)


def shrunk(model: Arrays, strength: float) -> Array:
    """The (nodes, classes) probabilities, from the roots down."""
    plain, jump = model["value"], model["jump"]
    if not strength:
        return plain
    value, level = plain.copy(), model["roots"]
    while len(parents := level[jump[level] > 0]):
        kept = (model["rows"][parents] / (model["rows"][parents] + np.float32(strength)))[:, None]
        left = parents + jump[parents]
        for children in (left, left + 1):
            value[children] = value[parents] + kept * (plain[children] - plain[parents])
        level = np.unique([left, left + 1])
    return np.asarray(np.maximum(value, 0))  # only rounding can leave one below


def _finished(state: State, strength: float) -> State:
    model = _without_rows(state.model) | {"value": shrunk(state.model, strength)}
    return State(model, state.memory)


def _without_rows(model: Arrays) -> Arrays:
    return {name: array for name, array in model.items() if name != "rows"}
