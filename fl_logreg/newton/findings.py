"""What a finished fit tells a statistician: estimates, how to read them, and what is amiss."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

import numpy as np

from fl_logreg import LogisticSettings
from fl_logreg.newton.search import Status, status_of
from fl_logreg.newton.terms import Terms
from flclassificationdata.names import listed
from flclassificationdata.resolve import sites_per_person, sites_per_row
from flclassificationdata.rows import Array, Arrays, Schema
from flsuite.outcomes.tables import Fit, Term
from flsuite.settings import Settings

_INFLATED = 100.0  # a variance inflation factor: the other terms explain 99% of this one
_TAKES_PART = 1e-3  # in a combination or a separating direction, relative to the largest term
_FEWEST_PERSONS = 30  # on fewer clusters, robust standard errors are too small
_MOST_NAMED = 10


class Findings:
    def __init__(self, settings: Settings, terms: Terms, memory: Arrays) -> None:
        self.settings, self.terms, self.memory = settings, terms, memory
        self.penalty = cast(LogisticSettings, settings.model).penalty or 0.0
        self.status, self.used = status_of(memory), memory["used"]

    def fit(self, schema: Schema, positive: int) -> Fit:
        matrix, rows = self._own_units, self.memory["rows"]
        estimates = matrix @ self.memory["weights"] * (1 if positive else -1)
        covariance = self.memory["covariance"]
        if "scatter" in self.memory:
            covariance = covariance @ self.memory["scatter"] @ covariance
        errors = np.sqrt(np.abs(np.einsum("ij,ij->i", matrix @ covariance, matrix)))
        estimate = dict(zip(self.used, estimates.tolist(), strict=True))
        error = {} if self._dependence else dict(zip(self.used, errors.tolist(), strict=True))
        if self.status == Status.SEARCHING:
            estimate, error = {}, {}
        terms = [
            Term(
                self.terms.names[term],
                estimate.get(term),
                error.get(term),
                reference=self._references.get(term),
                fault=self._faults.get(term),
            )
            for term in sorted({*self.memory["varying"], *self._constant})
        ]
        where = f"at {self.settings.site}, " if self.settings.site else ""
        return Fit(
            positive=schema.classes[positive],
            rows=int(rows.sum()),
            events=int(rows[positive]),
            deviance=float(self.memory["deviance"][0]),
            converged=self.status == Status.CONVERGED,
            penalised=self.penalty > 0,
            terms=terms,
            rounds=int(self.memory["rounds"]),
            notes=list(self._notes()),
            warnings=[where + warning for warning in self._warnings()],
        )

    @cached_property
    def _own_units(self) -> Array:
        """The (used, used) matrix that turns standardised weights into those of the raw terms."""
        means, spreads = (self.memory[name][self.used] for name in ("means", "spreads"))
        matrix = np.diag(1 / spreads)
        matrix[0] -= means / spreads
        return matrix

    @cached_property
    def _dependence(self) -> str | None:
        """Why no standard error would be right, if rows depend on each other past mending."""
        data, mode = self.settings.data, self.settings.mode
        if mode != "local" and sites_per_row(data) > 1:
            return "this partition gives a row to two sites"
        if mode == "federated" and data.person and sites_per_person(data) > 1:
            return f"a person ('{data.person}') has rows at several sites"
        if "persons" in self.memory and self.memory["persons"][0] < _FEWEST_PERSONS:
            return f"the rows are of fewer than {_FEWEST_PERSONS} persons ('{data.person}')"
        return None

    @cached_property
    def _references(self) -> dict[int, str]:
        """The level that each level is compared with."""
        found: dict[int, str] = {}
        for flags in self.terms.factors:
            first = flags[(self.memory["means"][flags] * self.memory["rows"].sum() > 0.5).argmax()]
            found |= dict.fromkeys(flags[flags != first].tolist(), self.terms.names[first])
        return found

    @cached_property
    def _constant(self) -> list[int]:
        """Columns of numbers, and a column's only level. A flag that no row sets is no term."""
        numbers = np.flatnonzero(self.terms.kinds == "number")
        others = (1 - self.memory["means"]) * self.memory["rows"].sum()
        only = np.flatnonzero(np.isin(self.terms.kinds, ["category", "empty"]) & (others < 0.5))
        return list(np.setdiff1d(np.r_[numbers, only], self.memory["varying"]).tolist())

    @cached_property
    def _collinear(self) -> dict[int, list[int]]:
        """Each such term, with the terms that it is a combination of."""
        varying = self.memory["varying"]
        return {
            int(term): varying[_taking_part(row)].tolist()
            for term, row in zip(varying, self.memory["combinations"], strict=True)
            if row.any()
        }

    @cached_property
    def _separated(self) -> list[int]:
        """The terms whose estimates run off, the fastest first."""
        if self.status not in (Status.SEPARATED, Status.COMPLETELY_SEPARATED):
            return []
        step = self.memory["step"].copy()
        step[0] = self._own_units[0] @ step
        moved = np.abs(step[1:]).sum() > 1e-4
        terms = self.used[1:][_taking_part(step[1:])] if moved else self.used[:0]
        intercept = [0] if abs(step[0]) > 0.01 else []
        if self.status == Status.COMPLETELY_SEPARATED:  # then no estimate means anything
            terms, intercept = self.used[1:][np.argsort(-np.abs(step[1:]))], [0]
        return [*map(int, terms), *intercept]

    @cached_property
    def _inflated(self) -> list[int]:
        """Only columns of numbers: a rare reference level inflates its flags harmlessly."""
        if self.penalty:
            return []
        gram = self.memory["gram"]
        factors = np.diag(np.linalg.inv(gram)) * np.diag(gram)
        numbers = self.terms.kinds[self.used] == "number"
        return list(self.used[(factors > _INFLATED) & numbers].tolist())

    @cached_property
    def _faults(self) -> dict[int, str]:
        unsettled = self.used if self.status == Status.SEARCHING else self.used[:0]
        return (
            dict.fromkeys(self._inflated, "nearly collinear")
            | dict.fromkeys(unsettled, "not converged")
            | dict.fromkeys(self._separated, "separated")
            | dict.fromkeys(self._collinear, "collinear")
            | dict.fromkeys(self._constant, "constant")
        )

    def _warnings(self) -> Iterator[str]:
        if self.status == Status.SEARCHING:
            yield (
                f"Newton's method has not converged after round {self.settings.rounds}, so there "
                "are no estimates: raise rounds"
            )
        if not self.memory["rows"].all():
            yield "all rows have one class, so no estimate is finite"
        elif self.status == Status.COMPLETELY_SEPARATED:
            yield (
                f"complete separation: {self._named(self._separated)} (strongest first) tell the "
                "classes apart in every row, so no estimate is finite. Leave out a column "
                "that gives the label away, or set model.penalty"
            )
        elif self._separated:
            remedy = "Merge rare levels, leave the column out, or set model.penalty"
            if set(self.terms.kinds[self._separated]) & {"gap", "empty"}:
                remedy = "Leave the column out, or set model.complete_cases or model.penalty"
            if self.penalty:
                remedy = "No penalty applies to intercepts: turn model.site_intercepts off"
            yield (
                f"separation: no finite estimate exists for {self._named(self._separated)}, since "
                f"the rows singled out all have one class. {remedy}"
            )
        if self._collinear:
            pairs = [
                f"{self._named([term])} (with {self._named(others)})"
                for term, others in self._collinear.items()
            ]
            effect = "only the penalty tells them apart" if self.penalty else "left out of the fit"
            yield f"collinear, so {effect}: {listed(pairs, _MOST_NAMED)}"
        if self._constant:
            yield f"constant, so left out: {self._named(self._constant)}"
        if self._inflated:
            yield (
                f"nearly collinear, with a variance inflation factor above {_INFLATED:g}, so the "
                f"estimates are unstable: {self._named(self._inflated)}"
            )
        if self._dependence:
            yield f"{self._dependence}, so there are no standard errors, intervals or p-values"

    def _notes(self) -> Iterator[str]:
        if self.penalty:
            yield (
                f"With model.penalty = {self.penalty:g} the estimates are shrunk towards an odds "
                "ratio of 1. Standard errors and intervals are those of a posterior under the "
                "matching normal prior: they are not confidence intervals, and give no p-value."
            )
        if "scatter" in self.memory and not self._dependence:
            yield (
                f"A person ('{self.settings.data.person}') has several rows, so the standard "
                "errors are cluster-robust, by person."
            )
        kinds = set(self.terms.kinds[self.memory["varying"]])
        if self.terms.complete_cases:
            yield "Rows with an empty cell are not in these estimates. The model still has them."
        if "gap" in kinds:
            yield (
                "No row is dropped for an empty cell. An empty number is filled in, and a term “is "
                "empty” compares those rows with rows that hold the filled-in value."
            )
        if "empty" in kinds:
            yield "Among categories, empty cells are a level of their own."
        if self.terms.sites and self.settings.secagg:
            yield (
                "Site intercepts show the server each site's outcome rate and column means, "
                "despite the masks."
            )

    def _named(self, terms: Iterable[int]) -> str:
        return listed([f"'{self.terms.names[term]}'" for term in terms], _MOST_NAMED)


def _taking_part(weights: Array) -> Array:
    """Their positions, the largest first."""
    sizes = np.abs(weights)
    return np.argsort(-sizes, kind="stable")[: (sizes > _TAKES_PART * sizes.max()).sum()]
