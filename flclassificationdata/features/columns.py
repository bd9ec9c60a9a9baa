"""A user's columns as features: numbers with their gaps filled, and a feature for each category."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from flclassificationdata.errors import InputError
from flclassificationdata.features.public_ranges import read_ranges
from flclassificationdata.limits import MOST_FEATURES, MOST_VALUES, check_limit
from flclassificationdata.names import check_once, header_key, listed, places_in, tidy_header
from flclassificationdata.outcomes import MEASURED, QUANTITIES
from flclassificationdata.rows import Array, Range, Role, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Kind
from flclassificationdata.storage.cache import Stored

if TYPE_CHECKING:
    from flclassificationdata.readers.tables import Table

FLOAT32_MAX = float(np.finfo(np.float32).max)
COMMONEST = 50  # categories that are kept of a column of many
OTHER = "(other)"


@dataclass(frozen=True)
class Column:
    """Its values are (rows,) float32: numbers, or positions in `categories`. NaN is neither."""

    name: str
    categories: list[str] | None = None  # None in a column of numbers
    fill: float | None = None  # what an empty cell counts as; None while that is open
    marks_gaps: bool = False  # whether a second feature says that the cell was empty
    has_other: bool = False  # whether a last category stands for all that are not listed
    missing: list[str] = field(default_factory=list)  # codes that mean an empty cell
    reads_limits: bool = False  # whether "<5" and "5 kg" count as 5
    bounds: list[float] | None = None  # the low and the high end, from `data.ranges`

    @property
    def feature_names(self) -> list[str]:
        if self.categories is not None:
            names = [*self.categories, OTHER] if self.has_other else self.categories
            return [f"{self.name} = {category}" for category in names]
        return [self.name, f"{self.name} is empty"] if self.marks_gaps else [self.name]

    @property
    def roles(self) -> list[Role]:
        count = len(self.feature_names)
        if self.categories is not None:
            return ["category" if place else "first category" for place in range(count)]
        return ["gap" if place else "number" for place in range(count)]

    @property
    def ranges(self) -> list[Range | None]:
        """The public range of each feature."""
        own = (self.bounds[0], self.bounds[1]) if self.bounds else None
        return [own if role == "number" else (0.0, 1.0) for role in self.roles]

    def values(self, table: "Table", advice: str = "", kind: DTypeLike = np.float32) -> Array:
        """`advice` ends the error for a cell that is no number."""
        from flclassificationdata.features.cells import as_numbers, units_among, without_codes
        from flclassificationdata.readers.tables.numbers import is_missing, is_number
        from flclassificationdata.readers.tables.table import coded, to_cells

        array = without_codes(table.array(self.name, self.categories or ()), self.missing)
        if self.categories is not None:
            rows, distinct = coded(array)
            other = len(self.categories) if self.has_other else np.nan
            places = [
                place if place >= 0 else np.nan if is_missing(cell) else other
                for cell, place in zip(distinct, places_in(self.categories, distinct), strict=True)
            ]
            return np.asarray(np.array(places, np.float32)[rows])
        if self.reads_limits and (numbers := as_numbers(array, limits=True)) is not None:
            array = numbers
        if array.dtype != object and not (np.abs(array) > FLOAT32_MAX).any():
            return array.astype(kind)
        cells = [None if is_missing(cell) else cell for cell in to_cells(array)]
        if len(units := units_among(set(cells))) > 1:
            raise InputError(
                f"{table.source}: the column '{self.name}' has numbers in {listed(sorted(units))}. "
                "Convert them to one unit."
            )
        faults = [
            (is_number(cell), line, cell)
            for cell, line in zip(cells, table.lines, strict=True)
            if isinstance(cell, str) or not abs(cell or 0) <= FLOAT32_MAX
        ]
        if faults:
            _, line, cell = min(faults)  # a word first: it is why numbers beside it stayed text
            raise InputError(
                f"{table.where(line)}: the column '{self.name}' holds {cell!r:.40}, where "
                f"a finite number is needed. Correct or empty the cell.{advice}"
            )
        return np.array(cells, kind)

    def write(self, values: Array, features: Array) -> None:
        """Into its own (rows, features), which are 0. While `fill` is open, a gap stays NaN."""
        if self.categories is not None:
            rows = np.flatnonzero(values >= 0)
            features[rows, values[rows].astype(np.int64)] = 1
            return
        gaps = np.isnan(values)
        features[:, 0] = np.where(gaps, np.float32(self.fill), values)
        if self.marks_gaps:
            features[:, 1] = gaps

    def fitted(self, values: Array) -> Self:
        """With these rows' categories, or the commonest of many, or with their median for a gap."""
        present = values[~np.isnan(values)]
        if self.categories is not None:
            counts = np.bincount(present.astype(np.int64))
            places, counts = np.flatnonzero(counts), counts[counts > 0]
            if self.has_other:
                commonest = np.argsort(-counts, kind="stable")[:COMMONEST]
                places = np.sort(places[commonest[counts[commonest] > 1]])
            return replace(self, categories=[self.categories[int(i)] for i in places])
        median = float(np.median(present.astype(np.float64))) if len(present) else 0.0
        return replace(self, fill=median, marks_gaps=len(present) < len(values))


