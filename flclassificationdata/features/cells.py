"""Cells that stand for something else: codes for an empty cell, and limits such as "<5"."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from flclassificationdata.names import value_key
from flclassificationdata.readers.tables.numbers import is_missing, read_measure, read_number
from flclassificationdata.readers.tables.table import Cell, to_array, to_cells
from flclassificationdata.rows import Array

LIMIT = re.compile(r"(?:[<>]=?|[≤≥]) ?(?=[-\d.,])")


def without_codes(cells: Array, codes: Sequence[str]) -> Array:
    """With an empty cell for each of the codes. Numbers that they had kept as text are read."""
    if not codes:
        return cells
    keys, own = set(map(value_key, codes)), to_cells(cells)
    empty = {cell for cell in set(own) if value_key(cell) in keys}
    return retyped([None if cell in empty else cell for cell in own])


def retyped(cells: Sequence[Cell]) -> Array:
    """The column of these cells: of numbers, if each word among them is one."""
    array = to_array(cells)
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
    readings = {}
    for word in {cell for cell in cells if isinstance(cell, str) and not is_missing(cell)}:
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
        if any(isinstance(n, int | float) and abs(n) > 1 for n in [*bare, *cells]):
            return None
    return np.array([values.get(c) if isinstance(c, str) else c for c in cells], np.float64)
