"""From a grid's text to typed columns, by column.

Arrow converts the numbers that are written plainly. Every other text is read once, however
often it occurs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from flclassificationdata.names import header_key, tidy_header
from flclassificationdata.readers.limits import check_width
from flclassificationdata.readers.tables.grid import (
    CELL_END,
    Grid,
    as_cells,
    text_bytes,
    text_offsets,
)
from flclassificationdata.readers.tables.numbers import (
    NINES,
    NULLS,
    Numeral,
    is_missing,
    read_number,
)
from flclassificationdata.readers.tables.table import (
    Ambiguity,
    Cell,
    Table,
    Verbatim,
    check_distinct,
    coded,
    to_array,
    to_cells,
)
from flclassificationdata.rows import Array

# Numbers that float64 keeps, with one mark at most. Three decimals may be a thousands group.
_PLAIN = r"-?(0|[1-9]\d{0,14})([.,]\d{3}|([.,](\d\d?|\d{4,40}))?([eE][+-]\d\d)?)"
_CELLS_AT_ONCE = 100_000  # a call of Arrow costs as much as thousands of cells


class _Plain(NamedTuple):
    """Which cells are plain numbers. The other arrays have an entry for each of those."""

    found: Array
    point: Array  # the value under a decimal point
    comma: Array
    proves: dict[str, Array]  # by decimal mark, whether the cell can only have that one


@dataclass(frozen=True)
class _Numbers:
    """A column under either decimal mark. The two differ only where a cell is ambiguous."""

    point: Array
    comma: Array
    ambiguous: Array  # positions of rows
    marks: set[str]  # the decimal marks that its cells prove
    blanked: dict[int, str]  # the words that were read as empty, by line
    unit: str  # a sign on its numbers


def typed_table(
    source: str,
    body: Grid,
    columns: dict[int, str],
    usual_mark: str | None,
    verbatim: Verbatim,
    above: Iterable[str] = (),
    *,
    is_stated: bool = False,
) -> Table:
    """The columns at these positions, with the text in columns of numbers turned into numbers.

    "1.234" and "1,234" are settled by the other cells of the column, then by the other columns.
    Failing that, they are among the table's `doubts`, unless written with a `usual_mark` that
    `is_stated` by the format. The rows `above` these have proved some decimal marks already.
    """
    read: dict[int, Array | _Numbers] = {}
    marks = set(above)
    look_grouped = False
    for position, cells, plain in _columns(body, list(columns)):
        if isinstance(verbatim, str) and header_key(columns[position]) == header_key(verbatim):
            read[position] = _as_written(cells)
            continue
        read[position] = column = _read_column(cells, plain, body.lines)
        if isinstance(column, _Numbers):
            marks |= column.marks
            look_grouped |= not (marks or is_stated) and _look_grouped(column)
            if callable(verbatim) and verbatim(columns[position]):
                read[position] = _as_written(cells)
    numeric = {position: own for position, own in read.items() if isinstance(own, _Numbers)}

    usual_mark, doubts = None if look_grouped and not marks else usual_mark, {}
    for position, own in numeric.items():
        proven, rows = own.marks or marks, own.ambiguous
        read[position] = own.comma if proven == {","} else own.point
        if len(proven) != 1 and len(rows):
            has_commas = (np.abs(own.point[rows]) > np.abs(own.comma[rows])).any()
            usual = None if own.marks or has_commas else usual_mark
            if not (is_stated and usual):
                doubts[columns[position]] = Ambiguity(body.lines[rows], own.comma[rows], usual)

    def cells_of(name: str) -> Array | None:
        places = [position for position, own in columns.items() if own == name]
        return _as_written(body.columns(places)) if places else None

    return Table(
        source,
        list(columns.values()),
        [array for array in read.values() if not isinstance(array, _Numbers)],
        body.lines.tolist(),
        blanked={columns[position]: own.blanked for position, own in numeric.items()},
        marks=frozenset(marks),
        usual_mark=usual_mark,
        units={columns[position]: own.unit for position, own in numeric.items() if own.unit},
        doubts=doubts,
        cells_of=cells_of,
    )


def _look_grouped(column: _Numbers) -> bool:
    """As 1.250 in euros, or beside 950: what writes no 950.000 writes no 1.250 for 1.25."""
    if not len(rows := column.ambiguous):
        return False
    numbers = pd.to_numeric(column.point, errors="coerce")
    doubtful, whole = np.abs(numbers[rows]), np.delete(numbers, rows)
    if not len(whole := whole[(whole > 0) & ~np.isin(whole, (99, *NINES))]):
        return column.unit == "€"
    end_in_0 = (np.rint(doubtful * 1000) % 10 == 0).any()
    return bool(column.unit == "€" or end_in_0 or np.median(whole) > 10 * np.median(doubtful))


def table_of_texts(
    source: str, names: list[str], rows: Iterable[list[str]], lines: list[int], verbatim: Verbatim
) -> Table:
    """For a format that declares its columns and has a decimal point. "" is an empty cell."""
    check_width(len(names), source)
    check_distinct(names, source)
    grid = Grid.of_text(list(map(CELL_END.join, rows)), np.array(lines, np.int64))
    columns = dict(enumerate(map(tidy_header, names)))
    return typed_table(source, grid, columns, ".", verbatim, is_stated=True)


def proven_marks(cells: Array) -> set[str] | None:
    """The decimal marks that a column as written proves. None if it holds words or codes."""
    own: Any = np.array(to_cells(cells), object)
    if pd.api.types.infer_dtype(own) == "string":
        own = pa.array(own, pa.large_string()).fill_null("")
    column = _read_column(own, _plain_numbers(own), np.arange(len(cells)))
    return column.marks if isinstance(column, _Numbers) else None


def _columns(body: Grid, positions: list[int]) -> Iterator[tuple[int, Any, _Plain]]:
    """Each column's position, cells and plain numbers. Short columns are converted together."""
    rows, step = len(body), max(_CELLS_AT_ONCE // max(len(body), 1), 1)
    for first in range(0, len(positions), step):
        cells = body.columns(together := positions[first : first + step])
        found, point, comma, proves = _plain_numbers(cells)
        end = 0
        for number, position in enumerate(together):
            own = slice(number * rows, (number + 1) * rows)
            part = slice(end, end := end + int(found[own].sum()))
            marks = {mark: cell_proves[part] for mark, cell_proves in proves.items()}
            yield position, cells[own], _Plain(found[own], point[part], comma[part], marks)


def _as_written(cells: Any) -> Array:
    return _as_cells(*_factorised(cells))


def _as_cells(codes: Array, distinct: list[Cell]) -> Array:
    array: Array = to_array([None if cell in NULLS else cell for cell in distinct])[codes]
    return array


def _factorised(cells: Any) -> tuple[Array, list[Cell]]:
    """Each distinct cell once, and the position among those of each row's cell."""
    if isinstance(cells, pa.Array):
        encoded = cells.dictionary_encode()
        return encoded.indices.to_numpy(), as_cells(encoded.dictionary)
    return coded(cells)


def _read_column(cells: Any, numbers: _Plain, lines: Array) -> _Numbers | Array:
    """Its numbers or, if it is a column of words or codes, its cells as they are."""
    plain, point, comma, proves = numbers
    marks = {mark for mark, cell_proves in proves.items() if cell_proves.any()}
    blanked: dict[int, str] = {}
    unit = ""
    if len(others := np.flatnonzero(~plain)):
        codes, distinct = _factorised(cells.take(others) if len(point) else cells)
        readings = {c: r for c in distinct if isinstance(c, str) and (r := read_number(c))}
        counts = dict(zip(distinct, np.bincount(codes).tolist(), strict=False))
        if not _are_numbers(point, counts, readings):
            return _as_written(cells) if len(point) else _as_cells(codes, distinct)
        marks |= {"." for reading in readings.values() if reading.comma is None}
        marks |= {"," for reading in readings.values() if reading.point is None}
        unit = max((reading.unit for reading in readings.values()), default="")
        pairs = [_values(cell, readings) for cell in distinct]
        point = _merged(plain, point, to_array([pair[0] for pair in pairs])[codes])
        comma = _merged(plain, comma, to_array([pair[1] for pair in pairs])[codes])
        gaps = np.array([cell is not None and is_missing(cell) for cell in distinct])[codes]
        words = np.array(distinct, object)[codes[gaps]]
        blanked = dict(zip(lines[others[gaps]].tolist(), words, strict=True))
    ambiguous = np.flatnonzero(point is not comma and (point != comma) & ~pd.isna(point))
    return _Numbers(point, comma if len(ambiguous) else point, ambiguous, marks, blanked, unit)


def _plain_numbers(cells: Any) -> _Plain:
    if not isinstance(cells, pa.Array):
        return _Plain(np.zeros(len(cells), bool), np.zeros(0), np.zeros(0), {})
    plain = _are_plain(cells)
    texts = cells if plain.all() else cells.filter(plain)
    offsets, data = text_offsets(texts), text_bytes(texts)
    marked = {mark: np.zeros(len(texts), bool) for mark in ".,"}
    for mark in (mark for mark in ".," if (data == ord(mark)).any()):
        marked[mark] = pc.find_substring(texts, mark).to_numpy() >= 0
    if marked[","].any():
        texts = pc.replace_substring(texts, ",", ".")
    point = comma = texts.cast(pa.float64()).to_numpy() + 0.0  # which makes -0.0 zero
    # As in 1.234: a mark and three digits, after one to three digits that are not 0.
    fourth = data.take(offsets[1:] - 4, mode="clip")
    ambiguous = ((fourth == ord(".")) | (fourth == ord(","))) & (np.diff(offsets) > 4)
    if ambiguous.any():
        ambiguous &= (np.abs(point) >= 1) & (np.abs(point) < 1000)
        point, comma = (np.where(ambiguous & marked[m], np.rint(point * 1000), point) for m in ",.")
    return _Plain(plain, point, comma, {mark: marked[mark] & ~ambiguous for mark in ".,"})


def _are_plain(cells: Any) -> Array:
    """Cells that end in a digit are matched as one text, and one by one only if that fails.

    The pattern takes four times as long to start on a cell as to go through it.
    """
    offsets, data = text_offsets(cells), text_bytes(cells)
    plain: Array = offsets[1:] > offsets[:-1]
    if plain.any():
        plain &= data.take(offsets[1:] - 1, mode="clip") - np.uint8(ord("0")) < 10
    texts = (cells if plain.all() else cells.filter(plain)).cast(pa.large_binary())
    joint = pa.scalar(b"\xff", texts.type)  # which UTF-8 has nowhere
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(texts)], texts), joint)
    if not pc.match_substring_regex(text, rf"^{_PLAIN}(\xff{_PLAIN})*$")[0].as_py():
        plain[np.flatnonzero(plain)] = np.asarray(pc.match_substring_regex(texts, f"^{_PLAIN}$"))
    return plain


