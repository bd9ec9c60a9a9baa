"""Hierarchical shrinkage (Agarwal et al., ICML 2022), as strong as the out-of-bag rows ask for.

A split of n rows keeps n / (n + strength) of the change that it makes to the class probabilities.
So deep trees keep their detail where it is signal, and lose it where it is noise.
This happens in the last round. If that is skipped for want of sites, the trees stay unshrunk.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fl_forest.bootstrap import Bootstrap
from fl_forest.histogram import HistogramForest
from fl_forest.trees import descend, tree_blocks
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Answer, Part, Question, State, Total, without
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
        return super().question(State(without(state.model, "rows"), state.memory), number)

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
        voters, errors = np.zeros(len(x), int), []
        for block in tree_blocks(self.trees, len(x)):
            tree, row = np.nonzero(sample.draws(block) == 0)
            reached.append((row, descend(model, x, model["roots"][block].take(tree), row)))
            voters += np.bincount(row, minlength=len(x))
        for value in shrunk(model, STRENGTHS):
            votes = np.zeros((self.classes, len(x)))
            for row, leaves in reached:
                for of_class, own in zip(votes, value.take(leaves, axis=0).T, strict=True):
                    of_class += np.bincount(row, own, len(x))
            votes /= np.maximum(voters, 1)
            votes[rows.y, np.arange(len(x))] -= 1
            errors.append(np.rint(_UNITS * (votes**2).sum(axis=0))[voters > 0].sum())
        return np.array(errors, np.int64)


def shrunk(model: Arrays, strengths: Sequence[float]) -> Iterator[Array]:
    """For each strength, the (nodes, classes) probabilities, from the roots down."""
    plain, jump = model["value"], model["jump"]
    levels, level = [], model["roots"]
    while len(parents := level[jump.take(level) > 0]):
        left, below = parents + jump.take(parents), np.zeros(len(jump), bool)
        children, parents = np.concatenate([left, left + 1]), np.concatenate([parents, parents])
        levels.append((parents, children, plain.take(children, 0) - plain.take(parents, 0)))
        below[children] = True  # each once, even in a damaged model
        level = np.flatnonzero(below)
    for strength in strengths:
        value = plain.copy()
        kept = model["rows"] / np.maximum(model["rows"] + np.float32(strength), 1)
        for parents, children, change in levels if strength else ():
            value[children] = value.take(parents, 0) + kept.take(parents)[:, None] * change
        yield np.maximum(value, 0)  # only rounding can leave one below


def _finished(state: State, strength: float) -> State:
    (value,) = shrunk(state.model, [strength])
    return State(without(state.model, "rows") | {"value": value}, state.memory)
