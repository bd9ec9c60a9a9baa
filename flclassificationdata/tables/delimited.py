"""CSV and its relatives: any encoding, with commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from flclassificationdata.charsets import decode
from flclassificationdata.errors import InputError
from flclassificationdata.tables.layout import find_table
from flclassificationdata.tables.numbers import is_number
from flclassificationdata.tables.table import Record, Table, quoted, text_cell

_SEPARATORS = "\t;,|"  # a tie goes to the first: cells hold commas more often than tabs
_SAMPLE_ROWS = 200


def read_delimited(data: bytes, source: str, verbatim: str | None) -> Table:
    text, charset = decode(data)
    if text.count("\0") > 1 + len(text) / 1000:
        raise InputError(f"{source}: not a text file. Save it as CSV or xlsx.")
    lines = io.StringIO(text.removesuffix("\x1a").replace("\0", ""), newline=None).readlines()
    del text
    csv.field_size_limit(2**31 - 1)  # the default refuses a long mail in one cell

    if lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?\W*', lines[0], re.IGNORECASE)):
        separator, first = hint[1], 1  # Excel's way to name the separator
    else:
        separator, first = max(_SEPARATORS, key=lambda option: _evidence(lines, option)), 0
    # Semicolons are the sign of a country with decimal commas, where 1.234 may be a thousand.
    usual_mark = None if separator == ";" else "."
    table = find_table(source, _records(lines, first, separator, source), usual_mark, verbatim)
    if not charset.startswith("utf"):
        table.notes.append(
            f"not Unicode, so read as {charset}; if letters look wrong, save as UTF-8"
        )
    return table


def _evidence(lines: list[str], separator: str) -> tuple[float, int, bool]:
    """How well the separator cuts the first rows into equal numbers of cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(lambda cells: "".join(cells).strip(), reader), _SAMPLE_ROWS))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return 0, 0, separator == ","
    width, count = widths.most_common(1)[0]
    top = next(position for position, cells in enumerate(rows) if len(cells) == width)
    first = rows[top]
    if separator != "," and len(rows[0]) == 1 and count <= max(1, (len(rows) - top) / 2):
        return -1, 0, False  # punctuation in a single column of text
    if any(map(is_number, first)):
        # Decimal commas cut the rows evenly too, but not the header.
        if separator == "," and len(rows[0]) == 1 and _are_numbers(rows[1:]):
            return -1, 0, False
        count -= 1
    return count / len(rows), sum(is_number(cell.strip()) for cell in rows[-1]), False


def _are_numbers(rows: list[list[str]]) -> bool:
    return all(is_number(",".join(cells)) for cells in rows)


def _records(lines: list[str], first: int, separator: str, source: str) -> Iterator[Record]:
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{re.escape(separator)}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+\n?")
    reader = csv.reader(islice(lines, first, None), delimiter=separator, skipinitialspace=True)
    start = first
    for cells in reader:
        end = first + reader.line_num
        raw = "".join(lines[start:end])
        # The csv module would drop a stray quote, or let it swallow the rows that follow.
        if '"' in raw and not well_quoted.fullmatch(raw):
            cells = raw.split(separator)
            if end - start > 1 or any(re.fullmatch(r' *"[^"]*', text) for text in cells):
                raise InputError(
                    f"{source}, line {start + 1}: a quote in {quoted(lines[start].strip())} is "
                    'never closed. Close it, and write a quote inside a quoted cell as "".'
                )
            cells = list(map(_unquoted, cells))
        yield start + 1, list(map(text_cell, cells))
        start = end


def _unquoted(text: str) -> str:
    """A cell that is well quoted, in a row where another is not."""
    inner = re.fullmatch(r' *"((?:[^"]++|"")*+)"\s*', text)
    return inner[1].replace('""', '"') if inner else text
