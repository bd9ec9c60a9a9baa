"""Tables as text in any encoding: above all CSV, with commas, semicolons, tabs or bars."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_COLUMNS
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.limits import check_width
from flclassificationdata.readers.tables import dialects
from flclassificationdata.readers.tables.arff import is_arff, read_arff
from flclassificationdata.readers.tables.grid import CELL_END, STRAY, Grid, without_strays
from flclassificationdata.readers.tables.headers import Header
from flclassificationdata.readers.tables.layout import find_table, sample_size
from flclassificationdata.readers.tables.lines import ENCODING_KEY, all_lines, codec_of, line_blocks
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.sql_dump import read_sql_dump
from flclassificationdata.readers.tables.table import Table, Verbatim, quoted
from flclassificationdata.rows import Array

_SEPARATORS = "\t;,|"  # a tie goes to the first: cells hold commas more often than tabs
_LINES_SEEN, _CELLS_SEEN = 100_000, 1000  # in choosing the separator


def read_text(
    chunks: Iterable[bytes],
    source: str,
    verbatim: Verbatim,
    encoding: Encoding,
    header: Header | None,
    *,
    is_sql: bool,
    whole: bool,
) -> Iterator[Table]:
    """The table's blocks, or one if it is read `whole`. The `chunks` are gone through twice."""
    codec = codec_of(chunks, encoding)
    blocks = line_blocks(chunks, source, codec, encoding)
    start, is_last = next(blocks)
    blocks, is_boxed = chain([(start, is_last)], blocks), dialects.is_boxed(start)
    cutter = _Cutter(source, header)
    tables: Iterable[Table]
    if is_sql and not is_boxed:
        tables = [read_sql_dump("\n".join(all_lines(blocks)), source, verbatim)]
    elif is_arff(start):
        tables = [read_arff(all_lines(blocks), source, verbatim)]
    else:
        grids = cutter.grids([(all_lines(blocks), True)] if is_boxed else blocks)
        first = next(grids)
        # Semicolons are the sign of a country with decimal commas, where 1.234 may be a thousand.
        usual_mark = None if cutter.separator == ";" else "."
        grids = chain([first], grids)
        tables = find_table(
            source, [Grid.joined(grids)] if whole else grids, usual_mark, verbatim, header
        )
    if not isinstance(encoding, str) and not codec.startswith("utf"):
        cutter.notes.append(
            f"not Unicode, so read as {codec}; if letters look wrong, set {ENCODING_KEY}"
        )
    for table in tables:
        notes, skipped = table.notes + cutter.notes, table.skipped | +cutter.skipped
        yield replace(table, notes=notes, skipped=skipped, encodings=(codec,))


@dataclass
class _Cutter:
    """Cuts blocks of lines into cells. The first block shows how."""

    source: str
    header: Header | None
    separator: str = ""
    width: int = 0  # of the first block, which the others keep when they lose their stray cells
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def grids(self, blocks: Iterable[tuple[list[str], bool]]) -> Iterator[Grid]:
        csv.field_size_limit(2**31 - 1)  # the default refuses a long mail in one cell
        lines: list[str] = []
        above = carried = 0  # how many lines lie above these, and how many are an open row's
        for block, is_last in blocks:
            lines += block
            block.clear()
            if len(lines) < 2 * carried and not is_last:
                continue  # or a quote that is never closed would be followed anew for each block
            self.skipped["count of rows"] += is_last and dialects.without_row_count(lines)
            rows, starts = self._rows(lines, above, is_last=is_last)
            if rows and not is_last:  # the last row may go on in the next block
                del rows[-1], lines[: starts[-1] - 1 - above]
                above, carried, starts = int(starts[-1]) - 1, len(lines), starts[:-1]
            self.skipped[STRAY] += 0 if self.header else without_strays(rows, self.width)
            grid = Grid.of_text(rows, starts)
            self.width = self.width or int(grid.widths.max(initial=0))
            yield grid

    def _rows(self, lines: list[str], above: int, *, is_last: bool) -> tuple[list[str], Array]:
        if not above and dialects.is_boxed(lines):
            boxed = dialects.boxed_rows(lines, self.source)
            return list(boxed.values()), np.array(list(boxed))
        self.separator, first = (self.separator, 0) if above else find_separator(lines)
        rows, starts = split_rows(
            lines, first, self.separator, self.source, above=above, goes_on=not is_last
        )
        seen = [] if above else rows if is_last else rows[:-1]
        if seen and dialects.has_row_names(seen, lines[first], self.separator):
            rows[0] = CELL_END + rows[0]
            self.notes[:0] = ["the header is one short, so 'column 1' is taken for R's row names"]
        return rows, starts


