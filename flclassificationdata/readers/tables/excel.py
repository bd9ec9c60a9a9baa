"""The filled cells of Excel's two file formats. An empty cell takes neither time nor memory."""

import io
import re
import zipfile
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import XMLPullParser

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables.table import Cell, to_cell

_OLE = b"\xd0\xcf\x11\xe0"
_LAST_LINE, _COLUMNS = 2**20, 2**14  # of a sheet
_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
# Formatting often runs on to the last row. A row or cell that states no place follows the one
# before it, which then has to stay.
_ONLY_FORMATTED = re.compile(
    rb'<(?:row r="[^>]*+>(?:(?<=/>)|(?:<c [^>]*+(?<=/)>)*+</row>)(?=<row r=")'
    rb'|c r="[^>]*+(?<=/)>(?=<c r="|</row>))'
)
# Stricter than for other archives, since XML is slow to read. Sheets shrink to about a tenth.
_EXPANSION_RATIO, _EXPANSION_ALLOWANCE = 100, 16 << 20


class Merged(NamedTuple):
    """Lines count from 1 and columns from 0. Each end lies just past the range."""

    line: int
    end_line: int
    column: int
    end_column: int


@dataclass
class SheetContent:
    """What a sheet holds. The first three have an entry for each filled cell."""

    lines: "array[int]" = field(default_factory=partial(array, "i"))
    columns: "array[int]" = field(default_factory=partial(array, "i"))
    values: list[Cell] = field(default_factory=list)
    merged: list[Merged] = field(default_factory=list)
    uncomputed: tuple[int, int] | None = None  # where the first formula with no result stands

    def add(self, line: int, column: int, value: Cell) -> None:
        if not (0 < line <= _LAST_LINE and 0 <= column < _COLUMNS):
            raise ValueError(f"no sheet has row {line}, column {column + 1}")
        if value is not None:
            self.lines.append(line)
            self.columns.append(column)
            self.values.append(value)


class Page(NamedTuple):
    """A sheet that is yet to be read."""

    name: str
    position: int
    visible: bool
    fill: Callable[[SheetContent], Iterator[None]]  # adds a row at each step

    def content(self, rows: int | None = None) -> SheetContent:
        """All of it, or up to this many filled rows."""
        content, before, filled = SheetContent(), 0, 0
        for _ in self.fill(content):
            filled, before = filled + (len(content.values) > before), len(content.values)
            if filled == rows:
                break
        return content


def pages(data: bytes, source: str) -> list[Page]:
    """Here and in reading a page, a damaged file raises whatever the libraries do."""
    return _xls_pages(data) if data.startswith(_OLE) else _xlsx_pages(data, source)


def _xlsx_pages(data: bytes, source: str) -> list[Page]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > max(_EXPANSION_ALLOWANCE, _EXPANSION_RATIO * len(data)):
        raise InputError(
            f"{source}: expands to more than {_EXPANSION_RATIO} times its size, the limit for a "
            "workbook. If you trust it, save its table as CSV."
        )
    book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    return [
        Page(s.title, book.sheetnames.index(s.title), s.sheet_state == "visible", partial(_xlsx, s))
        for s in book.worksheets
    ]


def _xlsx(sheet: Any, content: SheetContent) -> Iterator[None]:
    """openpyxl's own rows are padded with empty cells, and tell of no merged range or formula."""
    from openpyxl.utils import range_boundaries
    from openpyxl.worksheet._reader import WorkSheetParser

    book, shared = sheet.parent, cache(to_cell)  # one text may stand in a million cells
    formats = (book.epoch, book._date_formats, book._timedelta_formats)
    parser = WorkSheetParser(None, sheet._shared_strings, True, *formats)
    for element in _elements(sheet._get_source()):
        if element.tag == f"{_MAIN}row":
            line = parser.row_counter = int(float(element.get("r", parser.row_counter + 1)))
            parser.col_counter = 0
            for cell in element.iterfind(f"{_MAIN}c"):
                read = parser.parse_cell(cell)
                value, column = read["value"], read["column"] - 1
                if value is not None:
                    content.add(line, column, (shared if type(value) is str else to_cell)(value))
                # A formula that has computed an empty text has the type "str".
                elif read["data_type"] != "str" and cell.find(f"{_MAIN}f") is not None:
                    content.uncomputed = content.uncomputed or (line, column)
            yield
        else:
            left, top, right, bottom = range_boundaries(element.get("ref"))
            ends = (bottom or _LAST_LINE) + 1, right or _COLUMNS
            content.merged.append(Merged(top or 1, ends[0], (left or 1) - 1, ends[1]))
        element.clear()


def _elements(stream: Any) -> Iterator[Any]:
    """The rows and the merged ranges."""
    parser: Any = XMLPullParser()
    cell, wanted, cells = f"{_MAIN}c", (f"{_MAIN}row", f"{_MAIN}mergeCell"), 0
    with stream:
        while chunk := stream.read(1 << 18):
            parser.feed(_ONLY_FORMATTED.sub(b"", chunk))
            for _, element in parser.read_events():
                if element.tag in wanted:
                    cells = 0
                    yield element
                elif element.tag == cell and (cells := cells + 1) > _COLUMNS:
                    raise ValueError(f"a row has more than {_COLUMNS:,} cells")
    parser.close()


def _xls_pages(data: bytes) -> list[Page]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, logfile=io.StringIO(), formatting_info=True, ragged_rows=True
    )
    return [Page(s.name, s.number, not s.visibility, partial(_xls, s)) for s in book.sheets()]


def _xls(sheet: Any, content: SheetContent) -> Iterator[None]:
    import xlrd

    shared = cache(to_cell)
    for row in range(sheet.nrows):
        for column, kind in enumerate(sheet.row_types(row)):
            if kind in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                continue
            value = sheet.cell_value(row, column)
            if kind == xlrd.XL_CELL_DATE:
                value = _xls_date(sheet.book, value, sheet.cell_xf_index(row, column))
            elif kind == xlrd.XL_CELL_BOOLEAN:
                value = bool(value)
            elif kind == xlrd.XL_CELL_ERROR:
                value = xlrd.error_text_from_code[value]
            content.add(row + 1, column, (shared if type(value) is str else to_cell)(value))
        yield
    content.merged += [Merged(top + 1, end + 1, *sides) for top, end, *sides in sheet.merged_cells]


def _xls_date(book: Any, serial: float, style: int) -> object:
    """By openpyxl's rules, so that a time or a duration is the same in both formats."""
    from openpyxl.styles.numbers import is_timedelta_format
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    written = book.format_map[book.xf_list[style].format_key].format_str
    epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
    try:
        return from_excel(serial, epoch, timedelta=is_timedelta_format(written))
    except (OverflowError, ValueError):
        return "#VALUE!"
