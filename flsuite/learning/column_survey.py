"""The ranges and the gaps of a user's columns under an epsilon, from one noisy histogram.

The encoder knows no value for a gap: it writes 0, and a flag follows the number. The survey counts
the gaps apart, so a model can fill them, and tell which flags matter, at no further cost.
"""

import numpy as np
from scipy.special import ndtri

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.learning.ranges import EDGES, ZERO, RangeSurvey, surveys_for, unbounded
from flsuite.settings import Settings

# These were fixed on validation rows of four tables.
_FALSE_ALARMS = 0.01  # the chance that noise alone stands out in any column
_FAINT = 2.0  # standard deviations of the noise, in a bin that is likely to hold rows
_LEAST_GAPS = 3.0  # likewise, for a flag to be read
_CODES = (EDGES[:-1] >= 1) & (EDGES[1:] <= 4)  # a column with such numbers tends to have 0 too


def range_surveys(settings: Settings, schema: Schema, *, fills: bool = False) -> list[Step]:
    """As `surveys_for`. A model that has no way of its own with gaps asks for `fills`."""
    own_table = (settings.data.path or settings.data.remote) and schema.roles
    if own_table and settings.privacy.covers_surveys and unbounded(schema):
        return [ColumnSurvey(schema, fills=fills)]
    return surveys_for(schema)


class ColumnSurvey(RangeSurvey):
    """A gap falls into a last bin of its own, so a row still counts once for each column.

    With `fills`, the model gets (width,) arrays: `fill` is each number's value for a gap, or 0,
    and `read` is false for the flag of a column in which the noise hides any gaps.
    """

    def __init__(self, schema: Schema, *, fills: bool) -> None:
        super().__init__(schema.width, asked := unbounded(schema))
        self.fills, marks = fills, _marks(schema)
        self.marks = marks[np.isin(marks - 1, asked)]  # a public range fills the others' gaps
        self.marked = np.searchsorted(asked, self.marks - 1)  # as rows of the histogram

    def layout(self, question: Question) -> dict[str, Part]:
        columns, bins = self.shape
        return {"bins": Part((columns, bins + 1), per_row=1, sensitivity=columns**0.5)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        columns, bins = self.shape
        cells = np.searchsorted(EDGES[1:-1], rows.x[:, self.asked], side="right")
        cells[:, self.marked] = np.where(rows.x[:, self.marks] > 0, bins, cells[:, self.marked])
        cells += (bins + 1) * np.arange(columns)
        counts = np.bincount(cells.ravel(), minlength=columns * (bins + 1))
        return Answer({"bins": counts.reshape(columns, bins + 1)})

    def update(self, state: State, question: Question, total: Total) -> State:
        counts, gaps, noise = total["bins"][:, :-1], total["bins"][:, -1], total.noise["bins"]
        state = super().update(state, question, Total({"bins": counts}, total.noise))
        if not self.fills:
            return state
        fill, read = np.zeros(self.width, np.float32), np.ones(self.width, bool)
        weights = np.where(self.occupied(counts, noise), np.maximum(counts, 1), 0)
        fill[self.marks - 1] = [_median(own) for own in weights[self.marked]]
        read[self.marks] = gaps[self.marked] > _LEAST_GAPS * noise
        return State(state.model | {"fill": fill, "read": read}, state.memory)

    def occupied(self, counts: Array, noise: float) -> Array:
        """With few rows the noise rivals a bin's count, so a likely bin needs less to stand out.

        Likely are the sizes that measurements usually have, 0, and an occupied bin's neighbours.
        """
        from scipy.ndimage import binary_propagation  # a saved model can do without

        excess = counts - 0.5 + noise * ndtri(_FALSE_ALARMS * _usual_sizes() / len(counts))
        found = excess >= np.minimum(0, excess.max(axis=1, keepdims=True))
        faint = counts > 0.5 + _FAINT * noise
        found[:, ZERO] |= faint[:, ZERO]
        found = binary_propagation(found, np.ones((1, 3)), found | faint)
        found[:, ZERO] |= found[:, _CODES].any(axis=1)
        return np.asarray(found)


def filled(schema: Schema, model: Arrays, x: Array) -> Array:
    """With the model's `fill` in the gaps, if it has one. A second call changes nothing.

    In the features that it lists as `blank`, 0 is a gap too.
    """
    if "fill" not in model:
        return x
    if model["fill"].shape != x.shape[1:]:
        raise RefusalError("the model does not have one fill value for each feature")
    marks, x = _marks(schema), np.array(x)
    is_zero = x[:, marks - 1] == 0
    x[:, marks] = np.maximum(x[:, marks], is_zero & np.isin(marks - 1, model.get("blank", ())))
    x[:, marks - 1] += (is_zero & (x[:, marks] > 0)) * model["fill"][marks - 1]
    return x


def read_features(schema: Schema, model: Arrays) -> Array:
    """The positions of the features that are worth a model's budget."""
    return np.flatnonzero(model.get("read", np.ones(schema.width)))


def _marks(schema: Schema) -> Array:
    return np.flatnonzero([role == "gap" for role in schema.roles])


def _usual_sizes() -> Array:
    """A weight for each bin, largest around 8 and at 0, and small below 0. They add up to 1."""
    powers = np.log2(np.minimum(abs(EDGES[:-1]), abs(EDGES[1:])))
    weights = 2 ** (-abs(powers - 3) / 2) * np.where(EDGES[1:] < 0, 0.05, 1)
    weights[ZERO] = 2
    return np.asarray(weights / weights.sum())


def _median(counts: Array) -> float:
    """As if each bin's values were spread evenly over it."""
    below, half = counts.cumsum(), counts.sum() / 2
    middle = int(np.searchsorted(below, half))
    beyond = (below[middle] - half) / counts[middle]
    return float(EDGES[middle + 1] - beyond * (EDGES[middle + 1] - EDGES[middle]))
