"""Weka's ARFF. SciPy's reader knows neither strings nor sparse rows, and names no line."""

import re
from itertools import islice

from flclassificationdata.errors import InputError
from flclassificationdata.readers.limits import check_cells, check_width
from flclassificationdata.readers.tables.conversion import table_of_texts
from flclassificationdata.readers.tables.table import (
    Table,
    Verbatim,
    quoted,
    unescaped,
)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,]+")
_COMMENT = re.compile(rf"((?:{_QUOTED}|\\['\"]|[^%])*+).*")


def is_arff(lines: list[str]) -> bool:
    filled = (line.strip() for line in islice(lines, 10_000))
    first = next((line for line in filled if line and line[0] != "%"), "")
    return first.lower().startswith("@relation")


def read_arff(lines: list[str], source: str, verbatim: Verbatim) -> Table:
    names: list[str] = []
    omitted: list[str] = []  # what each column holds where a sparse row leaves it out
    filled = (
        (number, text) for number, line in enumerate(lines, 1) if (text := _uncommented(line))
    )
    for number, line in filled:
        where = f"{source}, line {number}"
        if attribute := _ATTRIBUTE.fullmatch(line):
            name, kind = attribute.groups()
            if kind.lower() == "relational":
                raise InputError(f"{where}: the attribute {name} holds tables, not single values.")
            names.append(_text(name))
            nominal = _VALUE.search(kind.strip("{}")) if kind[0] == "{" else None
            omitted.append(_text(nominal[0]) if nominal else "0")
            check_width(len(names), source)
        elif line.lower() == "@data":
            break
        elif not line.lower().startswith("@relation"):
            raise InputError(f"{where}: {quoted(line)} is no @attribute, and stands before @data.")
    if not names:
        raise InputError(f"{source}: no @attribute names a column.")
    data = dict(filled)
    size = len(data) * sum(map(len, omitted))
    check_cells(len(data), len(names), sum(map(len, lines)), source, size)
    rows = (_row(line, omitted, f"{source}, line {number}") for number, line in data.items())
    return table_of_texts(source, names, rows, list(data), verbatim)


def _uncommented(line: str) -> str:
    return (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()


def _row(line: str, omitted: list[str], where: str) -> list[str]:
    if line[0] != "{":
        if len(values := _VALUE.findall(line)) != len(omitted):
            raise InputError(
                f"{where}: {len(values)} values for {len(omitted)} attributes. Write a gap as ?, "
                "and put quotes around values that hold a space or a comma."
            )
        return list(map(_text, values))
    cells, values = list(omitted), _VALUE.findall(line.strip("{}"))
    for place, value in zip(values[::2], [*values[1::2], None], strict=False):
        if value is None or not place.isdecimal() or int(place[:9]) >= len(cells):
            raise InputError(f"{where}: {quoted(place)} is no attribute's number with a value.")
        cells[int(place)] = _text(value)
    return cells


def _text(value: str) -> str:
    if re.fullmatch(_QUOTED, value):
        return unescaped(value[1:-1])
    return "" if value == "?" else value
