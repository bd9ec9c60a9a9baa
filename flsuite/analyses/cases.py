"""The rows that an analysis uses: those with a value for each of its variables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flclassificationdata.names import counted
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses.variables import Variable
from flsuite.classifier import SiteContext

LARGEST = 1e30  # of a value in size, so that a masked sum has room for its square
FEW_VALUES = 3  # whose counts follow from their number, their sum and their squares
_CHUNK = 4096  # rows, whose values then stay in the processor's cache


@dataclass(frozen=True)
class Demand:
    """What a variable's values must be."""

    variable: Variable
    holds: Callable[[Array], Array]
    what: str
    remedy: str = ""


def is_event(variable: Variable) -> Demand:
    remedy = f" Write a comparison in its place, as in {variable.name} == 2."
    return Demand(variable, lambda values: np.isin(values, (0, 1)), "neither 0 nor 1", remedy)


def is_not_negative(variable: Variable) -> Demand:
    return Demand(variable, lambda values: values >= 0, "negative")


@dataclass(frozen=True)
class Cases:
    variables: Sequence[Variable]
    sites: Sequence[str]
    demands: Sequence[Demand] = ()

    def every_row(self, rows: Rows, site: SiteContext, some: slice = slice(None)) -> Array:
        """(variables, rows), with their gaps."""
        x, homes = [*rows.x[some].T, rows.y[some]], self._homes(rows, site, some)
        return np.array([own.values(x, homes) for own in self.variables], np.float64)

    def complete(
        self, rows: Rows, site: SiteContext, *, whole: bool = False
    ) -> Iterator[tuple[Array, Array]]:
        """Their (variables, rows) values and their positions, in chunks unless `whole`."""
        size = max(len(rows), 1) if whole else _CHUNK
        for start in range(0, max(len(rows), 1), size):
            values = self.every_row(rows, site, slice(start, start + size))
            kept = np.flatnonzero(~np.isnan(values).any(axis=0))
            yield values if len(kept) == values.shape[1] else values[:, kept], start + kept

    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        """Of the complete rows."""
        remedy = " Shift the column, as log1p() does, or list such cells in data.missing."
        finite = (Demand(own, _is_finite, "undefined or huge", remedy) for own in self.variables)
        demands = [*finite, *self.demands]
        counts = np.zeros(len(demands), np.int64)
        places = [self.variables.index(own.variable) for own in demands]
        for values, _ in self.complete(rows, site):
            counts += [
                np.sum(~own.holds(values[k])) for own, k in zip(demands, places, strict=True)
            ]
        for own, count in zip(demands, counts.tolist(), strict=True):
            if count:
                yield f"'{own.variable.name}' is {own.what} in {counted(count, 'row')}.{own.remedy}"

    def _homes(self, rows: Rows, site: SiteContext, some: slice) -> Array:
        sizes = site.pooled or {site.name: len(rows)}
        places = [self.sites.index(name) if name in self.sites else 0 for name in sizes]
        if site.pooled:
            return np.repeat(places, [*sizes.values()])[some]
        return np.full(len(rows.y[some]), places[0])


def _is_finite(values: Array) -> Array:
    return np.asarray(np.abs(values) <= LARGEST)


def groups_in(variable: Variable, values: Array, places: Array) -> Arrays:
    """The rows of each level, and those that the moments of a number would tell apart."""
    kinds, counts = np.unique(values[known := ~np.isnan(values)], return_counts=True)
    if variable.levels:
        return {f"'{variable.term(int(kind))}'": places[values == kind] for kind in kinds}
    if len(kinds) <= FEW_VALUES:
        return {f"'{variable.name}' = {kind:g}": places[values == kind] for kind in kinds}
    usual = kinds[counts.argmax()]
    return {f"'{variable.name}' other than {usual:g}": places[known & (values != usual)]}


def person_numbers(rows: Rows) -> Array:
    """From 0. A row of no known person is one of its own."""
    if rows.persons is None:
        return np.arange(len(rows))
    keys = np.where(rows.persons > 0, rows.persons, np.arange(len(rows), dtype=np.uint64))
    return np.unique(keys, return_inverse=True)[1]


def persons_by(kinds: Array, persons: Array, count: int) -> Array:
    """(count,): how many different persons have a row of each kind."""
    return np.bincount(np.unique(persons * count + kinds) % count, minlength=count)
