"""A table in memory, whatever file it came from.

A column is a (rows,) array. It is float64, with NaN for an empty cell, if it holds only numbers
that float64 keeps exactly. Any other holds a `Cell` for each row, as objects.
"""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, TypedDict

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, value_key
from flclassificationdata.rows import Array

Cell: TypeAlias = float | int | str | None
# The column whose text stays text, or a test of each column's name.
Verbatim: TypeAlias = str | Callable[[str], bool] | None
REPEATED_HEADER = "repeated header row"  # a reason for which rows are `skipped`
EXACT = 2**53  # float64 holds every whole number below this
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"} | dict.fromkeys("0bfvZ", "")


class Codebook(TypedDict):
    """What a file states of a column's codes. A saved model keeps it."""

    labels: dict[str, str]  # by code, each different
    named: bool  # whether codes read as their labels; a scale's stay numbers
    gaps: list[str]  # the codes that are empty cells
    ranges: list[list[float]]  # and those from a low to a high end that are


class Ambiguity(NamedTuple):
    """A column's numbers such as 1.250 that nothing in the file settles."""

    lines: Array
    comma: Array  # their values under a decimal comma; the column has those under a point
    usual: str | None  # the decimal mark that the file's format suggests, if nothing gainsays it


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    columns: list[str]
    arrays: list[Array]  # one for each column
    lines: list[int]  # where each row begins in the file, from 1
    skipped: dict[str, int] = field(default_factory=dict)  # how many were left out, by reason
    notes: list[str] = field(default_factory=list)  # what had to be inferred, for the user
    # The words, such as "none", that were read as empty among numbers: by column and by line.
    blanked: dict[str, dict[int, str]] = field(default_factory=dict)
    # Of files that were joined, each one's name by the number that is added to its lines.
    files: dict[int, str] = field(default_factory=dict)
    marks: frozenset[str] = frozenset()  # the decimal marks that its columns of numbers prove
    usual_mark: str | None = "."  # the one that its format suggests
    codebooks: dict[str, Codebook] = field(default_factory=dict)  # by column
    units: dict[str, str] = field(default_factory=dict)  # by column, the sign on its numbers
    doubts: dict[str, Ambiguity] = field(
        default_factory=dict
    )  # by column, until they are `settled`
    encodings: tuple[str, ...] = ()  # that read its files, if they are text
    # Of a block as it was read: by a column's name, its cells with no text turned into a number.
    cells_of: Callable[[str], Array | None] | None = None

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def rows(self) -> list[list[Cell]]:
        """Made anew each time, at many times the columns' memory: `take` a few rows first."""
        return list(map(list, zip(*map(to_cells, self.arrays), strict=True)))

    def place(self, line: int) -> tuple[str, int]:
        """The file that holds this one of `lines`, and its line there."""
        start = max((start for start in self.files if start < line), default=0)
        return self.files.get(start, self.source), line - start

    def where(self, line: int) -> str:
        return "{}, row {}".format(*self.place(line))

    def spelling(self, name: str) -> str | None:
        """The column's name as the table spells it, if the table has it."""
        found = self._positions.get(header_key(name))
        return self.columns[found[0]] if found else None

    def array(self, name: str, keeping: Sequence[str] = ()) -> Array:
        """The column that a model reads under this name.

        The words in `keeping` are labels or categories, so they do not count as empty.
        """
        position = self._position(name)
        array, keys = self.arrays[position], set(map(value_key, keeping))
        blanked = self.blanked.get(self.columns[position], {}) if keys else {}
        words = {word for word in set(blanked.values()) if value_key(word) in keys}
        if not words:
            return array
        pairs = zip(map(blanked.get, self.lines), to_cells(array), strict=True)
        return np.array([word if word in words else cell for word, cell in pairs], object)

    def column(self, name: str, keeping: Sequence[str] = ()) -> list[Cell]:
        """As `array`, in Python's values."""
        return to_cells(self.array(name, keeping))

    def keeping(self, name: str, words: Sequence[str]) -> Self:
        """With these words back in that column."""
        arrays = list(self.arrays)
        arrays[self._position(name)] = self.array(name, words)
        return replace(self, arrays=arrays)

    def with_arrays(self, arrays: Mapping[str, Array]) -> Self:
        """With these columns replaced, which are named as the table spells them."""
        pairs = zip(self.columns, self.arrays, strict=True)
        return replace(self, arrays=[arrays.get(name, old) for name, old in pairs])

    def take(self, rows: slice | Array) -> Self:
        lines = self.lines[rows] if isinstance(rows, slice) else np.array(self.lines)[rows].tolist()
        arrays = [array[rows] for array in self.arrays]
        return replace(self, arrays=arrays, lines=lines, cells_of=None)

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, columns=list(names), arrays=list(map(self.array, names)))

    def filled(self) -> Self:
        """Refuses a table that is only a header."""
        if not self.lines:
            raise InputError(f"{self.source}: no rows below the header.")
        return self

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.columns):
            positions.setdefault(header_key(name), []).append(position)
        return positions

    def _position(self, name: str) -> int:
        if not (found := self._positions.get(header_key(name))):
            raise InputError(f"{self.source} lacks the model's column '{name}'.")
        if len(found) > 1:
            raise InputError(f"{self.source} has more than one column '{name}'.")
        return found[0]


