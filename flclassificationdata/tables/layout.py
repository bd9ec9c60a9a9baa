"""Finding the table in a grid of cells: its header, its rows, and what people put around them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from statistics import median_high

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, tidy_header
from flclassificationdata.tables.numbers import convert_numbers, is_number
from flclassificationdata.tables.table import (
    Cell,
    Record,
    Table,
    check_distinct,
    quoted,
)

_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|suma|gesamt):?", re.IGNORECASE)


def find_table(
    source: str, grid: Iterable[Record], usual_mark: str | None, verbatim: str | None
) -> Table:
    """The table among the records. `usual_mark` is the decimal mark that the format suggests."""
    skipped: Counter[str] = Counter()
    records: list[Record] = []
    after_blank: set[int] = set()  # positions in `records`
    for record in grid:
        if _filled(record[1]):
            records.append(record)
        else:
            skipped["blank row"] += 1
            after_blank.add(len(records))
    if not records:
        raise InputError(f"{source}: the file is empty.")

    top = _header_position([cells for _, cells in records[:_SAMPLE_ROWS]], after_blank)
    header_line, header = records[top]
    end = _end_of_rows(records, top, after_blank)
    skipped["title row above the header"] = top
    skipped["note below the table"] = len(records) - end

    keys = _keys(header)
    body = [r for r in records[top + 1 : end] if not _repeats(r[1], keys)]
    skipped["repeated header row"] = end - top - 1 - len(body)
    for line, cells in body:
        if not _extent(header) <= len(cells) or _extent(cells) > len(header):
            raise InputError(
                f"{source}, line {line}: {len(cells)} cells, beginning with "
                f"{quoted(cells[0] or '')}, but the header on line {header_line} has "
                f"{len(header)}. Give each row a cell for each column, and put quotes around "
                "cells that hold the separator."
            )
        cells.extend([None] * (len(header) - len(cells)))

    kept = [i for i, name in enumerate(header) if name is not None or _is_used(body, i)]
    columns = [
        f"column {i + 1}" if header[i] is None else tidy_header(str(header[i])) for i in kept
    ]
    _check_names(header, f"{source}, line {header_line}")
    check_distinct(columns, f"{source}, line {header_line}")
    rows = [cells if len(cells) == len(kept) else [cells[i] for i in kept] for _, cells in body]
    table = Table(source, columns, rows, [line for line, _ in body])
    convert_numbers(table, usual_mark, verbatim)
    if _begins_with_units(table):
        del rows[0], table.lines[0]
        skipped["row of units"] = 1
    if _ends_with_totals(rows):
        del rows[-1], table.lines[-1]
        skipped["row of totals"] = 1
    return replace(table, skipped=dict(+skipped))


def _filled(cells: list[Cell]) -> int:
    return len(cells) - cells.count(None)


def _extent(cells: list[Cell]) -> int:
    """The number of cells up to the last that is filled."""
    end = len(cells)
    while end and cells[end - 1] is None:
        end -= 1
    return end


def _is_used(records: list[Record], position: int) -> bool:
    return any(cells[position] is not None for _, cells in records)


def _keys(cells: list[Cell]) -> list[str]:
    return [header_key(str(cell)) for cell in cells if cell is not None]


def _repeats(cells: list[Cell], keys: list[str]) -> bool:
    """Files that were joined end to end keep their headers."""
    first = next(cell for cell in cells if cell is not None)
    return len(keys) > 1 and header_key(str(first)[:200]) == keys[0] and _keys(cells) == keys


def _header_position(rows: list[list[Cell]], after_blank: set[int]) -> int:
    """The first row that is neither a title nor a note on the export."""
    width = median_high(map(_filled, rows[len(rows) // 2 :]))
    if len(rows[-1]) > 1 and any(_filled(cells) > 1 for cells in rows[:3]):
        width = max(width, 2)  # several columns, though most cells are empty
    for position in range(len(rows) - 1):
        if not _is_title(rows, position, width, after_blank):
            return position
    return len(rows) - 1 if width > 1 else 0


def _is_title(rows: list[list[Cell]], position: int, width: int, after_blank: set[int]) -> bool:
    """`width` is the number of cells that a row usually fills."""
    cells = rows[position]
    filled = _filled(cells)
    if cells[0] is None and _extent(cells) == _filled(rows[position + 1]) == 2:
        return False  # pandas leaves its index column unnamed
    if filled < width and (filled == 1 or str(cells[0]).startswith("# ")):
        return True

    # A title with commas in it can be as wide as a header, but a better header follows it.
    later = range(position + 1, len(rows) - 1)
    rival = next((i for i in later if _filled(rows[i]) >= max(width, filled)), None)
    if rival is None or any(map(is_number, rows[rival])) or _keys(rows[rival]) == _keys(cells):
        return False
    below = rows[rival + 1 :]
    signs = (
        filled < _filled(rows[rival]),
        2 * filled <= width,
        str(cells[0]).endswith(":"),
        rival in after_blank and rival + 1 not in after_blank,
        2 * sum(any(map(is_number, row)) for row in below) > len(below),
    )
    return sum(signs) >= 2


def _end_of_rows(records: list[Record], top: int, after_blank: set[int]) -> int:
    """Where the closing notes begin: lone cells of text, set apart or too short to be rows."""
    header = records[top][1]
    end = len(records)
    if _filled(header) == 1:
        return end
    for position in range(len(records) - 1, top + 1, -1):
        cells = records[position][1]
        if _filled(cells) > 1 or cells[0] is None or is_number(cells[0]):
            break
        if position in after_blank or is_number(records[position - 1][1][0]):
            end = position
    return end


def _check_names(header: list[Cell], where: str) -> None:
    """Refuse a first row that is data. Years, and pandas' 0, 1, 2, are names."""
    numbers = [str(cell) for cell in header if is_number(cell)]
    if 2 * len(numbers) < _filled(header):
        return
    whole = [int(number) for number in numbers if number.isdecimal()]
    years = all(1900 <= number <= 2100 for number in whole)
    if len(whole) < len(numbers) or not (years or whole == list(range(max(2, len(whole))))):
        raise InputError(
            f"{where}: the header holds numbers, such as {quoted(numbers[0])}. "
            "Add a row of column names above the data."
        )


