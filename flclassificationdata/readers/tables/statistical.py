"""The own files of SPSS, Stata and SAS, whose columns have names, types and value labels."""

import codecs
import re
import struct
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import tidy_header
from flclassificationdata.readers import limits
from flclassificationdata.readers.limits import check_width
from flclassificationdata.readers.tables import readstat
from flclassificationdata.readers.tables.codebooks import codebook, with_codebooks
from flclassificationdata.readers.tables.table import (
    Codebook,
    Table,
    check_distinct,
    to_cell,
)
from flclassificationdata.readers.tables.typed import date_cells, of_distinct, of_numbers
from flclassificationdata.rows import Array

Program: TypeAlias = Literal["spss", "stata", "sas"]
_NAMES = {"spss": "SPSS", "stata": "Stata", "sas": "SAS"}
_TRANSPORT = b"HEADER RECORD*******"
_FARTHEST = 1e308  # for SPSS's LOWEST and HIGHEST, since JSON has no infinity

# The formats that make a date of a number: NumPy's unit, how many of those the number counts, and
# the day that it counts from. A duration or a time of day stays a number of seconds.
_DATES = {
    "spss": [(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", "ms", 1000, "1582-10-14")],
    "stata": [
        (r"%-?t[cC].*", "ms", 1, "1960"),
        (r"%-?t?d.*", "D", 1, "1960"),
        (r"%-?tm.*", "M", 1, "1960"),
        (r"%-?tq.*", "M", 3, "1960"),
        (r"%-?th.*", "M", 6, "1960"),
    ],
    "sas": [
        (r"(DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT[A-Z]+|(E|B|IS)8601D[NTXZ]).*", "ms", 1000, "1960"),
        (
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPRS]?|MONYY|YYMON|JULIAN|YEAR"
            r"|W(EEK|ORD)DAT[EX]|NLDATE[A-Z]*|EURDF(DD|DE)|(E|B|IS)8601DA)[\d.]*",
            "D",
            1,
            "1960",
        ),
    ],
}
_STATA_CLOCK = re.compile(r"%-?t[cC][Hh][HhMmSs:._aApP]*")  # milliseconds, shown with no day


def read_statistical(
    data: bytes,
    source: str,
    program: Program,
    packed: int,
    encoding: str | None,
    named: Sequence[str] | None = None,
) -> Table:
    """`packed` is the size on disk. If `named` is given, just those columns read as their labels.

    `encoding` is for the files that state none: SAS transport files, and Stata's before 14.
    """
    is_transport = data.startswith(_TRANSPORT)
    is_old = program == "stata" and not re.match(rb"<stata_dta><header><release>1(1[89]|2)", data)
    codec = codecs.lookup(encoding).name if encoding and (is_transport or is_old) else None
    function = {"spss": "sav", "stata": "dta", "sas": "xport" if is_transport else "sas7bdat"}
    try:
        rows = _unstated_rows(data, source, program, packed)
        meta, columns = readstat.parse(
            data, f"read_{function[program]}", source, packed, rows, codec
        )
    except UnicodeError as error:
        remedy = "Name its encoding in data.encoding (or --encoding)"
        remedy = remedy if is_transport or is_old else "Save it again"
        raise InputError(f"{source}: its text is not {codec or 'UTF-8'}. {remedy}.") from error
    except InputError:
        raise
    except (ValueError, struct.error) as error:
        raise InputError(
            f"{source}: not a readable {_NAMES[program]} file ({error}). Copy or save it again."
        ) from error
    names = [tidy_header(name or "") or f"column {n}" for n, name in enumerate(columns, 1)]
    check_distinct(names, source)
    arrays, books = [], {}
    for name, own in zip(names, list(columns), strict=True):
        values, form = columns.pop(own), meta["original_variable_types"].get(own) or ""
        if isinstance(values, tuple):
            arrays.append(of_distinct(list(map(to_cell, values[0])), values[1]))
        else:
            arrays.append(_numbers_or_dates(values, program, form))
        if book := _codebook(meta, own, is_text=isinstance(values, tuple)):
            books[name] = book
    table = Table(source, names, arrays, list(range(1, len(arrays[0]) + 1)) if arrays else [])
    return with_codebooks(table, books, named)


def _unstated_rows(data: bytes, source: str, program: Program, packed: int) -> int:
    """The most rows of a file whose header gives no count. Checks what the library does not."""
    if data.startswith(_TRANSPORT):
        if len(data) % 80:
            raise ValueError("it is cut short")
        if (tables := data.count(_TRANSPORT + b"MEMB")) > 1:
            raise InputError(f"{source} holds {tables} tables. Export each to a file of its own.")
    if wide := re.match(
        rb"(?s)<stata_dta>.{20}9</release><byteorder>(.)SF.{12}<K>(.{4})</K>", data
    ):
        check_width(int.from_bytes(wide[2], "little" if wide[1] == b"L" else "big"), source)
    if program != "spss":
        return 0
    order = "<" if data[64:65] in (b"\2", b"\3") else ">"
    (width,), size = struct.unpack_from(f"{order}i", data, 68), len(data)
    check_width(width, source)
    if data.startswith(b"$FL3"):  # its last record places the last block among the unpacked bytes
        start, _, length, _ = struct.unpack(f"{order}qqii", data[-24:])
        if not 0 < length <= 1 << 24:
            raise ValueError("it is cut short")
        limits.check_expansion(size := start + length, packed, source)
    return int(size // max(width, 1)) if data[80:84] == b"\xff" * 4 else 0  # a byte for a cell


def _numbers_or_dates(numbers: Array, program: Program, form: str) -> Array:
    if program == "stata" and _STATA_CLOCK.fullmatch(form):
        return of_numbers(numbers.astype(np.float64) / 1000)
    for pattern, unit, step, origin in _DATES[program]:
        if re.fullmatch(pattern, form.upper() if program == "sas" else form):
            distinct, places = np.unique(numbers.astype(np.float64), return_inverse=True)
            counts = np.clip(distinct[~np.isnan(distinct)], -1e30, 1e30) * step
            counts = np.rint(counts) if unit == "ms" else np.floor(counts)
            start = np.datetime64(origin, unit).astype(np.int64)  # type: ignore[call-overload]
            return of_distinct(date_cells(counts + start, unit), places)  # NaN sorts last
    return of_numbers(numbers)


def _codebook(meta: dict[str, Any], name: str, *, is_text: bool) -> Codebook | None:
    labels, gaps, ranges = {}, [], []
    for value, label in meta["variable_value_labels"].get(name, {}).items():
        if (code := to_cell(value)) is None:
            continue
        if isinstance(value, str) and not is_text:  # .a to .z, which are empty cells
            gaps.append(code := f".{value}")
        labels[str(code)] = tidy_header(str(to_cell(label) or ""))
    for ends in meta["missing_ranges"].get(name, []):
        if is_text:
            gaps.append(str(to_cell(ends["lo"]) or ""))
        else:
            low, high = np.nan_to_num([ends["lo"], ends["hi"]], nan=-np.inf, posinf=np.inf)
            ranges.append(np.clip([low, high], -_FARTHEST, _FARTHEST).tolist())
    if not (labels or gaps or ranges):
        return None
    return codebook(labels, gaps, ranges, meta["variable_measure"].get(name, ""))