def to_array(cells: Sequence[Cell]) -> Array:
    exact = all(
        cell is None or isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < EXACT)
        for cell in cells
    )
    return np.array(cells, np.float64 if exact else object)


def to_cells(array: Array) -> list[Cell]:
    """Whole numbers become `int`, as in `number`."""
    if array.dtype == object:
        return list(array)
    cells, whole = array.astype(object), are_whole(array)
    cells[whole] = array[whole].astype(np.int64)
    cells[np.isnan(array)] = None
    return list(cells)


def coded(cells: Array) -> tuple[Array, list[Cell]]:
    """Each row's position among the different cells, of which the last is the empty one.

    A rule for cells then runs once for each, however often it occurs.
    """
    import pandas as pd

    places, distinct = pd.factorize(cells)
    places[places < 0] = len(distinct)
    return places, [*to_cells(distinct), None]


def cell_counts(cells: Array) -> Counter[Cell]:
    """Of the filled cells, in the order in which they first come."""
    places, distinct = coded(cells)
    return Counter(dict(zip(distinct[:-1], np.bincount(places).tolist(), strict=False)))


def each_cell(cells: Array, read: Callable[[Cell], Cell]) -> Array:
    """The column of what `read` makes of each cell."""
    places, distinct = coded(cells)
    array: Array = to_array(list(map(read, distinct)))[places]
    return array


def are_whole(numbers: Array) -> Array:
    """Which of a column's numbers are `int` as cells."""
    if numbers.dtype == object:
        return np.array([isinstance(cell, int) for cell in numbers], bool)
    whole: Array = (numbers == np.trunc(numbers)) & (np.abs(numbers) < EXACT)
    return whole


def check_distinct(columns: Sequence[str], where: str) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(columns, 1):
        if (first := seen.setdefault(header_key(name), position)) != position:
            raise InputError(
                f"{where}: columns {first} and {position} are both named {quoted(name)}. "
                "Rename one."
            )


def to_cell(value: object) -> Cell:
    """A typed value from a workbook or Parquet file, as the same table would hold it in CSV."""
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case None | int():
            return value
        case Decimal() if value.is_finite() and value == value.to_integral_value():
            return int(value)
        case datetime.timedelta():
            return number(value.total_seconds())
        case float() | Decimal():
            if math.isnan(value):
                return None
            return number(float(value)) if math.isfinite(value) else str(float(value))
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case _:
            return tidy_text(str(value)).strip() or None


def tidy_text(text: str) -> str:
    """Text that looks the same compares equal: macOS writes an accent apart from its letter."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def unescaped(text: str) -> str:
    """Text in which a backslash escapes, as in ARFF and in the dumps of databases."""
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text, flags=re.DOTALL)


def number(value: float) -> float:
    """12.0 as 12: how a program happened to write a class label should not change it."""
    return int(value) if value.is_integer() and abs(value) < EXACT else value


def quoted(cell: Cell) -> str:
    """A value, short enough for a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "...")
