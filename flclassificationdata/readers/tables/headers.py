"""A table's column names: whether a row holds them, and where it comes again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed
from flclassificationdata.readers.tables.grid import Grid
from flclassificationdata.readers.tables.numbers import is_missing, is_number
from flclassificationdata.readers.tables.table import Cell, quoted
from flclassificationdata.rows import Array

HEADER_KEY = "data.header (or --header)"
_NAME_THEM = f"Name the columns in {HEADER_KEY}, or add a row of names above the data."
_QUALTRICS = {("StartDate", "Start Date"), ("ResponseId", "Response ID")}


@dataclass(frozen=True)
class Header:
    """The names that a user gives to the columns of files that have none."""

    names: Sequence[str]

    def is_in(self, cells: list[Cell]) -> bool:
        """Whether the row is this header, in any order, and perhaps with other columns."""
        own, given = set(keys(cells)), set(map(header_key, self.names))
        return 2 * len(own & given) > min(len(own), len(given)) >= min(2, len(given))

    def over(self, rows: list[list[Cell]], where: str) -> list[Cell]:
        """The names for a file that begins with these rows."""
        if name := name_above_numbers(rows[0], rows[1:], everywhere=True):
            raise InputError(
                f"{where}: {quoted(name)} stands above a column of numbers, so the file seems to "
                f"have a header of its own. Remove it, or {HEADER_KEY}."
            )
        width, filled = len(rows[0]), extent(rows[0])
        if filled <= len(self.names) <= width:
            return list(self.names)
        raise InputError(
            f"{where}: {max(width, filled)} cells, but {HEADER_KEY} names {len(self.names)} "
            f"columns: {listed(self.names)}."
        )


def keys(cells: list[Cell]) -> list[str]:
    return [header_key(str(cell)) for cell in cells if cell is not None]


def extent(cells: list[Cell]) -> int:
    """The number of cells up to the last that is filled."""
    end = len(cells)
    while end and cells[end - 1] is None:
        end -= 1
    return end


def check_names(header: list[Cell], below: list[list[Cell]], where: str) -> None:
    """Refuse a first row that is data. Years, and pandas' 0, 1, 2, are names."""
    numbers = [str(cell) for cell in header if is_number(cell)]
    whole = [int(number) for number in numbers if number.isdecimal()]
    years = all(1900 <= number <= 2100 for number in whole)
    if len(whole) == len(numbers) and (years or whole == list(range(max(2, len(whole))))):
        numbers = []
    if numbers and 2 * len(numbers) >= len(keys(header)):
        raise InputError(
            f"{where}: the header holds numbers, such as {quoted(numbers[0])}. {_NAME_THEM}"
        )
    if len(below) < 4 or name_above_numbers(header, below):
        return
    columns = zip(header, zip_longest(*below), strict=False)
    signs = [_sign_of_data(cell, column) for cell, column in columns if not is_missing(cell)]
    found = len(signs) - signs.count(None)
    if {"number", "recurs"} <= set(signs) and numbers:
        found *= 2
    if found >= max(len(signs), 2) and (numbers or "recurs" in signs):
        start = listed([quoted(cell or "") for cell in header], 3)
        raise InputError(f"{where}: the first row ({start}) is data, not a header. {_NAME_THEM}")


def name_above_numbers(
    first: list[Cell], below: list[list[Cell]], everywhere: bool = False
) -> Cell:
    """A word in the first row above a column of numbers; or only if each such column has one."""
    found = None
    for cell, column in zip(first, zip_longest(*below), strict=False):
        filled = [each for each in column if not is_missing(each)]
        if not filled or not all(map(is_number, filled)):
            continue
        if is_missing(cell) or is_number(cell):
            if everywhere:
                return None
        elif everywhere:
            found = found or cell
        else:
            return cell
    return found


def _sign_of_data(cell: Cell, column: Sequence[Cell]) -> str | None:
    """How the cell is like those below it, if it is."""
    if is_number(cell):
        return "number"
    if cell in column:
        return "recurs"
    shape = re.sub(r"\d", "0", str(cell))
    if "0" in shape and any(re.sub(r"\d", "0", str(each)) == shape for each in column):
        return "shape"  # a date, or an id
    return "sentence" if shape.count(" ") >= 3 and not shape.endswith("?") else None


def further_rows(header: list[Cell], below: list[list[Cell]]) -> int:
    """How many rows Qualtrics has put under the header: the questions, and their import ids."""
    for count, cells in enumerate(below[:2], 1):
        if all(str(cell).startswith('{"ImportId":') for cell in cells if cell is not None):
            return count
    return int(bool(below and _QUALTRICS & set(zip(header, below[0], strict=False))))


def numbered_forms(header: list[Cell]) -> list[Cell]:
    """REDCap's export of labels ends each form with a column of the same name."""
    places = [place for place, name in enumerate(header) if name == "Complete?"]
    names = {place: f"Complete? {number}" for number, place in enumerate(places[1:], 2)}
    return [names.get(place, name) for place, name in enumerate(header)]


def later_headers(body: Grid, header: list[Cell], source: str) -> dict[int, list[Cell]]:
    """The rows that repeat the header, as those of files joined end to end do, by position."""
    names, found = keys(header), {}
    if len(names) < 2:
        return {}
    known = set(names)
    digits = "".join(set("-0123456789") - {name[:1] for name in names})
    for row, first in body.first_words(digits):
        if header_key(first[:200]) not in known:
            continue
        own = keys(cells := body.row(row))
        if sorted(own) == sorted(names):
            found[row] = cells
        elif len(known & set(own)) > max(len(own) / 2, 1) and not any(map(is_number, cells)):
            raise InputError(
                f"{source}, line {body.lines[row]}: a second header, which differs from the first "
                f"in {listed(sorted(known ^ set(own)) or own, 5)}. Give both the same columns, or "
                "keep the tables in a file each."
            )
    return found


def in_header_order(body: Grid, header: list[Cell], later: dict[int, list[Cell]]) -> Grid:
    """The rows below a later header that has another order, with their cells matched by name."""
    if all(keys(cells) == keys(header) for cells in later.values()):
        return body
    places: Array = np.tile(np.arange(len(header)), (len(body), 1))
    named = [place for place, name in enumerate(header) if name is not None]
    for row, cells in later.items():
        own = {header_key(str(name)): place for place, name in enumerate(cells)}
        places[row:, named] = [own[key] for key in keys(header)]
    return body.rearranged(places)
