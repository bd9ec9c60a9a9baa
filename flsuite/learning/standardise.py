"""Standardised features, from moments that the federation adds up. No rows are pooled for it."""

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total, only
from flsuite.learning.column_moments import ColumnMoments, with_scaling
from flsuite.learning.column_survey import range_surveys
from flsuite.learning.ranges import clipping_range, feature_range, largest_sizes, surveys_for
from flsuite.settings import Settings

# A feature that hardly varies would otherwise be magnified without limit.
_LEAST_VARIANCE = 1e-10  # as a share of its mean square
_MEANS_VARIANCE = 0.3  # of the means of features that are scaled to ±1, before any is seen


def scaling_surveys(settings: Settings, schema: Schema) -> list[Step]:
    """The questions that put `centre` and `scale` into the model. Hashed words need none."""
    if schema.form != "dense":
        return []
    if settings.clips_to_ranges and schema.roles:
        return [*range_surveys(settings, schema), ColumnMoments(schema)]
    if settings.privacy.covers_surveys:
        return [*surveys_for(schema), ClippedMoments(schema, shrinks=settings.privacy.summed)]
    return [*(surveys_for(schema) if settings.secagg else []), Moments(schema)]


def standardised(model: Arrays, x: Array) -> Array:
    _check_by_feature(x, *only(model, "centre", "scale", "least", "most").values())
    if "least" in model:
        x = np.clip(x, model["least"], model["most"])
    scaled = np.asarray((x - model["centre"]) / model["scale"], np.float32)
    if "marks" in model:  # a gap counts as the mean, whatever filled it
        scaled[:, model["marks"] - 1] *= 1 - x[:, model["marks"]]
    return scaled


class Moments(Step):
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def layout(self, question: Question) -> dict[str, Part]:
        largest, shape = largest_sizes(self.schema, question.arrays), (self.schema.width,)
        return {
            "rows": Part((1,), per_row=1),
            "sums": Part(shape, per_row=largest),
            "squares": Part(shape, per_row=None if largest is None else largest**2),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        sums = rows.x.sum(axis=0, dtype=np.float64)
        squares = np.einsum("ij,ij->j", rows.x, rows.x, dtype=np.float64)
        return Answer({"rows": np.array([len(rows)]), "sums": sums, "squares": squares})

    def update(self, state: State, question: Question, total: Total) -> State:
        mean, square = total["sums"] / total["rows"], total["squares"] / total["rows"]
        variance = square - mean**2
        # Below its floor a variance may be all rounding. A large offset, as of a timestamp, can
        # also put a real one there, so such a column is still scaled down.
        floor = _LEAST_VARIANCE * square
        variance = np.where(variance > floor, variance, np.maximum(floor, 1))
        model = with_scaling(state, centre=mean, scale=np.sqrt(variance)).model
        if (known := feature_range(self.schema, question.arrays)) is None:
            return State(model)
        # How far a standardised feature can lie from 0, which a secure sum of its products needs.
        return State(model, {"reach": np.abs(known - mean).max(axis=0) / model["scale"] + 1})


class ClippedMoments(Moments):
    """Moments of features clipped to their range, which one row can move only so far."""

    def __init__(self, schema: Schema, *, shrinks: bool = False) -> None:
        """If it `shrinks`, a mean that is mostly noise moves towards the middle of its range."""
        super().__init__(schema)
        self.shrinks = shrinks

    def layout(self, question: Question) -> dict[str, Part]:
        return unit_layout(1, self.schema.width)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        z = to_unit(rows.x, *clipping_range(self.schema, question.arrays))
        sums = {"sums": z.sum(axis=0)[None], "squares": (z**2 - 0.5).sum(axis=0)[None]}
        return Answer({"counts": np.array([len(rows)])} | sums)

    def update(self, state: State, question: Question, total: Total) -> State:
        low, high = clipping_range(self.schema, question.arrays)
        if self.shrinks:
            doubt = total.noise["sums"] / max(total["counts"][0], 1 + total.noise["counts"])
            sums = total["sums"] * _MEANS_VARIANCE / (_MEANS_VARIANCE + doubt**2)
            total = Total(total.arrays | {"sums": sums}, total.noise)
        (mean,), (variance,) = from_unit(total, low, high, _LEAST_VARIANCE)
        return with_scaling(state, centre=mean, scale=np.sqrt(variance), least=low, most=high)


def unit_layout(groups: int, width: int) -> dict[str, Part]:
    """The count, and the sums of z and of z**2 - 1/2, in each of some groups that share no row.

    z is a feature after `to_unit`, in [-1, 1]. So one row added or removed moves one group: its
    count by 1, each sum of z by at most 1, and each sum of z**2 - 1/2 by at most 1/2.
    """
    shape, diagonal = (groups, width), width**0.5
    return {
        "counts": Part((groups,), per_row=1, sensitivity=1, share=0.1),
        "sums": Part(shape, per_row=1, sensitivity=diagonal, share=0.5),
        "squares": Part(shape, per_row=0.5, sensitivity=diagonal / 2, share=0.4),
    }


def to_unit(x: Array, low: Array, high: Array) -> Array:
    """Within [-1, 1] for any range, even one so narrow or wide that it overflows. As float64."""
    _check_by_feature(x, low, high)
    z = np.clip(2 * (x - low) / (high - low) - 1, -1, 1).astype(np.float64, copy=False)
    return np.where(np.isnan(z), 0, z)


def _check_by_feature(x: Array, *arrays: Array) -> None:
    """Any other shape could broadcast over the rows, and treat each by its position."""
    if any(np.shape(array) != x.shape[1:] for array in arrays):
        raise RefusalError("the question's scaling does not have one number for each feature")


def from_unit(total: Total, low: Array, high: Array, smoothing: float) -> tuple[Array, Array]:
    """Means and variances in the features' own units, from a noisy total in `unit_layout`."""
    counts = np.maximum(total["counts"], 1 + total.noise["counts"])[:, None]
    mean = np.clip(total["sums"] / counts, -1, 1)
    variance = np.clip(total["squares"] / counts + 0.5 - mean**2, 0, 1)
    # A variance that noise made small would let one feature decide alone.
    variance += smoothing + total.noise["squares"] / counts
    half = (high - low) / 2
    return low + half * (mean + 1), half**2 * variance