@dataclass(frozen=True)
class MixedColumns:
    """An unknown category, like an empty cell in such a column, sets none of its features."""

    reads: ClassVar[Kind] = "table"
    columns: tuple[Column, ...]

    def encode(self, inputs: "Table") -> Array:
        return self.features([column.values(inputs) for column in self.columns])

    def features(self, values: Sequence[Array]) -> Array:
        """(rows, width) float32, from each column's values."""
        check_features(self.columns, rows := len(values[0]))
        ends = np.cumsum([0, *(len(column.feature_names) for column in self.columns)])
        x = np.zeros((rows, ends[-1]), np.float32)
        for column, own, (start, end) in zip(self.columns, values, pairwise(ends), strict=True):
            column.write(own, x[:, start:end])
        return x

    def schema(self, classes: tuple[str, ...]) -> Schema:
        names = tuple(name for column in self.columns for name in column.feature_names)
        ranges = tuple(own for column in self.columns for own in column.ranges)
        roles = tuple(role for column in self.columns for role in column.roles)
        return Schema(classes, "dense", len(names), names, ranges=ranges, roles=roles)

    def state(self) -> Stored:
        return {"kind": "mixed", "columns": [asdict(column) for column in self.columns]}, {}

    @classmethod
    def load(cls, meta: Mapping[str, Any]) -> Self:
        return cls(tuple(Column(**column) for column in meta["columns"]))


def check_features(columns: Sequence[Column], rows: int) -> None:
    """Refuse columns whose one-hot encoding is too large, before it is made."""
    features = sum(len(column.feature_names) for column in columns)
    where, remedy = "The one-hot encoding", "Name fewer columns in data.columns."
    check_limit(where, features, "features", MOST_FEATURES, remedy)
    check_limit(where, rows * features, "values (rows times features)", MOST_VALUES, remedy)


def declared_columns(settings: DataSettings, names: Sequence[str]) -> dict[str, Column]:
    """Those of the named columns that `data.categories`, `fill` or `ranges` describes, by name.

    With a range and no fill, a gap is the middle of the range, and is marked.
    """
    columns = {}
    for name, categories in _by_column("data.categories", settings.categories, names).items():
        check_once(f"data.categories, for '{name}',", categories)
        columns[name] = Column(name, categories)
    for name, (text, *more) in _by_column("data.fill", settings.fill, names).items():
        if more or name in columns:
            raise InputError(f"data.fill: '{name}' takes one number, and no data.categories.")
        try:
            fill = float(text)
        except ValueError:
            fill = math.nan
        if not abs(fill) <= FLOAT32_MAX:
            raise InputError(f"data.fill: '{name}' needs a finite number, not '{text}'.")
        columns[name] = Column(name, fill=fill)
    for name, (low, high) in public_ranges(settings, names).items():
        column = columns.get(name, Column(name, fill=(low + high) / 2, marks_gaps=True))
        if column.fill is None:
            raise InputError(f"data.ranges: '{name}' has data.categories, which need no range.")
        if not low <= column.fill <= high:
            raise InputError(
                f"data.fill: {column.fill:g} lies outside the range of '{name}' in data.ranges, "
                f"{low:g} to {high:g}."
            )
        columns[name] = replace(column, bounds=[low, high])
    return columns


def public_ranges(settings: DataSettings, names: Sequence[str]) -> dict[str, Range]:
    """The ranges in `data.ranges` of these columns. It may also have that of the outcome."""
    label = [settings.label] if settings.label and settings.outcome in QUANTITIES else []
    found = read_ranges(_by_column("data.ranges", settings.ranges, [*label, *names]))
    return {name: own for name, own in found.items() if name in names}


def outcome_range(settings: DataSettings) -> Range | None:
    """That of a number or a count, if `data.ranges` gives it."""
    if not (label := settings.label) or settings.outcome not in QUANTITIES:
        return None
    own = _by_column("data.ranges", entries_for(settings.ranges, [label]), [label])
    bounds = read_ranges(own).get(label)
    if bounds and bounds[0] < 0 and settings.outcome == "count":
        raise InputError(f"data.ranges: '{label}' is a count, so its range starts at 0 or above.")
    return bounds


def with_outcome(schema: Schema, settings: DataSettings) -> Schema:
    if settings.outcome not in MEASURED:
        return schema
    bounds = outcome_range(settings)
    return replace(schema, classes=(), outcome=str(settings.outcome), outcome_range=bounds)


def remote_columns(settings: DataSettings) -> MixedColumns:
    """From the settings alone. With no row to take a median of, a gap is 0, and is marked."""
    names = settings.columns or []
    declared = declared_columns(settings, names)
    columns = tuple(declared.get(name, Column(name, fill=0.0, marks_gaps=True)) for name in names)
    others = filter(None, [settings.label, settings.duration, settings.person])
    codes = missing_codes(settings, [*names, *others])
    columns = tuple(replace(column, missing=codes.get(column.name, [])) for column in columns)
    check_features(columns, 0)
    return MixedColumns(columns)


def missing_codes(settings: DataSettings, names: Sequence[str]) -> dict[str, list[str]]:
    """The codes in `data.missing`, by column."""
    return _by_column("data.missing", settings.missing, names)


def entries_for(entries: Sequence[str] | None, names: Sequence[str]) -> list[str]:
    """The "COLUMN=VALUE" entries that are for one of these columns."""
    known = set(map(header_key, names))
    return [entry for entry in entries or [] if _cuts(entry, known)]


def _cuts(entry: str, known: Container[str]) -> list[int]:
    return [i for i, char in enumerate(entry) if char == "=" and header_key(entry[:i]) in known]


def _by_column(key: str, entries: list[str] | None, names: Sequence[str]) -> dict[str, list[str]]:
    """The values in "COLUMN=VALUE" entries. Either side may hold "=": the longest column wins."""
    known = {header_key(name): name for name in names}
    values: dict[str, list[str]] = {}
    for entry in entries or []:
        if not (cuts := _cuts(entry, known)):
            raise InputError(
                f"{key}: '{entry}' is not COLUMN=VALUE for one of the columns: {listed(names)}."
            )
        name = known[header_key(entry[: cuts[-1]])]
        values.setdefault(name, []).append(tidy_header(entry[cuts[-1] + 1 :]))
    return values
