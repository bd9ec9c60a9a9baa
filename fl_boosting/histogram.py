"""All sites grow a batch of trees together, a level a round.

Every level takes a Newton step, and the next round's gradients are taken after it. So a round does
the work of several boosting steps, and few rounds are needed.

Answers are whole numbers, and nothing else depends on who holds a row. So the model is exactly the
one that the pooled rows give.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from fl_boosting.progress import Progress
from fl_boosting.splits import best_splits
from fl_boosting.surveys import surveys
from fl_boosting.trees import BY_TREE, Boosting, joined, margins, on_grid, some_trees
from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Earlier, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.outcome_scale import LIMITS, SCALE
from flsuite.settings import Settings

_LARGEST_STEP = 4.0  # Newton's overshoots where the model is sure, and wrong
_LEAST_GAIN = 1e-3  # in validation loss, as a share of it
_FEWEST_CANDIDATES = 2  # with one column, a split would have no choice
_ANSWER_SIZE = 2**20  # the most sums that a round asks for, if the roots need no more
_CELLS = 2**20  # of rows, trees and values, that a site works on at once


@dataclass
class _Stage:
    level: int = 0  # that the last batch has reached; 0 before a new batch
    validating: int = 0  # whether validation rows are still left out
    best: int = 0  # the number of trees with the lowest validation loss
    batches: int = 0  # that are still to be finished, at most


class HistogramBoosting(Boosting):
    """The server's memory holds the `stage`, and the `weights` (sums of Hessians) of a level.

    A question adds to the model the `stage`, the (asked,) `open` nodes of the level, and each
    tree's (batch, candidates) `drawn` columns. The answer's `sums` are (asked, candidates,
    bins + 1, 2 outputs). Its `losses` on validation rows are of the best trees so far, and of all.
    """

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.validates = self.options.validation > 0 and self.size.batches > 1
        rng = stream(settings.seed, "validation rows")
        self._keys = rng.integers(2**64, size=1 + schema.width, dtype=np.uint64) | np.uint64(1)
        self._progress: dict[str, Progress] = {}  # by site

    @property
    def surveys(self) -> Sequence[Step]:
        return surveys(self.settings, self.schema, self.columns)

    @property
    def rounds(self) -> int:
        return self.size.batches * self.size.depth + self.validates

    def start(self, rng: np.random.Generator) -> State:
        edges = {"edges": np.zeros((0, self.columns.bins - 1), np.float32)}
        return State(self.blank(0) | edges | ({} if self.schema.classes else self.no_prior))

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        """Early stopping takes back none of the earlier trees."""
        model, stage = super().go_on(fresh, earlier).model, self._stage({})
        stage.best = len(model["value"])
        return State(model, {"stage": np.array(astuple(stage))})

    def finished(self, state: State) -> bool:
        return not self._stage(state.memory).batches

    def question(self, state: State, number: int) -> Question:
        stage, batch, columns = self._stage(state.memory), self.size.batch, len(self.columns)
        model = state.model | {"edges": state.memory.get("edges", state.model["edges"])}
        lots = stream(self.settings.seed, "columns", number).random((batch, columns))
        candidates = max(math.ceil(self.options.column_share * columns), _FEWEST_CANDIDATES)
        drawn = lots.argsort(axis=1)[:, :candidates]
        if stage.level:
            weights = state.memory["weights"]
            room = _ANSWER_SIZE // (drawn.shape[1] * (self.columns.bins + 1) * 2 * self.outputs)
            heaviest = np.argsort(-weights, kind="stable")[: max(room, batch)]
            enough = max(np.sum(weights >= 2 * self.options.min_child_weight), 1)
            asked = np.sort(heaviest[:enough])
        else:
            model, asked = joined(model, self.blank(batch)), np.arange(batch)
        more = {"stage": np.array(astuple(stage)), "open": asked, "drawn": np.sort(drawn)}
        return Question(number, model | more)

    def layout(self, question: Question) -> dict[str, Part]:
        asked, candidates = len(question.arrays["open"]), question.arrays["drawn"].shape[1]
        shape = (asked, candidates, self.columns.bins + 1, 2 * self.outputs)
        own = self.objective
        parts = {"sums": Part(shape, per_row=own.largest_pair * own.unit)}
        if self._judges(self._stage(question.arrays), question.arrays):
            parts["losses"] = Part((2,), per_row=own.largest_loss * own.unit)
        return parts

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        asked, stage, batch = question.arrays, self._stage(question.arrays), self.size.batch
        self.check(asked)
        known = self._progress.get(site.name)
        if not (known and known.fits(rows.x, asked)):
            known = Progress.of(rows, asked, self.columns, self._keys)
        grown, growing = (some_trees(asked, s) for s in (slice(-batch), slice(-batch, None)))
        self._progress[site.name] = known = known.at(grown, growing, stage.level)
        assert known.nodes is not None

        values = growing["value"][:, :: 2 ** (self.size.depth - stage.level)]
        by_growing = values.reshape(-1, self.outputs).take(known.nodes, axis=0)
        now = asked["prior"] + known.by_grown + by_growing.sum(axis=0, dtype=float)
        pairs = self.objective.pairs(asked, now, rows.y)  # sums stay exact up to 2**29 rows
        held = np.flatnonzero(known.lots < self.options.validation * stage.validating)
        pairs[held] = 0
        places = np.full(batch << stage.level, len(asked["open"]))
        places[asked["open"]] = np.arange(len(asked["open"]))
        shape = self.layout(question)["sums"].shape
        answer = {
            "sums": _histograms(known.bins, asked["drawn"], places.take(known.nodes), pairs, shape)
        }
        if self._judges(stage, asked):
            best = margins(some_trees(asked, slice(stage.best)), known.bins.take(held, axis=1))
            losses = [self.objective.loss(asked, m, rows.y[held]) for m in (best, now[held])]
            answer["losses"] = np.array(losses)
        return Answer(answer)

    def update(self, state: State, question: Question, total: Total) -> State:
        asked, stage, batch = question.arrays, self._stage(question.arrays), self.size.batch
        kept = (*BY_TREE, "edges", "prior", SCALE, LIMITS)
        model = {name: asked[name].copy() for name in kept if name in asked}
        if self._judges(stage, asked):
            (before, now), trees = total["losses"], len(model["value"]) - batch
            if now <= before * (1 - _LEAST_GAIN):
                stage.best = trees
            if stage.batches == 1 or trees - stage.best >= self.options.patience * batch:
                # One last batch learns from the validation rows too.
                stage = _Stage(best=stage.best, batches=1)
                return State(
                    some_trees(model, slice(stage.best)), {"stage": np.array(astuple(stage))}
                )
        weights = self._deepen(some_trees(model, slice(-batch, None)), stage.level, asked, total)
        stage.level = (stage.level + 1) % self.size.depth
        stage.batches -= not stage.level
        return State(model, {"stage": np.array(astuple(stage)), "weights": weights})

    def _deepen(self, growing: Arrays, level: int, asked: Arrays, total: Total) -> Array:
        """Split the open nodes and add their children's steps, in place. Gives the new weights."""
        tree, node = np.divmod(asked["open"], 2**level)
        sums = np.ascontiguousarray(np.moveaxis(total["sums"], -1, 0)) / self.objective.unit
        sums = sums.reshape(2, self.outputs, *sums.shape[1:])
        splits = best_splits(sums, asked["drawn"][tree], self.columns, self.options)
        growing["column"][tree, 2**level - 1 + node] = splits.column
        growing["right"][tree, 2**level - 1 + node] = np.packbits(splits.right, axis=1)

        gradients, hessians = np.moveaxis(splits.children, 1, -1)
        steps = np.clip(-gradients / (hessians + self.options.l2), -_LARGEST_STEP, _LARGEST_STEP)
        below = growing["value"].reshape(self.size.batch << level, 2, -1, self.outputs)
        below[asked["open"]] += on_grid(steps * self.size.learning_rate / self.size.batch)[
            :, :, None
        ]
        weights = np.zeros((len(below), 2))
        weights[asked["open"]] = hessians.sum(axis=-1)
        return weights.ravel()

    def _stage(self, arrays: Arrays) -> _Stage:
        if "stage" in arrays:
            return _Stage(*arrays["stage"].tolist())
        return _Stage(validating=self.validates, batches=self.size.batches)

    def _judges(self, stage: _Stage, model: Arrays) -> bool:
        """Whether a batch has just been finished, and is now tried on the validation rows."""
        return bool(stage.validating) and not stage.level and len(model["value"]) > self.size.batch


def _histograms(
    bins: Array, drawn: Array, places: Array, pairs: Array, shape: tuple[int, ...]
) -> Array:
    """The rows' `pairs` summed by node, column and bin.

    `places` is (trees, rows). The place after the last asked one takes the rows of closed nodes.
    Two neighbouring values are added as one complex number, which halves the passes over the rows.
    """
    asked, candidates, width, values = shape
    sums = np.zeros((candidates, values // 2, (asked + 1) * width), complex)
    block = _CELLS // (len(drawn) * values) + 1
    for first in range(0, len(pairs), block):
        some = slice(first, first + block)
        addends = np.tile(np.ascontiguousarray(pairs[some].view(complex).T), len(drawn))
        starts = places[:, some] * width
        for of_candidate, columns in zip(sums, drawn.T, strict=True):
            cells = (starts + bins[columns, some]).ravel()
            for histogram, own in zip(of_candidate, addends, strict=True):
                np.add.at(histogram, cells, own)
    by_node = sums.reshape(candidates, -1, asked + 1, width).transpose(2, 0, 3, 1)
    return by_node[:asked].copy().view(float)
