"""Platt scaling (Platt, 1999) from a histogram that adds up, and that noise can cover.

Clipping weighs the rows that a model gets wrong too little, and noise cuts training short. So its
probabilities come out too sure or not sure enough, and lean towards the commonest class. A
skewed number or count is likewise pulled from its mean towards its median.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from flclassificationdata.errors import RefusalError
from flclassificationdata.outcomes import QUANTITIES
from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Classifier, Part, Question, State, Step, Total
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.outcome_scale import OutcomeScale
from flsuite.outcomes.class_scores import log_odds

_KNOTS = np.sinh(np.linspace(-3, 3, 25))  # log-odds, out to 10
# Where noise drowns the counts, the priors decide. Each is the mean of the log of the slope, and
# the shift's deviation. A small table's model may be too sure already, so it stays as it is.
# That was fixed on validation rows of `breast-cancer`, `maternal`, `credit` and the heart data.
_TABLE_PRIOR, _OTHER_PRIOR, _LOG_SLOPE_STD = (0.0, 0.35), (0.3, 0.7), 0.5
_MISFIT = 0.02  # of a probability, which no two parameters could avoid
_SEEN = 4.0  # standard deviations of one count's noise, from which a knot is known to have rows
_MOST_DOUBT = 0.15  # how far the other knots, with their noise, may move the mean probability
_MARGIN_KNOTS = _KNOTS / 2  # of a number or a count, in steps of its scale
_SLOPES, _SHIFTS = np.geomspace(0.1, 3, 69), np.sinh(np.linspace(-4, 4, 161)) / 8
_SCALE_STD = 0.25  # of the shift, and of the log of the slope
_LARGEST_ERROR = 8.0  # standard deviations of the outcome
_CLEAR = 12.0  # chi-squared of two parameters, which noise alone reaches once in 400 runs


def calibration_of(classifier: Classifier[Any]) -> Step | None:
    if classifier.schema.outcome in QUANTITIES:
        return ScaleCalibration(classifier)
    if isinstance(classifier, GradientClassifier) and classifier.recalibrated:
        return Calibration(classifier)
    return None


class Calibration(Step):
    """Each row counts once, shared between the two knots around its log-odds.

    Those are of the second of two classes, or else of the class that the model names.
    """

    def __init__(self, classifier: GradientClassifier[Any]) -> None:
        self.classifier, self.two = classifier, len(classifier.schema.classes) == 2

    def layout(self, question: Question) -> dict[str, Part]:
        return {"outcomes": Part((2, len(_KNOTS)), per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        with np.errstate(all="ignore"):
            logs = self.classifier.predict(question.arrays, rows.x)
            named = np.ones(len(rows), np.int64) if self.two else logs.argmax(axis=1)
            odds = log_odds(logs)[np.arange(len(rows)), named]
        place = np.interp(np.nan_to_num(odds), _KNOTS, np.arange(len(_KNOTS)))
        return Answer({"outcomes": _histogram(place, (rows.y == named).astype(np.int64))})

    def update(self, state: State, question: Question, total: Total) -> State:
        prior = _TABLE_PRIOR if self.classifier.schema.columns else _OTHER_PRIOR
        slope, shift = _platt(total["outcomes"], total.noise["outcomes"], prior, shifts=self.two)
        weights = self.classifier.recalibrated(state.model["weights"], slope, shift)
        chances, memory = expit(slope * _KNOTS + shift), dict(state.memory)
        if (mean := _mean(chances, total["outcomes"].sum(axis=0), total.noise["outcomes"])) > 0:
            memory["mean probability"] = np.array([mean])
        return State(state.model | {"weights": weights.astype(np.float32)}, memory)


class ScaleCalibration(Step):
    """The same for a number or a count, whose row is also shared between two sides by its error.

    The noise of many knots would blur the shift, so the errors are also added up in one sum. The
    slope and the shift go into the outcome's scale, so any model can take them.
    """

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier, self.schema = classifier, classifier.schema
        self.ends = np.array(self.schema.outcome_range)

    def layout(self, question: Question) -> dict[str, Part]:
        shapes = {"outcomes": (2, len(_KNOTS)), "errors": (1,)}
        return {name: Part(shape, per_row=1, sensitivity=1) for name, shape in shapes.items()}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        scale = replace(OutcomeScale.of(self.schema, question.arrays), limits=None)
        with np.errstate(all="ignore"):
            # Among knots that are no numbers, a row would be placed by the row before it.
            if not np.isfinite(knots := scale.predicted(_MARGIN_KNOTS)).all():
                raise RefusalError("the scale of the model's outcome overflows")
            predicted = self.classifier.predict_apart(question.arrays, rows.x)[:, 0]
            place = np.interp(predicted, knots, np.arange(len(_KNOTS)))
            errors = (rows.y.clip(*self.ends) - predicted) / self._largest_error(scale)
        place = np.clip(np.nan_to_num(place), 0, len(_KNOTS) - 1)
        errors = np.nan_to_num(errors).clip(-1, 1)
        outcomes = _histogram(place, (1 + errors) / 2)
        return Answer({"outcomes": outcomes, "errors": errors.sum(keepdims=True)})

    def update(self, state: State, question: Question, total: Total) -> State:
        """The posterior mean of both parameters, on a grid."""
        scale, noise = OutcomeScale.of(self.schema, state.model), total.noise["outcomes"]
        (under, over), unit = total["outcomes"], self._largest_error(scale)
        slope, shift = (grid.ravel() for grid in np.meshgrid(_SLOPES, _SHIFTS))
        predicted = scale.predicted(np.outer(slope, _MARGIN_KNOTS) + shift[:, None])
        changes = np.clip((predicted - scale.predicted(_MARGIN_KNOTS)) / unit, -1, 1)
        rows = under + over
        changes *= rows > noise  # at an empty knot far out, noise would outweigh all
        doubts = 2 * noise**2 * changes**2
        variance = 2 * noise**2 + doubts + np.maximum(rows, 1) * (scale.spread / unit) ** 2
        surprise = ((over - under - rows * changes) ** 2 / variance).sum(axis=1)
        doubt = total.noise["errors"] ** 2 + doubts.sum(axis=1) + 1
        surprise += (total["errors"] - changes @ rows) ** 2 / doubt
        surprise += (np.log(slope) ** 2 + shift**2) / _SCALE_STD**2
        as_it_is = np.argmin(np.log(slope) ** 2 + shift**2)
        if surprise[as_it_is] - surprise.min() < _CLEAR:  # noise would spoil a sound model
            return state
        weights = np.exp(np.maximum(surprise.min() - surprise, -400) / 2) * np.hypot(1, 8 * shift)
        found = (float(np.average(own, weights=weights)) for own in (slope, shift))
        return State(state.model | scale.recalibrated(*found).arrays, state.memory)

    def _largest_error(self, scale: OutcomeScale) -> float:
        return min(_LARGEST_ERROR * scale.spread, float(np.ptp(self.ends)))


def _histogram(place: Array, high: Array) -> Array:
    """(2, knots). A row adds 1 in all, around its `place`. Its share `high` goes to the second."""
    left = np.minimum(place.astype(np.int64), len(_KNOTS) - 2)
    outcomes = np.zeros((2, len(_KNOTS)))
    for own, share in zip(outcomes, (1 - high, high), strict=True):
        np.add.at(own, left, share * (1 - (place - left)))
        np.add.at(own, left + 1, share * (place - left))
    return outcomes


def _mean(chances: Array, rows: Array, noise: float) -> float:
    """Over the knots that are known to have rows, or 0 if those may be a lopsided part of all."""
    if not (seen := rows > _SEEN * noise).any():
        return 0
    mean = float(np.average(chances[seen], weights=rows[seen]))
    others = (chances[~seen] - mean) * (1 if mean < 0.5 else -1) / rows[seen].sum()
    towards_a_half = max(rows[~seen] @ others, 0) + np.sqrt(2) * noise * np.linalg.norm(others)
    return mean if towards_a_half < _MOST_DOUBT else 0


def _platt(
    outcomes: Array, noise: float, prior: tuple[float, float], *, shifts: bool
) -> tuple[float, float]:
    """The posterior mean of both parameters, on a grid. Counts may be negative."""
    log_slope, shift, of_square, of_product = _grid(shifts=shifts)
    rows, right = outcomes.sum(axis=0), outcomes[1]
    filled = np.maximum(rows, 0)
    variance = noise**2 + filled / 4 + (_MISFIT * filled) ** 2 + 1
    surprise = of_square @ ((right**2 - rows**2 / 2) / variance)
    surprise += of_product @ ((rows**2 - 2 * right * rows) / variance)
    surprise += ((log_slope - prior[0]) / _LOG_SLOPE_STD) ** 2 + (shift / prior[1]) ** 2
    weights = np.exp(np.maximum(surprise.min() - surprise, -400) / 2)  # an underflow is slow
    return float(np.exp(np.average(log_slope, weights=weights))), float(
        np.average(shift, weights=weights)
    )


@cache
def _grid(*, shifts: bool) -> tuple[Array, Array, Array, Array]:
    """Both parameters at each point, and there 1 / s and c / s at each knot.

    The noise in the error, right - rows c, has a variance in proportion to s = c² + (1 - c)².
    As c² / s = 1 / 2 + (c - 1 / 2) / s, the squared error over s is linear in these two arrays, up
    to a term that is the same at every point.
    """
    log_slope, shift = np.meshgrid(
        np.linspace(-3, 1.5, 181), np.linspace(-5, 5, 401) if shifts else [0.0]
    )
    chance = expit(np.exp(log_slope).reshape(-1, 1) * _KNOTS + shift.reshape(-1, 1))
    inverse = 1 / (1 - 2 * chance * (1 - chance))
    return log_slope.ravel(), shift.ravel(), inverse, np.multiply(chance, inverse, out=chance)
