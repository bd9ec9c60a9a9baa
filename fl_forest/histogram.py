"""`histogram`: all sites grow the same trees together, a level a round.

Answers are whole numbers, and nothing else depends on who holds a row. So the forest is exactly
the one that the pooled rows give.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from fl_forest.bootstrap import MOST_DRAWS, Bootstrap
from fl_forest.drawn import Drawn
from fl_forest.splits import best_splits, impurity
from fl_forest.trees import Forest, tree_blocks
from flclassificationdata.rows import Array, Arrays, Rows
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.learning.bins import TOP, as_float32, binned, edge_surveys

_BINS = 32
_SMALL, _MOST_KEPT = 2**17, 16  # pairs of a tree and a row at one site, and such sites
_SEARCH_SIZE = 2**16  # counts searched at once, so that they stay in the processor's cache


class HistogramForest(Forest):
    """The server's memory holds the bins' `edges`, and each node's `impurity` while it is a leaf.

    A question adds to the model the `edges`, the (asked,) `open` leaves, and their
    (asked, candidates) `candidates`. The answer is (classes, asked, candidates, bins) `counts`.
    """

    @property
    def bins(self) -> int:
        return self.options.bins or _BINS

    @property
    def surveys(self) -> Sequence[Step]:
        return edge_surveys(self.schema.width, self.bins)

    @property
    def rounds(self) -> int:
        return self.depth

    def start(self, rng: np.random.Generator) -> State:
        roots = np.arange(self.trees, dtype=np.int32)
        return State({"roots": roots} | self._leaves(np.zeros((self.trees, self.classes))))

    def question(self, state: State, number: int) -> Question:
        edges = state.memory["edges"]
        varying = np.flatnonzero(edges[:, 0] < TOP)
        features = varying if len(varying) else np.zeros(1, int)  # the roots still need counting
        candidates = min(self.candidates, len(features))
        if number == 1:
            asked = state.model["roots"]
        else:
            room = self.options.answer_size // (self.classes * candidates * self.bins)
            asked = _most_impure(state.memory["impurity"], max(room, self.trees))
        lots = stream(self.settings.seed, "candidates", number).random((len(asked), len(features)))
        drawn = features[lots.argsort(axis=1)[:, :candidates]].astype(self.feature_type)
        return Question(number, state.model | {"edges": edges, "open": asked, "candidates": drawn})

    def layout(self, question: Question) -> dict[str, Part]:
        shape = (self.classes, *question.arrays["candidates"].shape, self.bins)
        return {"counts": Part(shape, per_row=MOST_DRAWS)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        counts = np.zeros(self.layout(question)["counts"].shape, np.uint32)
        if counts.size:
            self._count(question.arrays, rows, counts)
        return Answer({"counts": counts.astype(np.min_scalar_type(counts.max(initial=0)))})

    def update(self, state: State, question: Question, total: Total) -> State:
        counts, asked = total["counts"], question.arrays["open"]
        model = {name: array.copy() for name, array in state.model.items()}
        if question.round == 1:
            at_roots = counts[:, :, 0].sum(axis=2).T
            model |= self._leaves(at_roots)
            impurities = [impurity(at_roots)]
        else:
            impurities = [state.memory["impurity"].copy()]

        parts, end = [model], len(model["jump"])
        size = max(1, _SEARCH_SIZE * len(asked) // max(counts.size, 1))
        for first in range(0, len(asked), size):
            splits = best_splits(counts[:, first : first + size])
            parents = asked[first + splits.nodes]
            feature = question.arrays["candidates"][first + splits.nodes, splits.candidate]
            model["feature"][parents] = feature
            model["threshold"][parents] = state.memory["edges"][feature, splits.edge]
            model["jump"][parents] = end + 2 * np.arange(len(parents)) - parents
            impurities[0][parents] = 0
            children = splits.children.reshape(-1, self.classes)
            parts.append(self._leaves(children))
            impurities.append(impurity(children))
            end += len(children)
        grown = {name: np.concatenate([p[name] for p in parts if name in p]) for name in model}
        return State(grown, state.memory | {"impurity": np.concatenate(impurities)})

    def _count(self, asked: Arrays, rows: Rows, counts: Array) -> None:
        """Add each row that a tree drew to the histograms of the open leaf that it reaches."""
        places = np.full(len(asked["jump"]), -1)
        places[asked["open"]] = np.arange(len(asked["open"]))
        by_candidate = np.ascontiguousarray(asked["candidates"].T)
        for bins, drawn in self._reached(asked, rows):
            assert drawn.leaf is not None
            is_open = np.flatnonzero((place := places.take(drawn.leaf)) >= 0)
            row, weight, place = (own.take(is_open) for own in (drawn.row, drawn.weight, place))
            starts = row * bins.shape[1]
            cells = (rows.y.take(row) * counts.shape[1] + place) * counts[0, 0].size
            for features in by_candidate:
                np.add.at(counts.ravel(), cells + bins.take(starts + features.take(place)), weight)
                cells += self.bins

    def _reached(self, asked: Arrays, rows: Rows) -> Iterable[tuple[Array, Drawn]]:
        """The rows' bins, and where the rows stand in one block of trees after another."""
        x, edges, persons = as_float32(rows.x), asked["edges"], rows.persons
        if len(x) * max(self.trees, x.shape[1]) > _SMALL:
            bins = binned(x, edges)
            return ((bins, drawn.in_model(asked, x)) for drawn in self._draws(x, persons))
        key = tuple(b"" if own is None else own.tobytes() for own in (x, edges, persons))
        bins, blocks = self._kept.get(key) or (binned(x, edges), list(self._draws(x, persons)))
        blocks = [drawn.in_model(asked, x) for drawn in blocks]
        if key in self._kept or len(self._kept) < _MOST_KEPT:
            self._kept[key] = bins, blocks
        return ((bins, drawn) for drawn in blocks)

    def _draws(self, x: Array, persons: Array | None) -> Iterator[Drawn]:
        sample = Bootstrap(self.settings.seed, self.trees, x, persons)
        for block in tree_blocks(self.trees, len(x)):
            draws = sample.draws(block)
            if not self.options.bootstrap:
                draws.fill(1)
            tree, row = np.nonzero(draws > 0)
            yield Drawn(tree + block.start, row, draws[tree, row])

    @cached_property
    def _kept(self) -> dict[tuple[bytes, ...], tuple[Array, list[Drawn]]]:
        return {}

    def _leaves(self, counts: Array) -> Arrays:
        """New nodes for (nodes, classes) counts. A tree that drew no row favours no class."""
        votes = counts + ~counts.any(axis=1, keepdims=True)
        return {
            "feature": np.zeros(len(counts), self.feature_type),
            "threshold": np.full(len(counts), TOP),
            "jump": np.zeros(len(counts), np.int32),
            "value": (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32),
        }


def _most_impure(impurities: Array, room: int) -> Array:
    """The leaves to ask about. Any that find no room, or no split, stay for the next round."""
    mixed = np.flatnonzero(impurities > 0)
    return np.sort(mixed[np.argsort(-impurities[mixed], kind="stable")[:room]]).astype(np.int32)
