"""A table as written, in a pinned format, so that no row changes how another is cut into cells.

What marks a note, a total or a row of units is its place, which another row can take from it.
So such a line is left out only if it could never count as a row, wherever it stood.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once, header_key, listed, tidy_header
from flclassificationdata.readers.arrays import is_array_file, read_arrays
from flclassificationdata.readers.decoding import guess_encoding
from flclassificationdata.readers.tables import dialects, layout
from flclassificationdata.readers.tables.arff import is_arff, read_arff
from flclassificationdata.readers.tables.content import content
from flclassificationdata.readers.tables.conversion import typed_table
from flclassificationdata.readers.tables.delimited import find_separator, split_rows
from flclassificationdata.readers.tables.form import FileForm, changed
from flclassificationdata.readers.tables.formats import read_typed
from flclassificationdata.readers.tables.grid import CELL_END, Grid
from flclassificationdata.readers.tables.headers import (
    HEADER_KEY,
    Header,
    extent,
    keys,
    later_headers,
)
from flclassificationdata.readers.tables.lines import all_lines, line_blocks
from flclassificationdata.readers.tables.sql_dump import read_sql_dump
from flclassificationdata.readers.tables.stacked import MOST_ROWS, stacked_names
from flclassificationdata.readers.tables.summaries import SUMMARY, roughly_typed, summary_rows
from flclassificationdata.readers.tables.table import (
    REPEATED_HEADER,
    Cell,
    Table,
    quoted,
)
from flclassificationdata.readers.tables.workbook import read_sheet
from flclassificationdata.rows import Array

# Whether these cells, by the key of their column's name, would count as a row.
IsRow: TypeAlias = Callable[[dict[str, Cell]], bool]


def read_pinned(
    path: Path,
    pinned: FileForm | None,
    is_row: IsRow,
    encoding: str | None = None,
    header: Sequence[str] | None = None,
) -> tuple[Table, FileForm]:
    """The table, with all text left as text, and its format: found, unless it is `pinned`."""
    check_once(HEADER_KEY, header or [])
    reader = _PinnedReader(str(path), pinned, is_row, encoding, Header(header) if header else None)
    table, form = reader.read(path)
    if pinned and (form.kind, form.sheet) != (pinned.kind, pinned.sheet):
        raise changed(str(path), "it is another kind of file, or has its table on another sheet")
    reader.check_names(form.names)
    return table, pinned or form


@dataclass(frozen=True)
class _PinnedReader:
    source: str
    pinned: FileForm | None
    is_row: IsRow
    encoding: str | None
    given: Header | None

    def read(self, path: Path) -> tuple[Table, FileForm]:
        if is_array_file(path):
            return _declared(read_arrays(path).table(), FileForm(kind="arrays"))
        match (file := content(path)).kind:
            case "workbook":
                sheet = read_sheet(file.whole(), self.source)
                table, form = self._in(sheet.grid, FileForm(kind="workbook", sheet=sheet.position))
                return sheet.told(table), form
            case kind if kind:
                known = self.pinned.labelled if self.pinned else None
                (table,) = read_typed(file, self.encoding, known)
                named = [name for name, book in table.codebooks.items() if book["named"]]
                return _declared(table, FileForm(kind=kind, labelled=named))
        lines, codec = self._lines(file.whole())
        if file.name.endswith(".sql") and not dialects.is_boxed(lines):
            table = read_sql_dump("\n".join(lines), self.source, _every)
            return _declared(table, FileForm(kind="sql", encoding=codec))
        if is_arff(lines):
            table = read_arff(lines, self.source, _every)
            return _declared(table, FileForm(kind="arff", encoding=codec))
        return self._in(*self._grid(lines, codec))

    def check_names(self, names: list[str]) -> None:
        if self.pinned and list(map(header_key, names)) != list(map(header_key, self.pinned.names)):
            now, before = (listed(list(map(quoted, own)), 8) for own in (names, self.pinned.names))
            raise changed(self.source, f"its header reads {now}, and was {before}")

    def _lines(self, data: bytes) -> tuple[list[str], str]:
        pinned = self.pinned.encoding if self.pinned else None
        codec = self.encoding or pinned or guess_encoding(data)
        if line := _first_foreign_line(data, codec):
            raise InputError(
                f"{self.source}, line {line}: not {codec} text, as the file was taken to be. Save "
                "all of it in one encoding, and state that in site.toml if it is not UTF-8."
            )
        # An old code page takes any bytes, and would make other letters of UTF-8.
        is_legacy = pinned and not self.encoding and not codec.startswith("utf")
        if is_legacy and not (data.isascii() or _first_foreign_line(data, "utf-8")):
            raise changed(self.source, f"it is UTF-8 text, and was {codec}")
        return all_lines(line_blocks([data], self.source, codec, codec)), codec

    def _grid(self, lines: list[str], codec: str) -> tuple[Grid, FileForm]:
        whole, pinned = list(lines), self.pinned
        dialects.without_row_count(lines)
        if dialects.is_boxed(lines):
            boxed = dialects.boxed_rows(whole if "|" in whole[-1] else lines, self.source)
            grid = Grid.of_text(list(boxed.values()), np.array(list(boxed)))
            return grid, FileForm(kind="boxed", encoding=codec)
        delimiter, first = find_separator(lines)
        delimiter = pinned.delimiter if pinned and pinned.delimiter else delimiter
        if delimiter != " " and delimiter in "".join(whole[len(lines) :]):
            lines = whole  # no count of rows, but a row that begins like one
        breaks = bool(pinned and pinned.line_breaks)
        rows, starts = split_rows(lines, first, delimiter, self.source, by_quotes=breaks)
        if broken := [line for line, row in zip(starts, rows, strict=True) if "\n" in row]:
            if pinned and not breaks:
                raise changed(self.source, f"a quoted cell goes on below line {broken[0]}")
            breaks = True
        if breaks:
            self._check_quotes(lines, starts, delimiter)
        if pinned:
            row_names = pinned.row_names
        else:
            row_names = bool(rows) and dialects.has_row_names(rows, lines[first], delimiter)
        if row_names and rows:
            rows[0] = CELL_END + rows[0]
        form = FileForm(
            kind="delimited",
            encoding=codec,
            delimiter=delimiter,
            line_breaks=breaks,
            row_names=row_names,
        )
        return Grid.of_text(rows, starts), form

    def _check_quotes(self, lines: list[str], starts: Array, delimiter: str) -> None:
        """Where cells span lines, two stray quotes would swallow all rows between them."""
        mark = re.escape(delimiter)
        cell = rf'(?: *+"(?:[^"]++|"")*+" *+|[^"{mark}\n]*+)'
        strict = re.compile(rf"{cell}(?:{mark}{cell})*+")
        for start, end in pairwise([*starts.tolist(), len(lines) + 1]):
            if '"' in lines[start - 1] and not strict.fullmatch(
                "\n".join(lines[start - 1 : end - 1])
            ):
                raise InputError(
                    f"{self.source}, line {start}: a stray quote, in a file whose cells may go on "
                    'over several lines. Put the cell in quotes, and write the quote in it as "".'
                )

    def _in(self, grid: Grid, form: FileForm) -> tuple[Table, FileForm]:
        source = self.source
        grid, blanks, after_blank = layout.filled_rows(source, grid)
        head = self._head(grid, after_blank)
        first = head.top + head.rows
        further = layout.further_headers(grid, head)
        end = layout.end_of_rows(grid, first + further, head.cells, after_blank)
        kept = np.arange(len(grid)) >= first
        for position in [*range(first, first + further), *range(end, len(grid))]:
            kept[position] = self._counts(head.cells, grid.row(position))
        body = grid.take(kept)
        headings = layout.are_headings(body, head)
        for position in np.flatnonzero(headings).tolist():
            headings[position] = not self._counts(head.cells, body.row(position))
        later = later_headers(body, head.cells, source)
        for position, cells in later.items():
            if keys(cells) != keys(head.cells):
                raise InputError(
                    f"{source}, line {body.lines[position]}: a second header, in another order "
                    "than the first. Keep the tables in a file each, in one folder."
                )
        body = layout.data_rows(source, body, head, later, headings)
        if not (head.given or self.pinned):
            layout.check_header(source, grid, head, first + further, later)
        columns = layout.named_columns(source, head, body)
        skipped = {
            "blank row": blanks,
            "title row above the header": head.top,
            "further header row or note": int(np.sum(~kept[first:])),
            REPEATED_HEADER: len(later),
            layout.HEADING: int(headings.sum()),
        }
        usual_mark = None if form.delimiter == ";" else "."
        table = typed_table(source, body, columns, usual_mark, _every)
        table = self._trimmed(table, head, layout.lines_at(grid, after_blank), skipped)
        found = {"top": head.top, "headerless": head.given, "names": _names(head.cells)}
        return table, form.model_copy(update=found)

    def _head(self, grid: Grid, after_blank: set[int]) -> layout.TableHead:
        if not (pinned := self.pinned):
            return layout.find_head(self.source, grid, after_blank, self.given)
        if pinned.top >= len(grid):
            raise changed(self.source, "it ends before its table begins")
        line = int(grid.lines[pinned.top])
        if not pinned.headerless:
            for end in range(pinned.top + 1, min(pinned.top + MOST_ROWS, len(grid)) + 1):
                cells = stacked_names(grid, range(pinned.top, end))
                if list(map(header_key, _names(cells))) == list(map(header_key, pinned.names)):
                    return layout.TableHead(
                        pinned.top, line, cells, given=False, rows=end - pinned.top
                    )
            self.check_names(_names(grid.row(pinned.top)))
        names: list[Cell] = list(self.given.names if self.given else pinned.names)
        if any(self._counts(names, grid.row(position)) for position in range(pinned.top)):
            raise changed(self.source, "a row stands where its title stood")
        return layout.TableHead(pinned.top, line, names, given=True, rows=0)

    def _trimmed(
        self, table: Table, head: layout.TableHead, after_blank: set[int], skipped: dict[str, int]
    ) -> Table:
        """Without a row of units, and those of totals or means."""

        def is_stray(rows: slice) -> bool:
            return not any(self._counts(table.columns, row) for row in table.take(rows).rows)

        sample = slice(layout.sample_size(len(table.columns)))
        if not head.given and is_stray(slice(1)):  # noqa: SIM102
            if layout.begins_with_units(roughly_typed(table.take(sample))):
                table, skipped["row of units"] = table.take(slice(1, None)), 1
        if summaries := summary_rows(table, after_blank):
            if lines := [str(table.lines[r]) for r in summaries if not is_stray(slice(r, r + 1))]:
                raise InputError(
                    f"{self.source}, line {listed(lines, 5)}: a {SUMMARY}, with one of the study's "
                    "classes for its label. Delete it: a site leaves out no row that has a label."
                )
            table = table.take(np.delete(np.arange(len(table)), summaries))
        skipped[SUMMARY] = len(summaries)
        return replace(table, skipped={reason: count for reason, count in skipped.items() if count})

    def _counts(self, names: Sequence[Cell], cells: list[Cell]) -> bool:
        named = (f"column {n}" if name is None else str(name) for n, name in enumerate(names, 1))
        return self.is_row(dict(zip(map(header_key, named), cells, strict=False)))


def _every(name: str) -> bool:
    return True


def _declared(table: Table, form: FileForm) -> tuple[Table, FileForm]:
    return table, form.model_copy(update={"names": table.columns})


def _names(header: list[Cell]) -> list[str]:
    return ["" if name is None else tidy_header(str(name)) for name in header[: extent(header)]]


def _first_foreign_line(data: bytes, codec: str) -> int | None:
    try:
        data.decode(codec)
    except UnicodeError as error:
        return data[: getattr(error, "start", 0)].count(b"\n") + 1
    return None
