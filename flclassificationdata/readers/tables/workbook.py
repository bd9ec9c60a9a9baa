"""Excel workbooks, as xlsx or xls: which sheet holds the table."""

import re
import warnings
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.readers.tables.excel import Page, SheetContent, pages
from flclassificationdata.readers.tables.grid import STRAY, Grid
from flclassificationdata.readers.tables.headers import Header, keys
from flclassificationdata.readers.tables.layout import find_table
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.sheet_grid import sheet_grid
from flclassificationdata.readers.tables.table import Cell, Table, Verbatim

_ROWS_SEEN = 50  # of each sheet, to choose by
_ABOUT_DATA = re.compile(
    r"read.?me|code.?bo?[oeu]+(k|ch)|((data|variable).?)?dictionary|legende?|key|about|cover"
    r"|instructions|meta.?data|contents",
    re.IGNORECASE,
)
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


class Sheet(NamedTuple):
    grid: Grid
    name: str
    position: int
    others: list[str]  # the other sheets that hold something
    strays: int

    def told(self, table: Table) -> Table:
        """With a word on what was not read."""
        if self.strays:
            table.skipped[STRAY] = self.strays
        if self.others:
            table.skipped["other sheet"] = len(self.others)
            table.notes.append(
                f"read the sheet {self.name!r}, not {listed(list(map(repr, self.others)), 5)}; "
                "to read another, hide this one"
            )
        return table


def read_workbook(data: bytes, source: str, verbatim: Verbatim, header: Header | None) -> Table:
    """The first visible sheet that holds a table, and does not describe another."""
    sheet = read_sheet(data, source)
    return sheet.told(next(find_table(source, [sheet.grid], ".", verbatim, header)))


def read_sheet(data: bytes, source: str) -> Sheet:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about styles and drawings
            page, others = _chosen(pages(data, source), source)
            content = page.content()
    except InputError:
        raise
    except Exception as error:  # the libraries pass on whatever their parsers raise
        if _ENCRYPTED in data or "encrypted" in str(error):
            raise InputError(f"{source}: it has a password. Save it without one.") from error
        raise InputError(
            f"{source}: not a readable xlsx or xls workbook ({str(error)[:200]}). "
            "Save it as xlsx or CSV."
        ) from error
    if content.uncomputed:  # as in a workbook that a script wrote. It would read as empty
        line, column = content.uncomputed
        raise InputError(
            f"{source}, row {line}, column {column + 1}: a formula with no stored "
            "result. Open the workbook in a spreadsheet program and save it."
        )
    grid, strays = sheet_grid(content, len(data), source)
    return Sheet(grid, page.name, page.position, others, strays)


@dataclass(frozen=True)
class _Start:
    """A sheet's first rows."""

    page: Page
    rows: list[list[Cell]]  # without their empty cells
    names: frozenset[str]  # the keys of its header, if it holds a table
    lists: list[list[str]]  # the keys in each of its first columns

    @classmethod
    def of(cls, page: Page, content: SheetContent) -> Self:
        cells = zip(content.lines, content.values, strict=True)
        rows = [[value for _, value in row] for _, row in groupby(cells, lambda cell: cell[0])]
        wide = [row for row in rows if len(row) > 1 and not str(row[0]).endswith(":")]
        words = (row for row in wide[:5] if 2 * sum(map(is_number, row)) < len(row))
        header = max(words, key=len, default=wide[0]) if len(wide) > 1 else []
        lists = [keys([row[i] for row in wide if i < len(row)]) for i in range(3)]
        return cls(page, rows, frozenset(keys(header)), lists)

    def describes(self, other: Self) -> bool:
        """Whether it lists the other's columns, each in a row, as a codebook does."""
        for own in self.lists if other is not self else ():
            found, distinct = len(other.names.intersection(own)), len(set(own))
            # A table lists the columns of its summary too, but repeats them, and is longer.
            is_list = distinct == len(own) or len(self.rows) <= len(other.rows)
            if is_list and found > max(distinct / 2, 1):
                return True
        return False


def _chosen(book: list[Page], source: str) -> tuple[Page, list[str]]:
    """The sheet to read, and the names of the others that hold something."""
    if len(book) == 1:
        return book[0], []
    starts = [_Start.of(page, page.content(_ROWS_SEEN)) for page in book]
    used = [start for start in starts if start.rows] or starts[:1]
    tables = [start for start in used if start.names]

    def rank(start: _Start) -> tuple[bool, ...]:
        is_about = _ABOUT_DATA.fullmatch(start.page.name) or any(map(start.describes, tables[:50]))
        return not start.names, not start.page.visible, bool(is_about)

    chosen = min(used, key=rank)
    alike = [repr(s.page.name) for s in tables if s.page.visible and s.names == chosen.names]
    if len(alike) > 1:
        raise InputError(
            f"{source}: the sheets {listed(alike, 5)} have the same columns, and only one sheet is "
            "read. If one holds all rows, hide the others. Otherwise put the rows on one sheet, "
            "or save each sheet as a file in one folder, where each file is a site."
        )
    return chosen.page, [start.page.name for start in used if start is not chosen]