def find_separator(lines: list[str]) -> tuple[str, int]:
    """The separator, and how many lines serve only to name it."""
    if hint := re.fullmatch(r'"?sep=([^"])"?\W*', lines[0], re.IGNORECASE):
        return hint[1], 1  # Excel's way
    start = lines[:_LINES_SEEN]
    evidence = {separator: _evidence(start, separator) for separator in _SEPARATORS}
    best = max(evidence, key=evidence.__getitem__)
    return " " if evidence[best][0] < 1 and dialects.is_spaced(start) else best, 0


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
    lines: list[str],
    first: int,
    separator: str,
    source: str,
    *,
    by_quotes: bool = False,
    above: int = 0,
    goes_on: bool = False,
) -> tuple[list[str], Array]:
    """Each row's cells, joined by `CELL_END`, and the line on which it begins.

    The CSV readers of pandas and Arrow tell neither a row's line nor of a stray quote.
    `by_quotes` says that a quote is no mere letter, whatever the lines' tabs suggest. The file has
    `above` lines before these, and if it `goes_on` after them the last row may be unfinished.
    """
    if separator == " ":
        spaced = [CELL_END.join(dialects.words(line)) for line in lines[first:]]
        return _not_too_wide(spaced, np.arange(first, len(lines)) + above + 1, source)
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{re.escape(separator)}\n]*+)'
    well_quoted = re.compile(rf"{cell}(?:{re.escape(separator)}{cell})*+")
    rows, with_quotes = _regular_rows(lines, separator)
    begins_row = np.arange(len(lines)) >= first
    tabs = _tabs_in_each(lines) if with_quotes and separator == "\t" and not by_quotes else 0
    for start in with_quotes:
        if not begins_row[start]:
            continue
        pair = lines[start : start + 2]
        are_rows = tabs and all(line.count("\t") == tabs for line in pair)  # then look no further
        reader = _reader(pair, 0, separator) if are_rows else _reader(lines, start, separator)
        cells, end = next(reader), start + reader.line_num
        if goes_on and end == len(lines):
            begins_row[start + 1 :] = False
            break
        check_width(len(cells), where := f"{source}, line {above + start + 1}")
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
                    f"{where}: a quote in {quoted(lines[start].strip())} is never closed. "
                    'Close it, and write a quote inside a quoted cell as "".'
                )
            cells = list(map(_unquoted, cells))
        rows[start], begins_row[start + 1 : end] = CELL_END.join(cells), False
    rows = list(compress(rows, begins_row.tolist()))
    return _not_too_wide(rows, np.flatnonzero(begins_row) + above + 1, source)


def _regular_rows(lines: list[str], separator: str) -> tuple[list[str], list[int]]:
    """Each line as a row, and the positions of those whose quotes have yet to be parsed.

    A line whose quotes each enclose a whole cell is cut where an even number of them lie behind.
    """
    rows = [line.replace(separator, CELL_END) for line in lines]
    places = np.flatnonzero(['"' in line for line in lines])
    if not (len(places) and separator.isascii()):
        return rows, places.tolist()
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"|[^" {mark}][^"{mark}]*|)'
    texts = pa.array([lines[place] for place in places.tolist()], pa.large_string())
    regular = np.asarray(pc.match_substring_regex(texts, f"^{cell}(?:{mark}{cell})*$"))
    chosen = places[regular].tolist()
    data = np.frombuffer(bytearray("\n".join([lines[k] for k in chosen]), "utf-8"), np.uint8)
    inside = np.logical_xor.accumulate(quotes := data == ord('"'))
    data[(data == ord(separator)) & ~inside] = ord(CELL_END)
    quotes[1:] &= ~(inside[1:] & quotes[:-1])  # the second of two in a row is a letter
    for place, row in zip(chosen, data[~quotes].tobytes().decode().split("\n"), strict=False):
        rows[place] = row
    return rows, places[~regular].tolist()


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
