"""Columns whose type a file states, as the arrays of a table."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from flclassificationdata.readers.tables.table import Cell, to_array, to_cell
from flclassificationdata.rows import Array


def of_numbers(numbers: Array) -> Array:
    """From floats of any width. NaN is an empty cell."""
    if numbers.dtype != np.float64:  # so that 0.1 is not 0.10000000149
        numbers = pa.array(numbers.astype(np.float32)).cast(pa.string()).cast(pa.float64())
        numbers = np.asarray(numbers)
    if np.isinf(numbers).any():
        distinct, places = np.unique(numbers, return_inverse=True)
        return of_distinct(list(map(to_cell, distinct.tolist())), places)
    return numbers + 0.0  # which makes -0.0 zero


def of_distinct(cells: Sequence[Cell], places: Array) -> Array:
    """From each row's position among the cells. -1 is an empty cell."""
    array: Array = to_array([*cells, None])[places]
    return array


def date_cells(counts: Array, unit: str) -> list[Cell]:
    """As text, from the number of these units since 1970. Any year will do."""
    fits = np.abs(counts) < 2.0**63
    moments = np.where(fits, counts, 0).astype(np.int64).astype(f"datetime64[{unit}]")
    texts = np.datetime_as_string(moments, "D" if unit in ("Y", "M") else None).tolist()
    tidy = (text.rstrip("0").removesuffix(".") if "." in text else text for text in texts)
    return [
        text.replace("T", " ").removesuffix(" 00:00:00") if ok else "a date out of range"
        for text, ok in zip(tidy, fits.tolist(), strict=True)
    ]
