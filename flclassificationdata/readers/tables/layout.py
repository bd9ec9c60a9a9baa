"""Finding the table in a grid of cells: its header, its rows, and what people put around them."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from statistics import median_high
from typing import NamedTuple

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import tidy_header
from flclassificationdata.readers.limits import check_width
from flclassificationdata.readers.tables.conversion import typed_table
from flclassificationdata.readers.tables.grid import Grid
from flclassificationdata.readers.tables.headers import (
    HEADER_KEY,
    Header,
    check_names,
    extent,
    further_rows,
    in_header_order,
    keys,
    later_headers,
    numbered_forms,
)
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.stacked import header_rows, stacked_names
from flclassificationdata.readers.tables.summaries import SUMMARY, summary_rows
from flclassificationdata.readers.tables.table import (
    REPEATED_HEADER,
    Cell,
    Table,
    Verbatim,
    check_distinct,
    quoted,
)
from flclassificationdata.rows import Array

HEADING = "heading between the rows"
_CAPTION = re.compile(
    r"((data )?sources?|notes?|n\.?b\.?|legend|abbreviations|quellen?|anmerkung(en)?|fuente|bron"
    r"|(exported|generated|printed|prepared|updated)( \w+)?) ?:",
    re.IGNORECASE,
)
_NOTE = re.compile(rf"{_CAPTION.pattern}|[*†©]+ ?\w|```$", re.IGNORECASE)


class TableHead(NamedTuple):
    """Where a table begins."""

    top: int  # how many filled rows stand above the header, or above the rows if it has none
    line: int  # of the first row below those
    cells: list[Cell]
    given: bool  # whether the names are the user's, and not the file's
    rows: int = 1  # how many the header takes


def find_table(
    source: str,
    grids: Iterable[Grid],
    usual_mark: str | None,
    verbatim: Verbatim,
    given: Header | None,
) -> Iterator[Table]:
    """The table's rows in each of a file's grids, with the counts of all `skipped` so far.

    `usual_mark` is the decimal mark that the format suggests.
    """
    head, marks, skipped = None, frozenset[str](), Counter[str]()
    order = None  # the last header above the grid, if it came again
    for grid, is_last in _filled_grids(grids, skipped):
        grid, blanks, after_blank = filled_rows(source, grid)
        is_first, head = head is None, head or find_head(source, grid, after_blank, given)
        further = further_headers(grid, head) if is_first else 0
        first = head.top + head.rows + further if is_first else 0
        end = end_of_rows(grid, first, head.cells, after_blank) if is_last else len(grid)
        body = grid.take(slice(first, end))
        later = later_headers(body, head.cells, source)
        headings = are_headings(body, head)
        body = data_rows(source, body, head, later, headings, order)
        order = later[max(later)] if later else order
        if is_first and not head.given:
            check_header(source, grid, head, first, later)
        body, beside = _without_side_notes(body, head)
        columns = named_columns(source, head, body)
        table = typed_table(source, body, columns, usual_mark, verbatim, marks)
        units = int(is_first and not head.given and begins_with_units(table))
        summaries = summary_rows(table.take(slice(units, None)), lines_at(grid, after_blank))
        if units or summaries:  # without their words and fractions, columns may read otherwise
            body = body.take(np.delete(np.arange(units, len(body)), summaries))
            table = typed_table(source, body, columns, usual_mark, verbatim, marks)
        marks = table.marks
        skipped.update(
            {
                "blank row": blanks,
                "title row above the header": head.top * is_first,
                "further header row": further,
                "note below the table": len(grid) - end,
                "cell of notes beside the table": beside,
                REPEATED_HEADER: len(later),
                HEADING: int(headings.sum()),
                "row of units": units,
                SUMMARY: len(summaries),
            }
        )
        yield replace(table, skipped=dict(+skipped))


def _filled_grids(grids: Iterable[Grid], skipped: Counter[str]) -> Iterator[tuple[Grid, bool]]:
    """Each that has a cell, or else one that has none, and whether it is the last such."""
    held = None
    for grid in grids:
        if held is not None and held.filled.any() and grid.filled.any():
            yield held, False
        elif held is not None:
            grid, blank = (held, grid) if held.filled.any() else (grid, held)
            skipped["blank row"] += len(blank)
        held = grid
    assert held is not None
    yield held, True


def filled_rows(source: str, grid: Grid) -> tuple[Grid, int, set[int]]:
    """The rows that are not blank, the count of the others, and the positions that follow one."""
    blank = grid.filled == 0
    after_blank = set(np.unique(np.cumsum(~blank)[blank]).tolist())
    grid = grid.take(~blank)
    if not grid:
        raise InputError(f"{source}: the file is empty.")
    check_width(int(grid.filled.max()), source)
    return grid, int(blank.sum()), after_blank


def lines_at(grid: Grid, positions: set[int]) -> set[int]:
    return set(grid.lines[sorted(positions - {len(grid)})].tolist())


def find_head(source: str, grid: Grid, after_blank: set[int], given: Header | None) -> TableHead:
    sample = _sample(grid)
    top = _header_position(sample, after_blank)
    if not given or given.is_in(sample[top]):
        rows = header_rows(grid, sample, top)
        line, names = int(grid.lines[rows.start]), stacked_names(grid, rows)
        return TableHead(rows.start, line, names, given=False, rows=len(rows))
    top = next((i for i in range(top) if not _is_caption(sample[i], sample[top])), top)
    names = given.over(sample[top:], f"{source}, line {grid.lines[top]}")
    return TableHead(top, int(grid.lines[top]), names, given=True, rows=0)


def further_headers(grid: Grid, head: TableHead) -> int:
    below = range(head.top + head.rows, len(grid))[:2]
    return 0 if head.given else further_rows(head.cells, list(map(grid.row, below)))


def check_header(
    source: str, grid: Grid, head: TableHead, first: int, later: Container[int]
) -> None:
    """Refuse a header that is data. The rows begin at `first`, and those `later` are headers."""
    below = [row for i, row in enumerate(_sample(grid)[first:]) if i not in later]
    check_names(head.cells, below, f"{source}, line {head.line}")


def are_headings(body: Grid, head: TableHead) -> Array:
    """Which rows are one cell that is merged across the table, as above each group of rows."""
    headings = np.zeros(len(body), bool)
    for row in np.flatnonzero(body.filled == 1) if body.spans else ():
        spans = body.spans.get(int(body.lines[row]), [])
        headings[row] = any(end - start >= _filled(head.cells) > 1 for start, end in spans)
    return headings


def data_rows(
    source: str,
    body: Grid,
    head: TableHead,
    later: dict[int, list[Cell]],
    headings: Array,
    order: list[Cell] | None = None,
) -> Grid:
    """Each with a cell for each name, and without the `later` headers and the `headings`.

    The first rows are in the `order` of these names, if not in that of the head.
    """
    _check_widths(source, head, body)
    body = body.spread([place for place, name in enumerate(head.cells) if name is not None])
    body = in_header_order(body, head.cells, {0: order} | later if order else later)
    return body.take(~np.isin(np.arange(len(body)), list(later)) & ~headings)


def _without_side_notes(body: Grid, head: TableHead) -> tuple[Grid, int]:
    """And how many cells those fill: in few rows, under no name, and past an empty column."""
    edge = extent(head.cells)
    while edge < len(head.cells) and (body.filled_from(edge) > body.filled_from(edge + 1)).any():
        edge += 1
    beside = body.filled_from(edge)
    if not 0 < 2 * np.count_nonzero(beside) < len(body):
        return body, 0
    narrow = replace(body, widths=np.minimum(body.widths, edge))
    return narrow.take(body.filled > beside), int(beside.sum())


def named_columns(source: str, head: TableHead, body: Grid) -> dict[int, str]:
    """The name of each column that has one, or has cells, by position."""
    columns = {
        i: f"column {i + 1}" if name is None else tidy_header(str(name))
        for i, name in enumerate(numbered_forms(head.cells))
        if name is not None or (body.filled_from(i) > body.filled_from(i + 1)).any()
    }
    check_distinct(list(columns.values()), f"{source}, line {head.line}")
    return columns


def _sample(grid: Grid) -> list[list[Cell]]:
    return list(map(grid.row, range(min(len(grid), sample_size(int(grid.widths.max()))))))


def sample_size(width: int) -> int:
    """How many rows are looked at to tell the layout: 200, or fewer of a very wide table."""
    return min(max(500_000 // max(width, 1), 10), 200)


def _check_widths(source: str, head: TableHead, body: Grid) -> None:
    header = head.cells
    origin = HEADER_KEY if head.given else f"the header on line {head.line}"
    wrong = (body.widths < extent(header)) | (body.filled_from(len(header)) > 0)
    if wrong.any():
        cells = body.row(row := int(wrong.argmax()))
        raise InputError(
            f"{source}, line {body.lines[row]}: {len(cells)} cells, beginning with "
            f"{quoted(cells[0] or '')}, but {origin} has "
            f"{len(header)}. Give each row a cell for each column, and put quotes around "
            "cells that hold the separator."
        )


def _filled(cells: list[Cell]) -> int:
    return len(cells) - cells.count(None)


def _is_caption(cells: list[Cell], row: list[Cell]) -> bool:
    """Above a `row` of a file that has no header, where a row with gaps is still a row."""
    lone = _filled(cells) == 1 and cells[0] is not None and not is_number(cells[0])
    return len(cells) < extent(row) or lone or str(cells[0]).startswith("#")


def _header_position(rows: list[list[Cell]], after_blank: set[int]) -> int:
    """The first row that is neither a title nor a note on the export."""
    width = median_high(map(_filled, rows[len(rows) // 2 :]))
    if len(rows[-1]) > 1 and any(_filled(cells) > 1 for cells in rows[:3]):
        width = max(width, 2)  # several columns, though most cells are empty
    for position in range(len(rows) - 1):
        if not _is_title(rows, position, width, after_blank):
            return position
    return len(rows) - 1 if width > 1 else 0


def _is_title(rows: list[list[Cell]], position: int, width: int, after_blank: set[int]) -> bool:
    """`width` is the number of cells that a row usually fills."""
    cells = rows[position]
    filled = _filled(cells)
    if cells[0] is None and extent(cells) == _filled(rows[position + 1]) == 2:
        return False  # pandas leaves its index column unnamed
    if filled < width and (filled == 1 or str(cells[0]).startswith("# ")):
        return True

    # A title with commas in it can be as wide as a header, but a better header follows it.
    later = range(position + 1, len(rows) - 1)
    rival = next((i for i in later if _filled(rows[i]) >= max(width, filled)), None)
    if rival is None or any(map(is_number, rows[rival])) or keys(rows[rival]) == keys(cells):
        return False
    below = rows[rival + 1 :]
    signs = (
        filled < _filled(rows[rival]),
        2 * filled <= width,
        str(cells[0]).endswith(":"),
        rival in after_blank and rival + 1 not in after_blank,
        2 * sum(any(map(is_number, row)) for row in below) > len(below),
    )
    return sum(signs) >= 2


def end_of_rows(grid: Grid, first: int, header: list[Cell], after_blank: set[int]) -> int:
    """Where the closing notes begin: text that is set apart, or that says that it is a note."""
    end, width = len(grid), _filled(header)
    if width == 1:
        return end
    for position in range(len(grid) - 1, first, -1):
        row = grid.row(position)
        cells, leads = [cell for cell in row if cell is not None], row[0] is not None
        captioned = len(cells) <= 2 and _CAPTION.fullmatch(str(cells[0]))
        if not captioned and (len(cells) > 1 or is_number(cells[0])):
            break
        apart = position in after_blank
        if (
            captioned
            or (leads and (apart or is_number(grid.row(position - 1)[0])))
            or (width > 2 and (apart or _NOTE.match(str(cells[0]))))
        ):
            end = position
    return end


def begins_with_units(table: Table) -> bool:
    """True if the first row holds words, and no number, above the columns of numbers."""
    if len(table) < 3 or any(map(is_number, table.take(slice(1)).rows[0])):
        return False
    first, *below = table.take(slice(sample_size(len(table.columns)))).rows
    kinds = [
        {isinstance(c, str) for c in cells if c is not None} for cells in zip(*below, strict=True)
    ]
    units = [cell for cell, kind in zip(first, kinds, strict=True) if cell and kind == {False}]
    if not units:
        return not _filled(first)  # dashes, for no unit
    bracketed = all(re.fullmatch(r"\[.*\]|\(.*\)", str(unit)) for unit in units)
    if bracketed or len(units) == _filled(first):
        return True
    raise InputError(
        f"{table.source}, line {table.lines[0]}: {quoted(units[0])} stands above a column of "
        "numbers. Correct it, or keep a single header row."
    )
