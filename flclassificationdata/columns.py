"""A user's columns as features: numbers with their gaps filled, and a feature for each category."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from flclassificationdata.cache import Stored
from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once, header_key, listed, places_in, tidy_header
from flclassificationdata.rows import Array, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Kind

if TYPE_CHECKING:
    from flclassificationdata.tables import Table

FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Column:
    """Its values are (rows,) float32: numbers, or positions in `categories`. NaN is neither."""

    name: str
    categories: list[str] | None = None  # None in a column of numbers
    fill: float | None = None  # what an empty cell counts as; None while that is open
    marks_gaps: bool = False  # whether a second feature says that the cell was empty

    @property
    def feature_names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.name} = {category}" for category in self.categories]
        return [self.name, f"{self.name} is empty"] if self.marks_gaps else [self.name]

    def values(self, table: "Table", advice: str = "") -> Array:
        """`advice` ends the error for a cell that is no number."""
        from flclassificationdata.tables.numbers import is_missing, is_number

        if self.categories is not None:
            cells = table.keeping(self.name, self.categories).column(self.name)
            places = np.array(places_in(self.categories, cells), np.float32)
            return np.where(places < 0, np.float32(np.nan), places)
        cells = [None if is_missing(cell) else cell for cell in table.column(self.name)]
        faults = [
            (is_number(cell), line, cell)
            for cell, line in zip(cells, table.lines, strict=True)
            if isinstance(cell, str) or not abs(cell or 0) <= FLOAT32_MAX
        ]
        if faults:
            _, line, cell = min(faults)  # a word first: it is why numbers beside it stayed text
            raise InputError(
                f"{table.source}, row {line}: the column '{self.name}' holds {cell!r:.40}, where "
                f"a finite number is needed. Correct or empty the cell.{advice}"
            )
        return np.array(cells, np.float32)

    def features(self, values: Array) -> list[Array]:
        if self.categories is not None:
            return [values == place for place in range(len(self.categories))]
        gaps = np.isnan(values)
        filled = np.where(gaps, np.float32(self.fill), values)
        return [filled, gaps] if self.marks_gaps else [filled]

    def fitted(self, values: Array) -> Self:
        """With the categories that these rows hold, or with their median for a gap."""
        present = values[~np.isnan(values)]
        if self.categories is not None:
            return replace(self, categories=[self.categories[int(i)] for i in np.unique(present)])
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
        pairs = zip(self.columns, values, strict=True)
        parts = [part for column, own in pairs for part in column.features(own)]
        return np.stack(parts, axis=1, dtype=np.float32)

    def schema(self, classes: tuple[str, ...]) -> Schema:
        names = tuple(name for column in self.columns for name in column.feature_names)
        return Schema(classes, "dense", len(names), names)

    def state(self) -> Stored:
        return {"kind": "mixed", "columns": [asdict(column) for column in self.columns]}, {}

    @classmethod
    def load(cls, meta: Mapping[str, Any]) -> Self:
        return cls(tuple(Column(**column) for column in meta["columns"]))


def declared_columns(settings: DataSettings, names: Sequence[str]) -> dict[str, Column]:
    """Those of the named columns that `data.categories` or `data.fill` describes, by name."""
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
    return columns


def remote_columns(settings: DataSettings) -> MixedColumns:
    """From the settings alone. With no row to take a median of, a gap is 0, and is marked."""
    names = settings.columns or []
    declared = declared_columns(settings, names)
    return MixedColumns(
        tuple(declared.get(name, Column(name, fill=0.0, marks_gaps=True)) for name in names)
    )


def _by_column(key: str, entries: list[str] | None, names: Sequence[str]) -> dict[str, list[str]]:
    """The values in "COLUMN=VALUE" entries. Either side may hold "=": the longest column wins."""
    known = {header_key(name): name for name in names}
    values: dict[str, list[str]] = {}
    for entry in entries or []:
        cuts = [i for i, char in enumerate(entry) if char == "=" and header_key(entry[:i]) in known]
        if not cuts:
            raise InputError(
                f"{key}: '{entry}' is not COLUMN=VALUE for one of the features: {listed(names)}."
            )
        name = known[header_key(entry[: cuts[-1]])]
        values.setdefault(name, []).append(tidy_header(entry[cuts[-1] + 1 :]))
    return values
