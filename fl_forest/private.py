"""`record` privacy: complete trees with random splits, and one round of noisy leaf counts.

The splits depend only on the seed and the features' ranges, so they cost no privacy (Jagannathan,
Pillaipakkamnatt and Wright, 2009). One row, added or removed, moves one count of each tree by 1.
"""

from collections.abc import Sequence

import numpy as np

from fl_forest.trees import Forest, all_leaves
from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Part, Question, State, Step, Total, only
from flsuite.learning.bins import TOP, as_float32
from flsuite.learning.column_survey import filled, range_surveys, read_features
from flsuite.learning.ranges import clipping_range

# A split falls on its range by Beta(a, a). Rows crowd in the middle, but trees must also differ.
_CENTRING = 2.0
_SHRINKAGE = 4.0  # a parent's vote weighs as many rows as this many standard deviations of noise


class PrivateForest(Forest):
    """A question holds the (trees, 2**depth - 1) `feature` and `threshold`, level after level.

    It does not say how nodes are linked, so no question can make a row count twice in a tree.
    """

    @property
    def surveys(self) -> Sequence[Step]:
        return range_surveys(self.settings, self.schema, fills=True)

    def question(self, state: State, number: int) -> Question:
        low, high = clipping_range(self.schema, state.model)
        rng = stream(self.settings.seed, "splits")
        read = read_features(self.schema, state.model)
        feature = read[rng.integers(len(read), size=(self.trees, 2**self.depth - 1))]
        threshold = np.empty(feature.shape)
        for level in range(self.depth):
            nodes = np.arange(2**level - 1, 2 ** (level + 1) - 1)
            own = feature[:, nodes]
            least, most = low[own], high[own]
            # A split outside what its ancestors have left of the range would part nothing.
            above = nodes
            for _ in range(level):
                above, went_right = np.divmod(above - 1, 2)
                same, cut = feature[:, above] == own, threshold[:, above]
                least = np.where(same & (went_right == 1), np.maximum(least, cut), least)
                most = np.where(same & (went_right == 0), np.minimum(most, cut), most)
            threshold[:, nodes] = least + (most - least) * rng.beta(_CENTRING, _CENTRING, own.shape)
        splits = {"feature": feature.astype(self.feature_type), "threshold": as_float32(threshold)}
        return Question(number, splits | only(state.model, "fill"))

    def layout(self, question: Question) -> dict[str, Part]:
        shape = (self.trees, 2**self.depth, self.classes)
        return {"counts": Part(shape, per_row=1, sensitivity=self.trees**0.5)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        self._check_features(question.arrays)
        feature = question.arrays["feature"].astype(self.feature_type)
        trees = self._linked(question.arrays | {"feature": feature})
        counts = np.zeros((len(trees["jump"]), self.classes), np.int64)
        for leaves in all_leaves(trees, as_float32(filled(self.schema, question.arrays, rows.x))):
            np.add.at(counts.ravel(), (leaves * self.classes + rows.y).ravel(), 1)
        by_tree = counts.reshape(self.trees, -1, self.classes)
        return Answer({"counts": by_tree[:, -(2**self.depth) :]})

    def update(self, state: State, question: Question, total: Total) -> State:
        counts, noise = total["counts"], total.noise["counts"]
        value = _votes(counts, noise).reshape(-1, self.classes)
        trees = self._linked(question.arrays) | {"value": value.astype(np.float32)}
        shares = _shares(counts, noise) if self.classes == 2 else {}
        return State(trees | only(question.arrays, "fill"), shares)

    def predict(self, model: Arrays, x: Features) -> Array:
        self._check_features(model)  # for noisy scores, whose model comes from the server
        return super().predict(model, x)

    def _check_features(self, splits: Arrays) -> None:
        """`descend` would read any other from another row, and one row could then move many."""
        if not np.isin(splits["feature"], np.arange(self.schema.width)).all():
            raise RefusalError("the question splits on a feature that the data lacks")

    def _linked(self, splits: Arrays) -> Arrays:
        """The trees without their votes. In each, node i has the children 2i + 1 and 2i + 2."""
        inner = 2**self.depth - 1

        def with_leaves(by_inner: Array, leaf: float) -> Array:
            nodes = np.full((self.trees, 2 * inner + 1), leaf, by_inner.dtype)
            nodes[:, :inner] = by_inner
            return nodes.ravel()

        return {
            "roots": np.arange(self.trees, dtype=np.int32) * (2 * inner + 1),
            "feature": with_leaves(splits["feature"], 0),
            "threshold": with_leaves(splits["threshold"].astype(np.float32), float(TOP)),
            "jump": with_leaves(np.arange(1, inner + 1, dtype=np.int32), 0),
        }


def _shares(counts: Array, noise: float) -> Arrays:
    """The second class's share of the rows, and of the votes that they get.

    A leaf's noise is in its rows and in its vote. A random probe measures what that adds to their
    product (Ramani, Blu and Unser, 2008).
    """
    leaves, rows = counts.shape[1], max(counts.sum(), 1)
    probe = np.random.default_rng(0).normal(0, noise, counts.shape)
    votes, moved = (_votes(counts + far * probe, noise)[:, -leaves:, 1] for far in (0, 0.01))
    summed = (counts.sum(axis=2) * votes - probe.sum(axis=2) * (moved - votes) / 0.01).sum()
    share = max(counts[..., 1].sum(), 1) / rows
    return {"class share": np.array([share]), "mean probability": np.array([summed / rows])}


def _votes(counts: Array, noise: float) -> Array:
    """(trees, nodes, classes) probabilities from noisy (trees, leaves, classes) counts.

    Each node leans towards its parent, the more so the fewer rows it has beside the noise.
    """
    trees, leaves, classes = counts.shape
    votes = [np.full((trees, 1, classes), 1 / classes)]
    for level in range(leaves.bit_length()):
        own = np.maximum(counts.reshape(trees, 2**level, -1, classes).sum(axis=2), 0)
        doubt = 1 + _SHRINKAGE * noise * (leaves / 2**level) ** 0.5
        blend = own + doubt * votes[-1].repeat(2 if level else 1, axis=1)
        votes.append(blend / blend.sum(axis=2, keepdims=True))
    return np.concatenate(votes[1:], axis=1)
