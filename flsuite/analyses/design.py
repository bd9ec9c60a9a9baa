"""The columns of a regression's design matrix, coded as R does by default."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.limits import check_limit
from flclassificationdata.rows import Array, Rows
from flsuite.analyses.cases import Cases, is_event, is_not_negative, persons_by
from flsuite.analyses.formula import MOST_TERMS, Formula
from flsuite.analyses.variables import Columns, Variable
from flsuite.classifier import SiteContext
from flsuite.outcomes.tables import Regressions

INTERCEPT = "intercept"


class Candidate(NamedTuple):
    """A column for each level, since only the sites' counts tell which is the reference."""

    term: tuple[int, ...]  # positions among the design's factors; none for the intercept
    levels: tuple[int, ...]  # one for each of them, and 0 for a number


class Block(NamedTuple):
    z: Array  # (rows, columns)
    y: Array  # (rows,), or for survival (rows, 2)
    offset: Array | float
    places: Array  # of these rows among the site's
    factors: Array  # (factors, rows)


@dataclass(frozen=True)
class Design:
    model: Regressions
    outcome: Sequence[Variable]
    factors: Sequence[Variable]
    terms: Sequence[tuple[int, ...]]  # in order, and the intercept is the empty one
    sites: Sequence[str]
    offsets: Sequence[Variable] = ()
    strata: Sequence[Variable] = ()  # of a Cox model, within each site
    remedy: str = field(default="Name fewer columns, or merge levels.", kw_only=True)

    def __post_init__(self) -> None:
        count = sum(math.prod(self._sizes(term)) for term in self.terms)
        check_limit("The regression", count, "terms", MOST_TERMS, self.remedy)

    @classmethod
    def of(cls, model: Regressions, formula: Formula, columns: Columns) -> Self:
        *times, last = formula.outcome
        read = columns.event if model in ("logistic", "cox") else columns.number
        factors = list(map(columns.term, formula.factors))
        terms = [tuple(map(formula.factors.index, term)) for term in formula.terms]
        for own in (factors[term[0]] for term in terms if len(term) == 1):
            if own.is_site and len(columns.sites) == 1:
                raise InputError("the data have one site: name the column of sites in data.site")
            if own.is_site and model == "cox" and max(map(len, terms)) == 1:
                raise InputError(f"each site has a baseline hazard: write strata({own.name})")
        return cls(
            model,
            [*map(columns.number, times), read(last)],
            factors,
            [()] * (formula.intercept and model != "cox") + terms,
            columns.sites,
            list(map(columns.number, formula.offsets)),
            list(map(columns.groups, formula.strata)),
        )

    @property
    def has_intercept(self) -> bool:
        return () in self.terms

    @cached_property
    def cases(self) -> Cases:
        demands = [is_event(self.outcome[-1])] if self.model in ("logistic", "cox") else []
        demands += [is_not_negative(self.outcome[0])] if self.model in ("poisson", "cox") else []
        variables = [*self.factors, *self.outcome, *self.offsets, *self.strata]
        return Cases(variables, self.sites, demands)

    @cached_property
    def candidates(self) -> list[Candidate]:
        return [
            Candidate(term, levels[::-1])
            for term in self.terms
            for levels in product(*map(range, self._sizes(term)[::-1]))
        ]

    def name(self, column: int) -> str:
        names = [
            self.factors[k].term(level) for k, level in zip(*self.candidates[column], strict=True)
        ]
        return ":".join(names) if names else INTERCEPT

    def term_name(self, term: tuple[int, ...]) -> str:
        return ":".join(self.factors[k].name for k in term)

    def is_number(self, column: int) -> bool:
        return any(self.factors[k].levels is None for k in self.candidates[column].term)

    def is_of_site(self, column: int) -> bool:
        return any(self.factors[k].is_site for k in self.candidates[column].term)

    def level_counts(self, factors: Array, persons: Array | None = None) -> Array:
        """The rows or persons of each factor's levels, one after another. A number has one."""
        counts = []
        for own, values in zip(self.factors, factors, strict=True):
            size = len(own.levels or [0])
            kinds = values.astype(np.int64) if own.levels else np.zeros(len(values), np.int64)
            counts.append(
                np.bincount(kinds, minlength=size)
                if persons is None
                else persons_by(kinds, persons, size)
            )
        return np.concatenate([[], *counts])

    def by_factor(self, counts: Array) -> list[Array]:
        return np.split(counts, np.cumsum(self._sizes(range(len(self.factors))), dtype=int))[:-1]

    def coded(self, counts: Array) -> tuple[Array, dict[int, str]]:
        """The columns of the model, and for a level the reference: the first that has rows."""
        present = [np.flatnonzero(own > 0.5).tolist() for own in self.by_factor(counts)]
        columns, references = [], {}
        for column, (term, levels) in enumerate(self.candidates):
            own = dict(zip(term, levels, strict=True))
            if any(level not in present[k] for k, level in own.items()):
                continue
            contrasted = [k for k in term if self._has_contrasts(term, k)]
            if any(own[k] == present[k][0] for k in contrasted):
                # The only level of a factor stays, so that it is named as constant.
                if len(term) > 1 or present[term[0]][1:] or not self.name(column):
                    continue
            elif contrasted:
                references[column] = ":".join(
                    self.factors[k].term(present[k][0]) for k in contrasted
                )
            columns.append(column)
        return np.array(columns, np.int64), references

    def blocks(self, rows: Rows, site: SiteContext, columns: Array) -> Iterator[Block]:
        """The complete rows, a chunk or a stratum at a time."""
        wanted = [self.candidates[column] for column in columns.tolist()]
        ends = np.cumsum([0, *map(len, (self.factors, self.outcome, self.offsets))]).tolist()
        for values, places in self._parts(rows, site):
            factors, y, offsets = (values[start:end] for start, end in pairwise(ends))
            z = np.empty((len(wanted), len(places)))
            for own, (term, levels) in zip(z, wanted, strict=True):
                parts = (
                    factors[k] if self.factors[k].levels is None else factors[k] == level
                    for k, level in zip(term, levels, strict=True)
                )
                own[:] = reduce(np.multiply, parts) if term else 1
            offset = offsets.sum(axis=0)[:, None] if self.offsets else 0.0
            yield Block(z.T, y.T if self.model == "cox" else y[0], offset, places, factors)

    def _parts(self, rows: Rows, site: SiteContext) -> Iterator[tuple[Array, Array]]:
        for values, places in self.cases.complete(rows, site, whole=self.model == "cox"):
            if not self.strata:
                yield values, places
                continue
            kinds = np.unique(values[-len(self.strata) :], axis=1, return_inverse=True)[1].ravel()
            order = np.argsort(kinds, kind="stable")
            for own in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
                yield values[:, own], places[own]

    def _sizes(self, term: Sequence[int]) -> list[int]:
        return [len(self.factors[k].levels or [0]) for k in term]

    def _has_contrasts(self, term: tuple[int, ...], factor: int) -> bool:
        """A factor loses its reference level if the terms before it span the rest of its term."""
        if self.factors[factor].levels is None:
            return False
        rest = set(term) - {factor}
        earlier = [*self.terms[: self.terms.index(term)], *[()] * (self.model == "cox")]
        return any(
            rest <= set(other) and all(self.factors[k].levels for k in set(other) - rest)
            for other in earlier
        )
