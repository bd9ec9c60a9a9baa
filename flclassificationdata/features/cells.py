"""Cells that stand for something else: codes for an empty cell, and limits such as "<5"."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from flclassificationdata.names import value_key
from flclassificationdata.readers.tables.numbers import is_missing, read_measure, read_number
from flclassificationdata.readers.tables.table import Cell, coded, each_cell, number
from flclassificationdata.rows import Array

LIMIT = re.compile(r"(?:[<>]=?|[≤≥]) ?(?=[-\d.,])")


def without_codes(cells: Array, codes: Sequence[str]) -> Array:
    """With an empty cell for each of the codes. Numbers that they had kept as text are read."""
    if not codes:
        return cells
    keys = set(map(value_key, codes))
    if cells.dtype == object:
        return retyped(cells, lambda cell: None if value_key(cell) in keys else cell)
    numbers = [number(float(key)) for key in keys if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]\d+)?", key)]
    return np.where(np.isin(cells, [n for n in numbers if value_key(n) in keys]), np.nan, cells)


def retyped(cells: Array, read: Callable[[Cell], Cell] = lambda cell: cell) -> Array:
    """The column of what `read` makes of each cell: of numbers, if each word among them is one."""
    array = each_cell(cells, read)
    return array if (numbers := as_numbers(array, limits=False)) is None else numbers


def units_among(cells: Iterable[Cell]) -> set[str]:
    """The units of cells such as "62.5 kg". None are given if any other word is among them."""
    units = set()
    for word in (cell for cell in cells if isinstance(cell, str) and not is_missing(cell)):
        if (reading := read_measure(LIMIT.sub("", word, count=1))) is None:
            return set()
        units.add(reading.unit)
    return units - {""}


def as_numbers(cells: Array, *, limits: bool) -> Array | None:
    """The column as numbers, if each word is one or, with `limits`, is like "<5" or "5 kg"."""
    if cells.dtype != object:
        return cells
    readings, (places, distinct) = {}, coded(cells)
    for word in (cell for cell in distinct if isinstance(cell, str) and not is_missing(cell)):
        is_padded = word.isdigit() and word[0] == "0" and len(word) > 1  # "007" is not 7
        reading = read_measure(LIMIT.sub("", word, count=1)) if limits else read_number(word)
        if reading is None or is_padded:
            return None
        readings[word] = reading
    has_comma = any(reading.point is None for reading in readings.values())
    values: dict[Cell, Cell] = {w: r.comma if has_comma else r.point for w, r in readings.items()}
    units = {reading.unit for reading in readings.values()} - {""}
    if None in values.values() or len(units) > 1:
        return None
    is_open = not has_comma and all(reading.comma is not None for reading in readings.values())
    if is_open and any(
        reading.unit and reading.point != reading.comma for reading in readings.values()
    ):
        return None  # 1,250 kg may be about one or about a thousand
    if "%" in units:  # 45% and 50 are not on one scale
        bare = [values[word] for word, reading in readings.items() if not reading.unit]
        if any(isinstance(n, int | float) and abs(n) > 1 for n in [*bare, *distinct]):
            return None
    numbers = [values.get(cell) if isinstance(cell, str) else cell for cell in distinct]
    return np.asarray(np.array(numbers, np.float64)[places])
