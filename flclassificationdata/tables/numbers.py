"""Numbers written as text, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.tables.table import Cell, Table, number, quoted

# Only in a column of numbers: elsewhere "NA" may be Namibia.
_MISSING = frozenset({"na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "?", "-", "–", "—", "."})
_SIGNS = str.maketrans({"−": "-", "’": "'"})
_LONGEST = 400  # characters; a longer cell is no number
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,17})(\.(?:\d\d?|\d{4,}))?", re.ASCII)
_DRESSED = re.compile(r"([+-]?) ?([$€£¥]?) ?([+-]?)([\d.,][\d.,' eE+-]*?) ?([$€£¥%]?)")


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{other} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    digits = rf"(?:(?:\d+|{grouped}{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(digits + r"(?:[eE][+-]?\d{1,3})?", re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


class _Reading(NamedTuple):
    """A text's value if the decimal mark is a point, and if it is a comma."""

    point: float | None
    comma: float | None
    unit: str = ""


@dataclass(frozen=True)
class _Column:
    position: int
    readings: dict[str, _Reading]
    marks: frozenset[str]  # the decimal marks that its cells prove


def is_number(cell: Cell) -> bool:
    return _read(cell) is not None if isinstance(cell, str) else cell is not None


def is_missing(cell: Cell) -> bool:
    """Whether the cell would be empty in a column of numbers."""
    return cell is None or (isinstance(cell, str) and cell.casefold() in _MISSING)


def convert_numbers(table: Table, usual_mark: str | None, verbatim: str | None) -> None:
    """Turn the text in columns of numbers into numbers, in place.

    "1.234" and "1,234" are settled by the other cells of the column, then by the other columns.
    Failing that, they are read only if written with `usual_mark`.
    """
    # Columns that need the others wait; the rest are done at once, to hold few readings.
    waiting: list[_Column] = []
    marks: set[str] = set()
    for position, name in enumerate(table.columns):
        if verbatim and header_key(name) == header_key(verbatim):
            continue
        if column := _survey(position, [row[position] for row in table.rows]):
            marks |= column.marks
            if column.marks:
                _convert(table, column, column.marks, None)
            else:
                waiting.append(column)
    for column in waiting:
        _convert(table, column, marks, usual_mark)


def _survey(position: int, cells: list[Cell]) -> _Column | None:
    """The column's readings, or None if it is one of words or codes."""
    readings: dict[str, _Reading] = {}
    words: set[str] = set()
    for text in {cell for cell in cells if isinstance(cell, str)}:
        if reading := _read(text):
            if text[0] == "0" and text.isdigit() and len(text) > 1:
                return None  # a postcode or an id: "007" is not 7
            readings[text] = reading
        elif text.casefold() not in _MISSING:
            words.add(text)
    numbers = sum(cell in readings or isinstance(cell, int | float) for cell in cells)
    if numbers <= sum(cell in words for cell in cells):
        return None
    if len(units := {reading.unit for reading in readings.values()} - {""}) > 1:
        return None  # dollars and euros are not one scale
    bare = (reading for reading in readings.values() if not reading.unit)
    if "%" in units and any(abs(reading.point or reading.comma or 0) > 1 for reading in bare):
        return None  # nor are 45% and 50
    marks = {"." for reading in readings.values() if reading.comma is None}
    marks |= {"," for reading in readings.values() if reading.point is None}
    return _Column(position, readings, frozenset(marks))


def _convert(table: Table, column: _Column, marks: Iterable[str], usual: str | None) -> None:
    proven = "".join(marks)
    for line, row in zip(table.lines, table.rows, strict=True):
        text = row[column.position]
        if not isinstance(text, str):
            continue
        if (reading := column.readings.get(text)) is None:
            if text.casefold() in _MISSING:
                row[column.position] = None
                table.blanked.setdefault(column.position, {})[line] = text
            continue
        point, comma, _ = reading
        if point is None or comma is None or point == comma:
            row[column.position] = comma if point is None else point
        elif len(proven) == 1:
            row[column.position] = point if proven == "." else comma
        elif usual == "." and "." in text:
            row[column.position] = point
        else:
            raise InputError(
                f"{table.source}, line {line}, column {quoted(table.columns[column.position])}: "
                f"{quoted(text)} may be {min(point, comma)} or {max(point, comma)}. Save the "
                "file without thousands separators, or with another number of decimals."
            )


def _read(text: str) -> _Reading | None:
    if plain := _PLAIN.fullmatch(text):  # nearly every cell
        return _Reading(number(float(text)), None) if plain[1] else _Reading(int(text), int(text))
    if len(text) > _LONGEST:
        return None
    if not text.isascii():  # full-width digits and thin spaces, but m² is not m2
        text = re.sub(
            r"[\s\uff01-\uff5e]", lambda char: unicodedata.normalize("NFKC", char[0]), text
        )
        text = text.translate(_SIGNS)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    elif text.endswith("-"):  # SAP's
        text = "-" + text[:-1]
    if not (match := _DRESSED.fullmatch(text)):
        return None
    sign, before, inner_sign, digits, after = match.groups()
    if (sign and inner_sign) or (before and after):
        return None
    point, comma = (_value(sign + inner_sign, digits, mark, after == "%") for mark in ".,")
    return None if point is None and comma is None else _Reading(point, comma, before + after)


def _value(sign: str, digits: str, mark: str, percent: bool) -> float | None:
    if not _GRAMMARS[mark].fullmatch(digits):
        return None
    digits = re.sub(r"[ ',]" if mark == "." else r"[ '.]", "", digits).replace(",", ".")
    if percent:  # by the exponent, since 1.1 / 100 is not 0.011
        digits, _, exponent = digits.lower().partition("e")
        digits += f"e{int(exponent or 0) - 2}"
    if not math.isfinite(float(digits)):
        return None
    return int(sign + digits) if digits.isdigit() else number(float(sign + digits))
