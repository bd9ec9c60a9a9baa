"""The range of each feature: public where the data has one, and otherwise asked of the sites."""

from typing import cast

import numpy as np
from scipy.special import ndtri

from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Arrays, Part, Question, State, Step, Total

_POWERS = 2.0 ** np.arange(-20, 65)
_EDGES = np.concatenate([-_POWERS[::-1], _POWERS])
_FALSE_ALARMS = 0.001  # the chance that noise alone widens any range


class RangeSurvey(Step):
    """A histogram of each feature over powers of two. Its range spans the bins above the noise.

    The bins depend on no data, so noise on the counts pays for the ranges. Without noise the
    ranges hold every row.
    """

    def __init__(self, width: int) -> None:
        self.shape = (width, len(_EDGES) - 1)

    def layout(self, question: Question) -> dict[str, Part]:
        return {"bins": Part(self.shape, per_row=1, sensitivity=self.shape[0] ** 0.5)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        width, bins = self.shape
        cells = np.searchsorted(_EDGES[1:-1], rows.x, side="right") + bins * np.arange(width)
        counts = np.bincount(cells.ravel(), minlength=width * bins)
        return Answer({"bins": counts.reshape(self.shape)})

    def update(self, state: State, question: Question, total: Total) -> State:
        counts = total["bins"]
        threshold = 0.5 - total.noise["bins"] * ndtri(_FALSE_ALARMS / counts.size)
        # Where nothing stands out from the noise, the fullest bin is the best guess.
        filled = counts >= np.minimum(threshold, counts.max(axis=1, keepdims=True))
        low = _EDGES[filled.argmax(axis=1)]
        high = _EDGES[::-1][filled[:, ::-1].argmax(axis=1)]
        return State(state.model | {"low": low, "high": high}, state.memory)


def surveys_for(schema: Schema) -> list[Step]:
    """What must be asked before `feature_range` can answer."""
    return [RangeSurvey(schema.width)] if schema.form == "dense" and schema.low is None else []


def feature_range(schema: Schema, known: Arrays) -> tuple[Array, Array] | None:
    """The (width,) lows and highs that the schema or a survey gives, if either does."""
    if schema.low is not None:
        return np.array(schema.low), np.array(schema.high)
    return (known["low"], known["high"]) if "low" in known else None


def clipping_range(schema: Schema, known: Arrays) -> tuple[Array, Array]:
    """What a mechanism clips features to. It may leave rows out, for the sake of less noise."""
    if schema.usual_low is not None:
        low, high = np.array(schema.usual_low), np.array(schema.usual_high)
    else:
        low, high = cast(tuple[Array, Array], feature_range(schema, known))
    return low, np.where(high > low, high, low + 1)
