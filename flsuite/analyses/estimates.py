"""From a finished search to estimates and standard errors in the columns' own units."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.analyses.design import Design
from flsuite.analyses.search import Status, status_of
from flsuite.analyses.suppression import is_small
from flsuite.outcomes.tables import ChiSquare, Errors

FEWEST_PERSONS = 30  # on fewer clusters, robust standard errors are too small
_INFLATED = 100.0  # a variance inflation factor: the other terms explain 99% of this one
_TAKES_PART = 1e-3  # in a combination or a separating direction, relative to the largest term
ALL_TERMS = "all terms"


class Estimates:
    """Its columns are positions among the design's candidates."""

    def __init__(self, design: Design, memory: Arrays) -> None:
        self.design, self.memory, self.status = design, memory, status_of(memory)
        self.columns: list[int] = memory["columns"].tolist()
        self.used: list[int] = memory["columns"][memory["used"]].tolist()
        self.rows, self.persons = round(memory["rows"][0]), round(memory["persons"][0])
        self._unit = float(memory["unit"]) if design.model == "linear" else 1.0

    @cached_property
    def values(self) -> dict[int, float]:
        if self.status == Status.SEARCHING or not self.used:
            return {}
        estimates = self._own_units @ self.memory["weights"]
        estimates[0] += self.memory["origin"] * (self.design.model == "linear")
        return dict(zip(self.used, estimates.tolist(), strict=True))

    @cached_property
    def errors(self) -> dict[int, float]:
        """A column that is separated or too rare has none."""
        if not self.values or self.freedom == 0 or self.has_few_persons:
            return {}
        covariance, matrix = self.memory["covariance"], self._own_units
        if self.kind == "cluster":
            scatter = self.memory["scatter at best"] * self._correction
            covariance = covariance @ (scatter + np.diag(self.memory["ridge"])) @ covariance
        elif self.dispersion is not None:
            covariance = covariance * self.dispersion / self._unit**2
        errors = np.sqrt(np.abs(np.einsum("ij,ij->i", matrix @ covariance, matrix)))
        found = dict(zip(self.used, errors.tolist(), strict=True))
        return {
            k: error for k, error in found.items() if k not in (*self.separated, *self.too_rare)
        }

    @property
    def kind(self) -> Errors:
        if self.persons < self.rows:
            return "cluster"
        return "dispersion" if self.design.model == "poisson" else "model"

    @property
    def has_few_persons(self) -> bool:
        return self.kind == "cluster" and self.persons < FEWEST_PERSONS

    @property
    def freedom(self) -> int | None:
        if self.kind == "cluster":
            return min(self.persons - 1, self._residual_freedom)
        return self._residual_freedom if self.design.model in ("linear", "poisson") else None

    @property
    def deviance(self) -> float | None:
        loss = self.memory.get("loss at best")
        return None if loss is None else 2 * float(loss[0]) * self._unit**2

    @property
    def dispersion(self) -> float | None:
        if not (self.values and self._residual_freedom):
            return None
        if self.design.model == "poisson":
            return float(self.memory["pearson at best"][0]) / self._residual_freedom
        is_linear = self.design.model == "linear"
        return (self.deviance or 0) / self._residual_freedom if is_linear else None

    @property
    def _residual_freedom(self) -> int:
        return max(self.rows - len(self.used), 0)

    @property
    def _correction(self) -> float:
        """As in statsmodels. For Cox's model, as in R, there is none."""
        if self.design.model == "cox":
            return 1
        return float(self.persons / (self.persons - 1) * (self.rows - 1) / self._residual_freedom)

    @cached_property
    def _own_units(self) -> Array:
        """The (used, used) matrix that turns standardised weights into those of the raw columns."""
        means, spreads = (self.memory[name][self.memory["used"]] for name in ("means", "spreads"))
        matrix = np.diag(1 / spreads)
        if self.design.has_intercept:
            matrix[0] -= means / spreads
        return matrix * self._unit

    @cached_property
    def collinear(self) -> dict[int, list[int]]:
        """Each such column, with those that it is a combination of."""
        pairs = zip(self.columns, self.memory["combinations"], strict=True)
        return {
            column: self.memory["columns"][_taking_part(row)].tolist()
            for column, row in pairs
            if np.abs(row).max() > 1e-6
        }

    @cached_property
    def constant(self) -> list[int]:
        return sorted({*self.columns} - {*self.used, *self.collinear})

    @cached_property
    def separated(self) -> list[int]:
        """The columns whose estimates run off, the fastest first."""
        if self.status == Status.COMPLETELY_SEPARATED:  # then no estimate means anything
            ways = np.abs(self.memory["weights"])
            first = int(self.design.has_intercept)
            order = [*first + np.argsort(-ways[first:], kind="stable"), *range(first)]
            return [self.used[k] for k in order]
        if self.status != Status.SEPARATED:
            return []
        # The share of each estimate's first variance that lies along the flat directions.
        matrix = self._own_units
        first = np.einsum(
            "ij,ji->i",
            matrix,
            np.linalg.solve(self.memory["gram"] + np.diag(self.memory["ridge"]), matrix.T),
        )
        shares = ((matrix @ self.memory["flat"]) ** 2).sum(axis=1) / first
        return [self.used[k] for k in np.argsort(-shares, kind="stable") if shares[k] > 1e-11]

    @cached_property
    def inflated(self) -> list[int]:
        """Only columns of numbers that are no part of an interaction.

        Those, like the flags beside a rare reference level, are inflated harmlessly.
        """
        if not self.used or self.memory["ridge"].any():
            return []
        gram, terms = self.memory["gram"], [self.design.candidates[k].term for k in self.used]
        factors = np.diag(np.linalg.inv(gram)) * np.diag(gram)
        crossed = {k for term in terms if len(term) > 1 for k in term}
        return [
            column
            for column, term, factor in zip(self.used, terms, factors, strict=True)
            if factor > _INFLATED and self.design.is_number(column) and crossed.isdisjoint(term)
        ]

    @cached_property
    def rare(self) -> dict[str, list[int]]:
        """The levels of a few persons, each with the columns that are of it or against it."""
        design, found = self.design, {}
        for k, counts in enumerate(design.by_factor(self.memory.get("levels", np.zeros(0)))):
            own = {c: dict(zip(*design.candidates[c], strict=True)).get(k) for c in self.used}
            for level in (
                np.flatnonzero(is_small(counts)).tolist() if design.factors[k].levels else ()
            ):
                of_it = [column for column in self.used if own[column] == level]
                against = [column for column in self.used if own[column] is not None]
                found[design.factors[k].term(level)] = of_it or against
        return found

    @cached_property
    def too_rare(self) -> list[int]:
        """A few clusters are fitted so closely that a sandwich would see hardly any error."""
        columns = {column for own in self.rare.values() for column in own}
        return sorted(columns) if self.kind == "cluster" else []

    def proportionality(self) -> Iterator[ChiSquare]:
        """As R's cox.zph with transform = "identity", for the terms that have estimates."""
        if self.design.model != "cox" or not self.values:
            return
        drift, cross, square = (
            self.memory[f"{name} at best"] for name in ("drift", "by time", "by square")
        )
        variance = square - cross @ self.memory["covariance"] @ cross
        groups: dict[str, list[int]] = {}
        for place, column in enumerate(self.used):
            if column not in self.separated:
                name = self.design.term_name(self.design.candidates[column].term)
                groups.setdefault(name, []).append(place)
        every = [place for places in groups.values() for place in places]
        for name, places in [*groups.items(), (ALL_TERMS, every)] if groups else ():
            values, axes = np.linalg.eigh(variance[np.ix_(places, places)])
            if (known := values > 1e-9 * np.diag(square)[places].max()).any():
                statistic = ((drift[places] @ axes)[known] ** 2 / values[known]).sum()
                yield ChiSquare(name, float(statistic), int(known.sum()))


def _taking_part(weights: Array) -> Array:
    """Their positions, the largest first."""
    sizes = np.abs(weights)
    return np.argsort(-sizes, kind="stable")[: (sizes > _TAKES_PART * sizes.max()).sum()]
