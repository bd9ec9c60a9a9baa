"""The range of each feature: public where the data has one, and otherwise asked of the sites."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total

_POWERS = 2.0 ** np.arange(-20, 65)
EDGES = np.concatenate([-_POWERS[::-1], _POWERS])
ZERO = len(EDGES) // 2 - 1  # the bin around 0
_FALSE_ALARMS = 0.001  # the chance that noise alone widens any range


class RangeSurvey(Step):
    """A histogram of each feature over powers of two. Its range spans the bins above the noise.

    The bins depend on no data, so noise on the counts pays for the ranges. Without noise the
    ranges hold every row.
    """

    def __init__(self, width: int, asked: Sequence[int] | None = None) -> None:
        """Only the `asked` features are surveyed, if they are given."""
        self.width, self.asked = width, slice(None) if asked is None else list(asked)
        self.shape = (width if asked is None else len(asked), len(EDGES) - 1)

    def layout(self, question: Question) -> dict[str, Part]:
        return {"bins": Part(self.shape, per_row=1, sensitivity=self.shape[0] ** 0.5)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        width, bins = self.shape
        x = rows.x[:, self.asked]
        cells = np.searchsorted(EDGES[1:-1], x, side="right") + bins * np.arange(width)
        counts = np.bincount(cells.ravel(), minlength=width * bins)
        return Answer({"bins": counts.reshape(self.shape)})

    def update(self, state: State, question: Question, total: Total) -> State:
        filled = self.occupied(total["bins"], total.noise["bins"])
        low, high = np.zeros((2, self.width))
        low[self.asked] = EDGES[filled.argmax(axis=1)]
        high[self.asked] = EDGES[::-1][filled[:, ::-1].argmax(axis=1)]
        return State(state.model | {"low": low, "high": high}, state.memory)

    def occupied(self, counts: Array, noise: float) -> Array:
        """Which bins hold rows. Where nothing stands out, the fullest is the best guess."""
        threshold = 0.5 - noise * ndtri(_FALSE_ALARMS / counts.size)
        return np.asarray(counts >= np.minimum(threshold, counts.max(axis=1, keepdims=True)))


def unbounded(schema: Schema) -> list[int]:
    """The features that have no public range."""
    if schema.form != "dense" or schema.low is not None:
        return []
    return [i for i, own in enumerate(schema.ranges or [None] * schema.width) if own is None]


def surveys_for(schema: Schema) -> list[Step]:
    """What must be asked before `feature_range` can answer."""
    asked = unbounded(schema)
    return [RangeSurvey(schema.width, asked if schema.ranges else None)] if asked else []


def feature_range(schema: Schema, known: Arrays) -> tuple[Array, Array] | None:
    """The (width,) lows and highs that the schema or a survey gives, if either does."""
    if schema.low is not None:
        return np.array(schema.low), np.array(schema.high)
    if "low" in known:
        return _with_public(schema, known["low"], known["high"])
    if schema.ranges and all(schema.ranges):
        return _with_public(schema, np.zeros(schema.width), np.zeros(schema.width))
    return None


def largest_sizes(schema: Schema, known: Arrays) -> Array | None:
    """(width,): what a secure sum of the features must have room for."""
    found = feature_range(schema, known)
    return None if found is None else np.abs(found).max(axis=0)


def clipping_range(schema: Schema, known: Arrays) -> tuple[Array, Array]:
    """What a mechanism clips features to. It may leave rows out, for the sake of less noise."""
    found = feature_range(schema, known)
    if schema.usual_low is not None:
        found = np.array(schema.usual_low), np.array(schema.usual_high)
    assert found is not None
    low, high = _with_public(schema, *found)
    return low, np.where(high > low, high, low + 1)


def _with_public(schema: Schema, low: Array, high: Array) -> tuple[Array, Array]:
    low, high = low.copy(), high.copy()
    for place, own in enumerate(schema.ranges):
        if own:
            low[place], high[place] = own
    return low, high
