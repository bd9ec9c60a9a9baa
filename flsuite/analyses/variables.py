"""A formula's expressions as values of a site's rows. NaN is an empty cell."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, places_in, value_key
from flclassificationdata.rows import Array, Range, Schema
from flsuite.analyses.expressions import OPERATORS, TRANSFORMS, Expression

_LOGICAL = ("Eq", "NotEq", "Lt", "LtE", "Gt", "GtE", "And", "Or")
_YES = re.compile(r"(\d+[\W_]+)?(1|yes|y|true|t|ja|oui|s[ií]|dead|died|deceased|event|case)")
_NO = re.compile(r"(\d+[\W_]+)?(0|no|n|false|f|nein|non|alive|living|censored|control)")

# From each column's cells, with any label last, and each row's position among the sites. A value
# that is undefined, such as the logarithm of 0, is inf.
Values: TypeAlias = Callable[[Sequence[Array], Array], Array]


@dataclass(frozen=True)
class Variable:
    name: str
    values: Values
    levels: tuple[str, ...] | None = None  # its values are then positions among these
    bounds: Range | None = None  # public ones, of a column or a comparison
    is_flag: bool = False  # whether it can be only 0 or 1
    is_site: bool = False
    term_names: tuple[str, ...] = ()  # by level, unless they are "NAME = LEVEL"

    def term(self, level: int) -> str:
        if self.levels is None:
            return self.name
        return self.term_names[level] if self.term_names else f"{self.name} = {self.levels[level]}"


@dataclass(frozen=True)
class Columns:
    """What a study's formulas can name."""

    schema: Schema
    sites: Sequence[str]
    site_keys: Collection[str]  # the `header_key` of each name that stands for the site
    wrapped: Collection[str] = ()  # likewise, of columns that only a formula makes categories
    positive: str | None = None

    def variable(self, own: Expression) -> Variable:
        if own.kind == "factor":
            return self._releveled(self._column(own.label), own.parts[1:])
        if own.kind != "column":
            return self.number(own)
        column = self._column(own.label)
        # As in R, numbers are categories only where factor() says so.
        is_wrapped = header_key(own.label) in self.wrapped and not column.is_site
        return self.number(own) if is_wrapped and _as_numbers(column) is not None else column

    def term(self, own: Expression) -> Variable:
        """As in R, a comparison is a factor."""
        found = self.variable(own)
        return replace(found, levels=("no", "yes"), bounds=None) if found.is_flag else found

    def groups(self, own: Expression) -> Variable:
        found = self.term(own)
        if found.levels is None:
            raise InputError(f"'{own.label}' gives no groups: name a column, or a comparison")
        return found

    def number(self, own: Expression) -> Variable:
        if own.kind == "number":
            return Variable(own.label, lambda x, sites: np.full(len(sites), float(own.label)))
        if own.kind == "column":
            return self._numbers(self._column(own.label))
        if own.kind in ("text", "factor"):
            raise InputError(f"'{own.label}' stands where a number is needed")
        if own.kind in ("Eq", "NotEq") and (found := self._is_level(own)):
            return found
        parts, function = [self.number(part) for part in own.parts], _function(own.kind)
        if own.kind == "I":
            return replace(parts[0], name=own.label)

        def values(x: Sequence[Array], sites: Array) -> Array:
            given = [part.values(x, sites) for part in parts]
            with np.errstate(all="ignore"):
                result = np.asarray(function(*given), np.float64)
            result[np.isnan(result) | np.isinf(given).any(axis=0)] = np.inf
            unknown = np.isnan(given).any(axis=0)
            if own.kind in ("And", "Or"):  # as in R, one side may settle it
                settles = ~np.isnan(given) & (np.not_equal(given, 0) == (own.kind == "Or"))
                unknown &= ~settles.any(axis=0)
            return np.where(unknown, np.nan, result)

        is_flag = own.kind in _LOGICAL
        return Variable(own.label, values, bounds=(0, 1) if is_flag else None, is_flag=is_flag)

    def event(self, own: Expression) -> Variable:
        """1 for the event, which is its name. A number is checked against the rows."""
        found = self.variable(own)
        if found.levels is None:
            return found
        keys = list(map(value_key, found.levels))
        is_event = [key == value_key(self.positive) for key in keys]
        if len(keys) > 2 or not any(is_event):
            is_event = [bool(_YES.fullmatch(key)) for key in keys]
            if not all(_YES.fullmatch(key) or _NO.fullmatch(key) for key in keys):
                raise InputError(
                    f"which of {listed(found.levels, 10)} is the event? Write a comparison in "
                    f'place of the column, as in {own.label} == "{found.levels[-1]}"'
                )
        name = found.term(is_event.index(True)) if any(is_event) else found.name
        return _flag(name, found, np.array(is_event, float))

    def _column(self, name: str) -> Variable:
        if (key := header_key(name)) in self.site_keys:
            return Variable(name, lambda x, sites: sites, tuple(self.sites), is_site=True)
        names = self.schema.columns or ()
        place = list(map(header_key, names)).index(key)
        bounds = self.schema.ranges[place] if self.schema.ranges else None
        return Variable(name, lambda x, sites: x[place], self.schema.levels[place], bounds)

    def _numbers(self, column: Variable) -> Variable:
        if column.levels is None:
            return column
        if (numbers := _as_numbers(column)) is None:
            raise InputError(
                f"'{column.name}' holds categories ({listed(column.levels, 5)}), where a number "
                "is needed. If some mean an empty cell, list them in data.missing"
            )
        bounds = float(numbers.min()), float(numbers.max())
        return Variable(column.name, _looked_up(column, numbers), bounds=bounds)

    def _is_level(self, own: Expression) -> Variable | None:
        """A comparison of a column of categories with one of them."""
        column, level = sorted(own.parts, key=lambda part: part.kind in ("text", "number"))
        if column.kind not in ("column", "factor") or level.kind not in ("text", "number"):
            return None
        if (found := self._column(column.label)).levels is None:
            return None
        is_level = np.arange(len(found.levels)) == _place(found, level.label)
        return _flag(own.label, found, 1.0 * (is_level == (own.kind == "Eq")))

    def _releveled(self, column: Variable, reference: Sequence[Expression]) -> Variable:
        assert column.levels is not None  # the study has had it read so
        if not reference:
            return column
        first = _place(column, reference[0].label)
        order = [first, *(k for k in range(len(column.levels)) if k != first)]
        levels = tuple(column.levels[k] for k in order)
        return replace(column, levels=levels, values=_looked_up(column, np.argsort(order)))


def _function(kind: str) -> Callable[..., Array]:
    if kind in ("And", "Or"):
        return lambda *parts: reduce(OPERATORS[kind], parts)
    return (OPERATORS | TRANSFORMS)[kind]


def _place(column: Variable, level: str) -> int:
    if (place := places_in(column.levels or (), [level])[0]) < 0:
        raise InputError(
            f"'{column.name}' has no level '{level}'. It has: {listed(column.levels or ())}"
        )
    return place


def _as_numbers(column: Variable) -> Array | None:
    try:
        return np.array(column.levels, float) if column.levels else None
    except ValueError:
        return None


def _looked_up(column: Variable, by_level: Array) -> Values:
    table = np.append(by_level, np.nan)
    return lambda x, sites: table[np.nan_to_num(column.values(x, sites), nan=-1).astype(np.int64)]


def _flag(name: str, column: Variable, by_level: Array) -> Variable:
    return Variable(name, _looked_up(column, by_level), bounds=(0, 1), is_flag=True)