def _begins_with_units(table: Table) -> bool:
    """True if the first row holds words, and no number, above the columns of numbers."""
    if len(table.rows) < 3 or any(map(is_number, table.rows[0])):
        return False
    first, below = table.rows[0], table.rows[1:_SAMPLE_ROWS]
    kinds = [
        {isinstance(c, str) for c in cells if c is not None} for cells in zip(*below, strict=True)
    ]
    units = [cell for cell, kind in zip(first, kinds, strict=True) if cell and kind == {False}]
    if not units:
        return not _filled(first)  # dashes, for no unit
    bracketed = all(re.fullmatch(r"\[.*\]|\(.*\)", str(unit)) for unit in units)
    if bracketed or len(units) == _filled(first):
        return True
    raise InputError(
        f"{table.source}, line {table.lines[0]}: {quoted(units[0])} stands above a column of "
        "numbers. Correct it, or keep a single header row."
    )


def _ends_with_totals(rows: list[list[Cell]]) -> bool:
    """True if the last row says that it is a total, and a column does add up to it."""
    if len(rows) < 3 or not any(_TOTAL.fullmatch(str(cell)) for cell in rows[-1]):
        return False
    for position, total in enumerate(rows[-1]):
        if total and not isinstance(total, str):
            cells = (row[position] for row in rows[:-1])
            added = sum(cell for cell in cells if isinstance(cell, int | float))
            if math.isclose(added, total, rel_tol=1e-3):
                return True
    return False
