"""From a sheet's filled cells to a grid: with merged ranges filled, and without stray cells."""

from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.limits import check_cells
from flclassificationdata.readers.tables.excel import Merged, SheetContent
from flclassificationdata.readers.tables.grid import FAR, Grid, Span
from flclassificationdata.rows import Array


def sheet_grid(content: SheetContent, packed: int, source: str) -> tuple[Grid, int]:
    """The grid, and how many stray cells it lacks. The file has `packed` bytes."""
    lines, columns = np.array(content.lines, np.int64), np.array(content.columns, np.int64)
    width = _width(columns, len(np.unique(lines)))
    kept = columns < width
    lines, rows = np.unique(lines[kept], return_inverse=True)
    text = sum(len(value) for value in content.values if isinstance(value, str))
    check_cells(len(lines), width, packed, source, text)

    cells = np.full(len(lines) * width + 1, None)  # as `Grid.cells`
    block = cells[:-1].reshape(len(lines), width)
    block[rows, columns[kept]] = np.array(content.values, object)[kept]
    spans = _fill_down(block, lines, content.merged, source)
    return replace(Grid.of_cells(cells, width, lines), spans=spans), int(np.sum(~kept))


def _width(columns: Array, rows: int) -> int:
    """Up to the first wide gap past the columns that most rows fill. `columns` has each cell's."""
    counts = np.bincount(columns)
    used, full = np.flatnonzero(counts), np.flatnonzero(2 * counts > rows)
    edges = used[:-1][np.diff(used) > FAR]
    last = full[-1] if len(full) else len(counts)
    return next((int(edge) + 1 for edge in edges if edge >= last), len(counts))


def _fill_down(
    block: Array, lines: Array, merged: list[Merged], source: str
) -> dict[int, list[Span]]:
    """Gives each range's value to its first cell in every row, and by line the wider ranges.

    A row with no cell of its own is not in the `block`: it only makes the row above it taller.
    """
    spans: dict[int, list[Span]] = {}
    room = block.size
    for line, end_line, left, end_column in merged:
        top, end = lines.searchsorted((line, end_line))
        right = min(end_column, block.shape[1])
        if top >= end or lines[top] != line or not 0 <= left < right:
            continue
        if (value := block[top, left]) is None:
            continue
        if (room := room - (end - top) * (right - left)) < 0:
            raise InputError(f"{source}: its merged cells overlap. Save it again as xlsx or CSV.")
        block[top:end, left:right] = None  # what a range covers, nobody sees
        block[top:end, left] = value
        for own in lines[top:end].tolist() if right - left > 1 else ():
            spans.setdefault(own, []).append(Span(left, right))
    return spans
