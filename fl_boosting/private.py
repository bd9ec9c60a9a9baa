"""`record` privacy: batches of random trees with noisy Newton leaves (Maddock et al., 2022).

The splits depend only on the seed and the features' ranges, so they cost no privacy. One row, added
or removed, adds its gradient and its Hessian to one leaf of each tree in a round's batch.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from fl_boosting.trees import Boosting, descend, joined, margins, on_grid, some_trees
from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flclassificationdata.seeds import stream
from flsuite.classifier import NOISY_ROWS, Answer, Part, Question, State, Step, Total
from flsuite.learning.bins import as_float32
from flsuite.learning.column_survey import range_surveys
from flsuite.learning.outcome_surveys import outcome_surveys
from flsuite.learning.ranges import clipping_range

_FINEST = 1 / 50  # of a range. So near to 0 bins are even, and further out they widen
_SHRINKAGE = 4.0  # standard deviations of noise that are added to each sum of Hessians
_LARGEST_STEP = 2.0
_LARGEST_VALUE = 128.0  # of a leaf; `update` gives at most 4
_HESSIANS_SHARE, _COUNT_SHARE = 0.25, 0.01  # of the gradients' budget


class PrivateBoosting(Boosting):
    """A question is the model with one more batch, whose leaves the answer sums over.

    Trees are complete and say nothing of how their nodes are linked. So whatever a question holds,
    a row reaches one leaf of each tree, and does so by its own values alone.
    """

    @property
    def surveys(self) -> Sequence[Step]:
        features = range_surveys(self.settings, self.schema)
        return [*features, *outcome_surveys(self.settings, self.schema)]

    @property
    def rounds(self) -> int:
        return self.size.batches

    def start(self, rng: np.random.Generator) -> State:
        return State(self.blank(0) | self.no_prior)

    def question(self, state: State, number: int) -> Question:
        model = state.model
        if "edges" not in model:
            (low, high), numbers = clipping_range(self.schema, model), self.columns.numbers
            edges = _edges(low[numbers], high[numbers], self.columns.bins)
            model = model | {"low": low, "high": high, "edges": edges}
        return Question(number, joined(model, self._random_trees(number)))

    def layout(self, question: Question) -> dict[str, Part]:
        shape, trees = (self.size.batch, 2**self.size.depth, self.outputs), self.size.batch
        gradient, hessian = self.objective.reach(question.arrays)
        return {
            "gradients": Part(shape, gradient.each, (trees * gradient.squared) ** 0.5),
            "hessians": Part(
                shape, hessian.each, (trees * hessian.squared) ** 0.5, share=_HESSIANS_SHARE
            ),
            "rows": Part((1,), 1, 1, share=_COUNT_SHARE),  # an update is weighed by them
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        asked, batch, depth = question.arrays, self.size.batch, self.size.depth
        self.check(asked)
        new = some_trees(asked, slice(-batch, None))
        if new["value"].shape[:2] != (batch, 2**depth):
            raise RefusalError("the question does not end in a whole batch of trees")
        bins = self.columns.binned(rows.x, asked["edges"])
        so_far = np.nan_to_num(margins(_exact(some_trees(asked, slice(-batch))), bins))
        pairs = self.objective.pairs(asked, so_far.clip(-1e3, 1e3), rows.y) / self.objective.unit
        largest = np.repeat([own.each for own in self.objective.reach(asked)], self.outputs)
        pairs = pairs.clip(-largest, largest)
        leaves = descend(new, bins, range(depth)).ravel()
        sums = [np.bincount(leaves, np.tile(own, batch), batch << depth) for own in pairs.T]
        gradients, hessians = np.split(np.stack(sums, axis=-1).reshape(batch, 2**depth, -1), 2, -1)
        return Answer({"gradients": gradients, "hessians": hessians, "rows": np.array([len(rows)])})

    def update(self, state: State, question: Question, total: Total) -> State:
        doubt = self.options.l2 + _SHRINKAGE * total.noise["gradients"]
        steps = -total["gradients"] / (np.maximum(total["hessians"], 0) + doubt)
        steps = steps.clip(-_LARGEST_STEP, _LARGEST_STEP) * self.size.learning_rate
        value = question.arrays["value"].copy()
        value[-self.size.batch :] = on_grid(steps / self.size.batch)
        rows = state.memory.get(NOISY_ROWS, 0)
        if not self.schema.classes:  # the last round may calibrate, and then counts no rows
            rows = rows + (total["rows"] - rows) / question.round
            return State(question.arrays | {"value": value}, {NOISY_ROWS: rows})
        rows = rows + total["rows"] / self.rounds
        before = state.memory.get("mean margin", np.zeros(1))
        # The Hessians stand for the leaves' rows. Their noise is in the steps too (Stein's lemma),
        # and their sum is known better from the count of rows.
        weights, chance = total["hessians"][..., 0], expit(before)
        weights = weights + (weights > 0) * total.noise["hessians"] ** 2 / (abs(weights) + doubt)
        expected = self.size.batch * chance * (1 - chance) * rows * self.rounds / question.round
        summed = max(expected[0], total["hessians"].sum(), doubt)
        margin = before + (weights * steps[..., 0]).sum() / summed
        return State(question.arrays | {"value": value}, {"mean margin": margin, NOISY_ROWS: rows})

    def mean_probability(self, state: State) -> float | None:
        margin = state.memory.get("mean margin")
        return None if margin is None else float(expit(margin[0]))

    def predict(self, model: Arrays, x: Features) -> Array:
        return super().predict(_exact(model), x)

    def _random_trees(self, number: int) -> Arrays:
        """A number is cut at any edge. Each category, and the empty cells, go to either side."""
        rng, trees = stream(self.settings.seed, "splits", number), self.blank(self.size.batch)
        shape, bins = trees["column"].shape, self.columns.bins
        trees["column"][:] = rng.integers(len(self.columns), size=shape)
        right = rng.random((*shape, bins + 1)) < 0.5
        numbers = trees["column"] < len(self.columns.numbers)
        right[numbers, :-1] = np.arange(bins) > rng.integers(bins - 1, size=(numbers.sum(), 1))
        return trees | {"right": np.packbits(right, axis=-1)}


def _exact(model: Arrays) -> Arrays:
    """With values whose sums are exact, as an honest server's are already.

    Trees are added in an order that depends on the number of rows. With other values, one more row
    could therefore change the margins of all.
    """
    return model | {"value": on_grid(model["value"].clip(-_LARGEST_VALUE, _LARGEST_VALUE))}


def _edges(low: Array, high: Array, bins: int) -> Array:
    """(numbers, bins - 1). Amounts crowd near 0, and a range far from 0 is cut almost evenly."""
    unit = _FINEST * (high - low)
    even = np.linspace(np.arcsinh(low / unit), np.arcsinh(high / unit), bins + 1, axis=1)
    return as_float32(np.sinh(even[:, 1:-1]) * unit[:, None])