def _are_numbers(plain: Array, others: dict[Cell, int], readings: dict[str, Numeral]) -> bool:
    """Whether most cells are numbers, on one scale. `others` counts those that are not plain."""
    if any(text[0] == "0" and text.isdigit() and len(text) > 1 for text in readings):
        return False  # a postcode or an id: "007" is not 7
    filled = {cell: count for cell, count in others.items() if not is_missing(cell)}
    words = sum(n for cell, n in filled.items() if isinstance(cell, str) and cell not in readings)
    if len(plain) + sum(filled.values()) <= 2 * words:
        return False
    if len(units := {reading.unit for reading in readings.values()} - {""}) > 1:
        return False  # dollars and euros are not one scale
    bare = [
        reading.point or reading.comma or 0 for reading in readings.values() if not reading.unit
    ]
    return "%" not in units or max(map(abs, [0, *plain, *bare])) <= 1  # nor are 45% and 50


def _values(cell: Cell, readings: dict[str, Numeral]) -> tuple[Cell, Cell]:
    """What the cell is under a decimal point, and under a decimal comma."""
    if isinstance(cell, str) and cell in readings:
        point, comma, _ = readings[cell]
        return comma if point is None else point, point if comma is None else comma
    return (None, None) if is_missing(cell) else (cell, cell)


def _merged(plain: Array, numbers: Array, others: Array) -> Array:
    """One column from the rows that are `plain`, and the others."""
    column = np.empty(len(plain), others.dtype)
    column[plain] = to_cells(numbers) if others.dtype == object else numbers
    column[~plain] = others
    return column
