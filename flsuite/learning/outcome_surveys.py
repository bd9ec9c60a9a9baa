"""What the server asks for the scale of a number or a count: its mean, and then its spread."""

import math
from typing import cast

import numpy as np

from flclassificationdata.rows import Array, Range, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total, only
from flsuite.learning.outcome_scale import LIMITS, SCALE, OutcomeScale
from flsuite.settings import Settings

_BASE = 2.0**20  # whole numbers below it stay exact in a secure sum
_PLACES = _BASE ** np.arange(13, -8, -1)  # they span the squares of float32's usual range
_POWERS = 129  # of two, up to the end of that range
_MEANS_VARIANCE = 0.075  # of the mean's place in its range, before any row is seen
_NORMAL_RATIO = math.sqrt(math.pi / 2)  # of the standard deviation to the mean distance
_SURE = 2.0  # standard deviations of the noise


def outcome_surveys(settings: Settings, schema: Schema) -> list[Step]:
    """The questions that put an `OutcomeScale` into the model. Classes need none."""
    if schema.classes:
        return []
    if not settings.privacy.covers_surveys:
        return [
            (CountsMean if schema.outcome == "count" else ExactMean)(schema),
            ExactSpread(schema),
        ]
    return [BoundedMean(schema), BoundedSpread(schema)]


def _place_in_range(schema: Schema, values: Array) -> Array:
    """From 0 to 1 in the outcome's public range, whatever the values are."""
    low, high = cast(Range, schema.outcome_range)
    return np.asarray(np.nan_to_num(np.clip((values - low) / (high - low), 0, 1)))


class _Survey(Step):
    budget_share = 0.04

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def question(self, state: State, number: int) -> Question:
        return Question(number, only(state.model, SCALE, LIMITS))

    def _centre(self, question: Question) -> float:
        return OutcomeScale.of(self.schema, question.arrays).centre

    def _with(self, state: State, centre: float, spread: float, limits: Range | None) -> State:
        scale = OutcomeScale.around(self.schema, float(centre), float(spread), limits)
        return State(state.model | scale.arrays, state.memory)


class ExactMean(_Survey):
    """Values are added digit by digit, with no carry.

    So a secure sum needs no range for them, and the total is the same whoever holds a row.
    """

    def layout(self, question: Question) -> dict[str, Part]:
        return {"rows": Part((1,), per_row=1), "digits": Part(_PLACES.shape, per_row=_BASE)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        left, sums = self._values(question, rows.y), np.zeros(len(_PLACES))
        for place in np.flatnonzero(np.abs(left).max(initial=0) >= _PLACES):
            digits = np.trunc(left / _PLACES[place])
            sums[place], left = digits.sum(), left - digits * _PLACES[place]
            if not left.any():
                break
        return Answer({"rows": np.array([len(rows)]), "digits": sums})

    def update(self, state: State, question: Question, total: Total) -> State:
        return self._with(state, self._mean(total), 1, None)

    def _values(self, question: Question, y: Array) -> Array:
        return y

    def _mean(self, total: Total) -> float:
        return float(math.fsum(total["digits"] * _PLACES) / total["rows"][0])


class CountsMean(ExactMean):
    """It also finds the power of two above all counts, which no prediction then passes.

    A count's margin is a logarithm, so an unusual row could be predicted a thousandfold too high.
    """

    def layout(self, question: Question) -> dict[str, Part]:
        return super().layout(question) | {"powers": Part((_POWERS,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        powers = np.bincount(np.frexp(rows.y)[1].clip(0, _POWERS - 1), minlength=_POWERS)
        return Answer(super().answer(question, rows, rng).arrays | {"powers": powers})

    def update(self, state: State, question: Question, total: Total) -> State:
        mean = max(self._mean(total), 0.5 / total["rows"][0])  # 0 has no logarithm
        return self._with(state, mean, 1, (0, 2.0 ** np.flatnonzero(total["powers"] > 0.5)[-1]))


class ExactSpread(ExactMean):
    """About the mean, since a large offset would drown the variance in plain squares."""

    def update(self, state: State, question: Question, total: Total) -> State:
        known = OutcomeScale.of(self.schema, question.arrays)
        return self._with(state, known.centre, self._mean(total) ** 0.5 or 1, known.limits)

    def _values(self, question: Question, y: Array) -> Array:
        return (y - self._centre(question)) ** 2


class BoundedMean(_Survey):
    """Each row counts once, shared between the two ends of the public range."""

    def layout(self, question: Question) -> dict[str, Part]:
        return {"ends": Part((2,), per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        place = _place_in_range(self.schema, rows.y)
        return Answer({"ends": np.array([(1 - place).sum(), place.sum()])})

    def update(self, state: State, question: Question, total: Total) -> State:
        """A mean that is mostly noise leans towards the middle, and stays off the ends."""
        low, high = limits = cast(Range, self.schema.outcome_range)
        noise = total.noise["ends"]
        rows = max(total["ends"].sum(), 1 + noise)
        trust = _MEANS_VARIANCE / (_MEANS_VARIANCE + (noise / rows) ** 2)
        place = 0.5 + trust * np.diff(total["ends"])[0] / (2 * rows)
        edge = (1 + noise) / (2 * rows)
        centre = low + (high - low) * np.clip(place, edge, 1 - edge)
        return self._with(state, centre, (high - low) / 2, limits)


class BoundedSpread(_Survey):
    """The rows' distances from the mean, as shares of the furthest in the range, and their squares.

    In a wide range the noise drowns the squares long before the distances.
    """

    def layout(self, question: Question) -> dict[str, Part]:
        shares = {"rows": 0.1, "distances": 0.5, "squares": 0.4}
        return {name: Part((1,), per_row=1, sensitivity=1, share=s) for name, s in shares.items()}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        middle = _place_in_range(self.schema, np.asarray(self._centre(question)))
        distances = abs(_place_in_range(self.schema, rows.y) - middle) / max(middle, 1 - middle)
        sums = {"rows": len(rows), "distances": distances.sum(), "squares": (distances**2).sum()}
        return Answer({name: np.array([value]) for name, value in sums.items()})

    def update(self, state: State, question: Question, total: Total) -> State:
        """Too small a spread would clip most gradients, so the doubt goes towards a larger one."""
        low, high = limits = cast(Range, self.schema.outcome_range)
        centre, noise = self._centre(question), total.noise
        rows = max(total["rows"][0], 1 + noise["rows"])
        distance = (max(total["distances"][0], 1) + noise["distances"]) / rows
        square = max(total["squares"][0] - _SURE * noise["squares"], 0) / rows
        spread = max(_NORMAL_RATIO * distance, square**0.5) * max(centre - low, high - centre)
        if self.schema.outcome == "count" and centre < 1:  # whole numbers vary at least so much
            spread = max(spread, (centre * (1 - centre)) ** 0.5)
        widest = ((centre - low) * (high - centre)) ** 0.5  # with all rows at the two ends
        return self._with(state, centre, min(spread, widest), limits)
