"""From a sheet's filled cells to a grid: with merged ranges filled, and without stray cells."""

from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.limits import check_cells
from flclassificationdata.readers.tables.excel import Content, Merged
from flclassificationdata.readers.tables.grid import FAR, Grid, Span
from flclassificationdata.rows import Array


def sheet_grid(content: Content, packed: int, source: str) -> tuple[Grid, int]:
    """The grid, and how many stray cells it lacks. The file has `packed` bytes."""
    lines, columns = np.array(content.lines, np.int64), np.array(content.columns, np.int64)
    places = _places(columns, len(np.unique(lines)))
    kept = places[columns] >= 0
    lines, rows = np.unique(lines[kept], return_inverse=True)
    text = sum(len(value) for value in content.values if isinstance(value, str))
    width = int(places.max(initial=-1)) + 1
    check_cells(len(lines), width, packed, source, text)

    cells = np.full(len(lines) * width + 1, None)  # as `Grid.cells`
    block = cells[:-1].reshape(len(lines), width)
    block[rows, places[columns[kept]]] = np.array(content.values, object)[kept]
    spans = _fill_down(block, lines, places, content.merged, source)
    return replace(Grid.of_cells(cells, width, lines), spans=spans), int(np.sum(~kept))


def _places(columns: Array, rows: int) -> Array:
    """Each column's place in the grid, or -1. `columns` are those of all filled cells.

    Far to the right of the table, a column that is filled in most rows moves up to it, and any
    other holds only stray cells.
    """
    counts = np.bincount(columns)
    used = np.flatnonzero(counts)
    edges = used[:-1][np.diff(used) > FAR]
    edge = next((e for e in edges if 2 * counts[: e + 1].max() > rows), len(counts) - 1)
    kept = (np.arange(len(counts)) <= edge) | (2 * counts > rows)
    return np.where(kept, np.cumsum(kept) - 1, -1)


def _fill_down(
    block: Array, lines: Array, places: Array, merged: list[Merged], source: str
) -> dict[int, list[Span]]:
    """Gives each range's value to its first cell in every row, and by line the wider ranges.

    A row with no cell of its own is not in the `block`: it only makes the row above it taller.
    """
    spans: dict[int, list[Span]] = {}
    room = block.size
    for line, end_line, column, end_column in merged:
        top, end = lines.searchsorted((line, end_line))
        if top >= end or lines[top] != line or not 0 <= column < len(places):
            continue
        if (left := int(places[column])) < 0 or (value := block[top, left]) is None:
            continue
        right = int(places[column:end_column].max(initial=left)) + 1
        if (room := room - (end - top) * (right - left)) < 0:
            raise InputError(f"{source}: its merged cells overlap. Save it again as xlsx or CSV.")
        block[top:end, left:right] = None  # what a range covers, nobody sees
        block[top:end, left] = value
        for own in lines[top:end].tolist() if right - left > 1 else ():
            spans.setdefault(own, []).append(Span(left, right))
    return spans
