"""Tables as text in any encoding: above all CSV, with commas, semicolons, tabs or bars."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_COLUMNS
from flclassificationdata.readers.decoding import Encoding, guess_encoding
from flclassificationdata.readers.tables import dialects
from flclassificationdata.readers.tables.arff import is_arff, read_arff
from flclassificationdata.readers.tables.grid import CELL_END, STRAY, Grid, without_strays
from flclassificationdata.readers.tables.headers import Header
from flclassificationdata.readers.tables.layout import find_table, sample_size
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.sql_dump import read_sql_dump
from flclassificationdata.readers.tables.table import Table, Verbatim, check_width, quoted
from flclassificationdata.rows import Array

_SEPARATORS = "\t;,|"  # a tie goes to the first: cells hold commas more often than tabs
_LINES_SEEN, _CELLS_SEEN = 100_000, 1000  # in choosing the separator
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table|meta)[ >]", re.IGNORECASE)  # often named .xls
_ENCODING_KEY = "data.encoding (or --encoding)"


def read_text(
    data: bytes,
    source: str,
    verbatim: Verbatim,
    encoding: Encoding,
    header: Header | None,
    *,
    is_sql: bool,
) -> Table:
    lines, codec = text_lines(data, source, encoding)
    if is_sql and not dialects.is_boxed(lines):
        table = read_sql_dump("\n".join(lines), source, verbatim)
    elif is_arff(lines):
        table = read_arff(lines, source, verbatim)
    else:
        table = _read_delimited(lines, source, verbatim, header)
    if not isinstance(encoding, str) and not codec.startswith("utf"):
        table.notes.append(
            f"not Unicode, so read as {codec}; if letters look wrong, set {_ENCODING_KEY}"
        )
    return replace(table, encodings=(codec,))


def _read_delimited(
    lines: list[str], source: str, verbatim: Verbatim, header: Header | None
) -> Table:
    """Empties `lines`, to free their memory."""
    csv.field_size_limit(2**31 - 1)  # the default refuses a long mail in one cell
    counts, notes = dialects.without_row_count(lines), []
    if dialects.is_boxed(lines):
        separator, boxed = "|", dialects.boxed_rows(lines, source)
        rows, starts = list(boxed.values()), np.array(list(boxed))
    else:
        separator, first = find_separator(lines)
        rows, starts = split_rows(lines, first, separator, source)
        if rows and dialects.has_row_names(rows, lines[first], separator):
            rows[0] = CELL_END + rows[0]
            notes.append("the header is one short, so 'column 1' is taken for R's row names")
    lines.clear()
    strays = 0 if header else without_strays(rows)
    # Semicolons are the sign of a country with decimal commas, where 1.234 may be a thousand.
    usual_mark = None if separator == ";" else "."
    table = find_table(source, Grid.of_text(rows, starts), usual_mark, verbatim, header)
    table.notes.extend(notes)
    table.skipped.update(+Counter({"count of rows": counts, STRAY: strays}))
    return table


def find_separator(lines: list[str]) -> tuple[str, int]:
    """The separator, and how many lines serve only to name it."""
    if hint := re.fullmatch(r'"?sep=([^"])"?\W*', lines[0], re.IGNORECASE):
        return hint[1], 1  # Excel's way
    start = lines[:_LINES_SEEN]
    evidence = {separator: _evidence(start, separator) for separator in _SEPARATORS}
    best = max(evidence, key=evidence.__getitem__)
    return " " if evidence[best][0] < 1 and dialects.is_spaced(start) else best, 0


def text_lines(data: bytes, source: str, encoding: Encoding) -> tuple[list[str], str]:
    """The lines without their ends, and the codec that read them."""
    is_given = isinstance(encoding, str)
    codec = encoding if isinstance(encoding, str) else guess_encoding(data, encoding)
    try:
        text = data.decode(codec, "strict" if encoding else "replace")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(error.encoding, "replace").count("\n") + 1
        remedy = "Correct or remove" if is_given else "Name its encoding in"
        raise InputError(
            f"{source}, line {line}: not {codec} text. {remedy} {_ENCODING_KEY}."
        ) from error
    if text.count("\0") > 1 + len(text) / 1000:
        remedy = f"Correct or remove {_ENCODING_KEY}" if is_given else "Save it as CSV or xlsx"
        raise InputError(f"{source}: not a text file. {remedy}.")
    text = text.lstrip("\ufeff").removesuffix("\x1a").replace("\0", "")
    if _MARKUP.match(text):
        raise InputError(
            f"{source}: a web page or XML, whatever its name says. Open it in a spreadsheet "
            "program, and save it as xlsx or CSV."
        )
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\n").split("\n"), codec


def _evidence(lines: list[str], separator: str) -> tuple[float, int, bool]:
    """How well the separator cuts the first rows into equal numbers of cells."""
    size = sample_size(max(line.count(separator) for line in lines[:10]))
    filled = (cells for cells in _reader(lines, 0, separator) if "".join(cells).strip())
    rows = list(islice(filled, size))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return 0, 0, separator == ","
    width, count = widths.most_common(1)[0]
    top = next(position for position, cells in enumerate(rows) if len(cells) == width)
    first = rows[top][:_CELLS_SEEN]
    if separator != "," and len(rows[0]) == 1 and count <= max(1, (len(rows) - top) / 2):
        return -1, 0, False  # punctuation in a single column of text
    if any(map(is_number, first)):
        # Decimal commas cut the rows evenly too, but not the header.
        if separator == "," and len(rows[0]) == 1 and _are_numbers(rows[1:]):
            return -1, 0, False
        count -= 1
    numbers = sum(is_number(cell.strip()) for cell in rows[-1][:_CELLS_SEEN])
    return count / len(rows), numbers, False


def _are_numbers(rows: list[list[str]]) -> bool:
    return all(is_number(",".join(cells)) for cells in rows)


def _reader(lines: list[str], start: int, separator: str) -> Any:
    ended = (lines[number] + "\n" for number in range(start, len(lines)))
    return csv.reader(ended, delimiter=separator, skipinitialspace=True)


def split_rows(
    lines: list[str], first: int, separator: str, source: str, *, by_quotes: bool = False
) -> tuple[list[str], Array]:
    """Each row's cells, joined by `CELL_END`, and the line on which it begins.

    The CSV readers of pandas and Arrow tell neither a row's line nor of a stray quote.
    `by_quotes` says that a quote is no mere letter, whatever the lines' tabs suggest.
    """
    if separator == " ":
        spaced = [CELL_END.join(dialects.words(line)) for line in lines[first:]]
        return _not_too_wide(spaced, np.arange(first, len(lines)) + 1, source)
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{re.escape(separator)}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+")
    rows = [line.replace(separator, CELL_END) for line in lines]
    begins_row = np.arange(len(lines)) >= first
    with_quotes = [i for i, line in enumerate(lines) if '"' in line]  # only these need parsing
    tabs = _tabs_in_each(lines) if with_quotes and separator == "\t" and not by_quotes else 0
    for start in with_quotes:
        if not begins_row[start]:
            continue
        pair = lines[start : start + 2]
        are_rows = tabs and all(line.count("\t") == tabs for line in pair)  # then look no further
        reader = _reader(pair, 0, separator) if are_rows else _reader(lines, start, separator)
        cells, end = next(reader), start + reader.line_num
        check_width(len(cells), f"{source}, line {start + 1}")
        raw = "\n".join(lines[start:end])
        spanned = (line.count("\t") for line in lines[start:end] if line.strip())
        is_sound = well_quoted.fullmatch(raw)
        # The csv module would drop a stray quote, or let it swallow the rows that follow.
        if tabs and (end - start > 1 or not is_sound) and set(spanned) == {tabs}:
            cells, end = list(map(_unquoted, lines[start].split("\t"))), start + 1
        elif not is_sound:
            cells = raw.split(separator)
            if end - start > 1 or any(re.fullmatch(r' *"[^"]*', text) for text in cells):
                raise InputError(
                    f"{source}, line {start + 1}: a quote in {quoted(lines[start].strip())} is "
                    'never closed. Close it, and write a quote inside a quoted cell as "".'
                )
            cells = list(map(_unquoted, cells))
        rows[start], begins_row[start + 1 : end] = CELL_END.join(cells), False
    rows = list(compress(rows, begins_row.tolist()))
    return _not_too_wide(rows, np.flatnonzero(begins_row) + 1, source)


def _not_too_wide(rows: list[str], starts: Array, source: str) -> tuple[list[str], Array]:
    for position, row in enumerate(rows):
        if len(row) >= MOST_COLUMNS:
            check_width(row.count(CELL_END) + 1, f"{source}, line {starts[position]}")
    return rows, starts


def _tabs_in_each(lines: list[str]) -> int:
    """How many tabs each line has, titles and notes apart, if they agree; else 0.

    Then each line is a row: much tab-separated text has no quoting, and a quote is a letter.
    """
    counts = [line.count("\t") for line in lines if line.strip()]
    tabbed = np.flatnonzero(counts)
    inner = set(counts[tabbed[0] : tabbed[-1] + 1]) if len(tabbed) else set()
    return inner.pop() if len(inner) == 1 else 0


def _unquoted(text: str) -> str:
    """A cell that is well quoted, in a row where another is not."""
    inner = re.fullmatch(r' *"((?:[^"]++|"")*+)"\s*', text)
    return inner[1].replace('""', '"') if inner else text
