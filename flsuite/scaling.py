"""Standardised features, from moments that the federation adds up. No rows are pooled for it."""

import numpy as np

from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Arrays, Part, Question, State, Step, Total
from flsuite.privacy.ranges import clipping_range, feature_range, surveys_for
from flsuite.settings import Settings

# A feature that hardly varies would otherwise be magnified without limit.
_LEAST_VARIANCE = 1e-10  # as a share of its mean square


def scaling_surveys(settings: Settings, schema: Schema) -> list[Step]:
    """The questions that put `centre` and `scale` into the model. Hashed words need none."""
    if schema.form != "dense":
        return []
    if settings.privacy.mechanism == "record":
        return [*surveys_for(schema), ClippedMoments(schema)]
    return [*(surveys_for(schema) if settings.secagg else []), Moments(schema)]


def standardised(model: Arrays, x: Array) -> Array:
    if "least" in model:
        x = np.clip(x, model["least"], model["most"])
    return np.asarray((x - model["centre"]) / model["scale"], np.float32)


class Moments(Step):
    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def layout(self, question: Question) -> dict[str, Part]:
        known = feature_range(self.schema, question.arrays)
        largest, shape = None if known is None else np.abs(known).max(axis=0), (self.schema.width,)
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
        varies = square - mean**2 > _LEAST_VARIANCE * square
        return _with(state, centre=mean, scale=np.sqrt(np.where(varies, square - mean**2, 1)))


class ClippedMoments(Moments):
    """Moments of features clipped to their range, which one row can move only so far."""

    def layout(self, question: Question) -> dict[str, Part]:
        return unit_layout(1, self.schema.width)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        z = to_unit(rows.x, *clipping_range(self.schema, question.arrays))
        sums = {"sums": z.sum(axis=0)[None], "squares": (z**2 - 0.5).sum(axis=0)[None]}
        return Answer({"counts": np.array([len(rows)])} | sums)

    def update(self, state: State, question: Question, total: Total) -> State:
        low, high = clipping_range(self.schema, question.arrays)
        (mean,), (variance,) = from_unit(total, low, high, _LEAST_VARIANCE)
        return _with(state, centre=mean, scale=np.sqrt(variance), least=low, most=high)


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
    return np.asarray(np.clip(2 * (x - low) / (high - low) - 1, -1, 1))


def from_unit(total: Total, low: Array, high: Array, smoothing: float) -> tuple[Array, Array]:
    """Means and variances in the features' own units, from a noisy total in `unit_layout`."""
    counts = np.maximum(total["counts"], 1 + total.noise["counts"])[:, None]
    mean = np.clip(total["sums"] / counts, -1, 1)
    variance = np.clip(total["squares"] / counts + 0.5 - mean**2, 0, 1)
    # A variance that noise made small would let one feature decide alone.
    variance += smoothing + total.noise["squares"] / counts
    half = (high - low) / 2
    return low + half * (mean + 1), half**2 * variance


def _with(state: State, **arrays: Array) -> State:
    kept = {name: array for name, array in state.model.items() if name not in ("low", "high")}
    return State(kept | {name: array.astype(np.float32) for name, array in arrays.items()})
