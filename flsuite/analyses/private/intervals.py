"""From the last sum to estimates and standard errors, and to whether those hold.

With noisy information H and gradient g at weights w, the estimate is w + H⁻¹g. H times its error
is the sum of three independent things: the gradient of the rows at the truth, the noise on g, and
the noise on H times the way from w to the truth. Each has its place in the variance.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.analyses.private.coordinates import curvature_of
from flsuite.analyses.private.scores import LAST, MOST_IN_GRAM, MOST_IN_ODDS
from flsuite.analyses.private.sums import blur, matrix_noise, noise_at, widening
from flsuite.analyses.private.terms import Terms

_MOST_UNSEEN = 0.2  # of a variance, in a tail that the noise hides
_UNLIKE = 0.75  # how far the residuals' scatter in one direction is taken to stray from the usual
_APART = 0.2  # a direction with less than this of the usual one's information is weak by itself
_TAKES_PART = 0.25  # in such a direction, relative to the largest column
_IN_DOUBT = 0.3  # of the outcome's variance: where the terms leave less, they are what went wrong


class Obstacle(NamedTuple):
    fault: str
    columns: list[int]  # those that it is due to, the foremost first
    shortfall: float = 0  # if more rows would help, by about what factor


class Intervals:
    def __init__(self, terms: Terms, memory: Arrays) -> None:
        self.terms, self.memory, self.columns = terms, memory, terms.columns(memory)

    @cached_property
    def obstacle(self) -> Obstacle | None:
        """One weak direction can move all estimates, so it leaves none an interval."""
        memory, is_linear = self.memory, self.terms.is_linear
        found = self._weak(memory["gram"], self._gram_noise / MOST_IN_GRAM, "collinear")
        if is_linear:
            if not memory["is on scale"] or memory["is one value"][-1]:
                return Obstacle("no spread", [])
            unseen = float(memory["unseen"][1]) / _MOST_UNSEEN
            return found or (Obstacle("too few rows", [], unseen) if unseen > 1 else None)
        noise = blur(noise_at(memory, LAST["logistic"]["gradient"]))
        least = noise * memory["limits"][1] ** 2 / MOST_IN_ODDS
        found = found or self._weak(memory["scatter"], least, "separated") or self._unsettled()
        start = memory["by class"].prod() / memory["by class"].sum() ** 2
        if found and memory["information"][0, 0] < _IN_DOUBT * start:
            slopes = np.abs(memory["weights"]) * (np.arange(len(self.columns)) >= self._first)
            return Obstacle("separated", self._foremost(slopes))
        return found

    @cached_property
    def values(self) -> Array:
        memory = self.memory
        found = self._own_units @ memory["weights"] + self._to_own_units @ self._step
        found[0] += memory["means"][-1]
        return np.asarray(found)

    @cached_property
    def errors(self) -> Array:
        memory, each, step = self.memory, self._influences, self._step
        squares, (scatter, unsure) = (each**2).sum(axis=1), self._scatter()
        of_rows = np.maximum(np.einsum("ij,ij->i", each @ scatter, each), 0)
        of_gram = memory["gram noise"] ** 2 / 2 * (squares * (step @ step) + (each @ step) ** 2)
        variances = of_rows + squares * memory["gradient noise"] ** 2 + of_gram
        return np.asarray(np.sqrt(variances) * list(map(widening, squares * unsure / variances)))

    @cached_property
    def _first(self) -> int:
        return int(self.terms.design.has_intercept)

    @cached_property
    def _gram_noise(self) -> float:
        return matrix_noise(float(self.memory["gram noise"]), len(self.columns))

    @cached_property
    def _step(self) -> Array:
        return np.linalg.solve(self.memory["gram"], self.memory["gradient"])

    @cached_property
    def _own_units(self) -> Array:
        """The matrix that turns standardised weights into those of the raw columns."""
        means, units = self.memory["means"], self.memory["units"]
        matrix = np.diag(1 / units[:-1])
        matrix[0] -= means[:-1] / units[:-1]
        return np.asarray(matrix * units[-1])

    @cached_property
    def _to_own_units(self) -> Array:
        """Likewise, from the even coordinates."""
        return np.asarray(self._own_units @ self.memory["evening"] * self.memory["residual"])

    @cached_property
    def _influences(self) -> Array:
        """(columns, columns): what each value of the gradient does to each estimate."""
        return np.asarray(self._to_own_units @ np.linalg.inv(self.memory["gram"]))

    def _scatter(self) -> tuple[Array, float]:
        """With its noise. As far as that is large, residuals are taken to be alike in all rows."""
        scatter, noise = self.memory["scatter"], float(self.memory["scatter noise"])
        if not self.terms.is_linear:
            return scatter, noise
        usual = float(self.memory["usual scatter"])
        trust = 1 / (1 + (noise / (_UNLIKE * usual)) ** 2)
        even = (1 - trust) * usual + self.memory["unseen"][0]
        return trust * scatter + even * np.eye(len(scatter)), trust * noise

    def _weak(self, matrix: Array, least: float, fault: str) -> Obstacle | None:
        values, axes = np.linalg.eigh(matrix)
        if values[0] >= least:
            return None
        usual = values[len(values) // 2]
        weak = values < (least if usual > 2 * least else _APART * usual)
        if weak.any() and usual > least:
            ways = np.abs(self.memory["evening"] @ axes[:, weak])
            ways[: self._first] *= len(values) == 1
            return Obstacle(fault, self._foremost((ways / ways.max(axis=0)).max(axis=1)))
        return Obstacle("too few rows", [], least / max(values[0], _APART * usual, least / 100))

    def _unsettled(self) -> Obstacle | None:
        """A step in the log odds may miss by half its square, which must be within the error."""
        memory, step = self.memory, self._step
        rows, curvature = memory["by class"].sum(), curvature_of(memory)
        squared = step @ memory["gram"] @ step / (rows * curvature)
        error = math.sqrt((rows + memory["gradient noise"] ** 2) / curvature) / rows
        if squared / 2 <= error:
            return None
        return Obstacle("not converged", self._foremost(np.abs(memory["evening"] @ step)))

    def _foremost(self, sizes: Array) -> list[int]:
        order = np.argsort(-sizes, kind="stable")[: (sizes >= _TAKES_PART * sizes.max()).sum()]
        return [int(column) for column in self.columns[order]]
