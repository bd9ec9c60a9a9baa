"""A file's cells before the table among them is found: rows of any length, blank ones too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flclassificationdata.readers.tables.table import Cell, tidy_text
from flclassificationdata.rows import Array

CELL_END = "\0"  # which the text of no cell holds
FAR = 200  # past so many empty columns, a few cells are no part of the table
STRAY = "stray cell far from the table"


class Span(NamedTuple):
    """The columns from `start` up to `end`."""

    start: int
    end: int


@dataclass(frozen=True)
class Grid:
    """All rows' cells lie end to end, followed by an empty one that pads short rows."""

    cells: Any  # Arrow strings, where "" is empty; or a workbook's typed cells, as NumPy objects
    running: Array  # (cells + 1,): how many of the cells before each are filled
    starts: Array  # these three are (rows,) int64
    widths: Array
    lines: Array  # where each row begins in the file, from 1
    # By line, the cells that are merged across columns. Only the first of each holds the value.
    spans: dict[int, list[Span]] = field(default_factory=dict)

    @classmethod
    def of_text(cls, rows: list[str], lines: Array) -> Self:
        """From rows whose cells are joined by `CELL_END`."""
        texts = pa.array([*rows, ""], pa.large_string())
        data = text_bytes(texts)
        if data.max(initial=0) > 127:
            texts = pa.array([*map(tidy_text, rows), ""], pa.large_string())
        split = pc.split_pattern(texts, CELL_END)
        cells = split.values
        # As signed bytes, only `CELL_END`, spaces and what is not ASCII are so low.
        if np.count_nonzero(data.view(np.int8) <= ord(" ")) > len(cells) - len(texts):
            cells = pc.utf8_trim_whitespace(cells)
        ends = text_offsets(cells)
        return cls._of(cells, ends[1:] > ends[:-1], np.diff(split.offsets)[:-1], lines)

    @classmethod
    def joined(cls, grids: Iterable[Self]) -> Self:
        """Grids of text, one below the other. Arrow's own joining would hold all cells twice."""
        data, offsets, rows = bytearray(), bytearray(8), []
        for grid in grids:
            rows.append([grid.starts + len(offsets) // 8 - 1, grid.widths, grid.lines])
            offsets += (text_offsets(grid.cells)[1:] + len(data)).data
            data += text_bytes(grid.cells).data
        count, buffers = len(offsets) // 8 - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        cells = pa.Array.from_buffers(pa.large_string(), count, buffers)
        (starts, widths, lines), ends = np.concatenate(rows, axis=1), text_offsets(cells)
        return replace(cls._of(cells, ends[1:] > ends[:-1], widths, lines), starts=starts)

    @classmethod
    def of_cells(cls, cells: Array, width: int, lines: Array) -> Self:
        """The rows on these `lines` have `width` cells each, and all others are blank."""
        widths = np.zeros(lines.max(initial=0), np.int64)
        widths[lines - 1] = width
        return cls._of(
            cells, np.not_equal(cells, np.array(None)), widths, np.arange(len(widths)) + 1
        )

    @classmethod
    def _of(cls, cells: Any, filled: Array, counts: list[int] | Array, lines: Array) -> Self:
        running = np.concatenate([[False], filled], dtype=np.min_scalar_type(len(filled)))
        np.cumsum(running, out=running)
        widths = np.array(counts, np.int64)
        return cls(cells, running, np.cumsum(widths) - widths, widths, lines)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array | slice) -> Self:
        return replace(
            self, starts=self.starts[rows], widths=self.widths[rows], lines=self.lines[rows]
        )

    def row(self, position: int) -> list[Cell]:
        start = self.starts[position]
        return as_cells(self.cells[start : start + self.widths[position]])

    def columns(self, positions: Sequence[int]) -> Any:
        """One column after the other, (columns * rows,), of the same type as `cells`."""
        places, padding = np.array(positions)[:, None], len(self.cells) - 1
        cells = self.starts + places
        cells[places >= self.widths] = padding
        return self.cells.take(cells.ravel())

    @cached_property
    def filled(self) -> Array:
        """How many cells of each row are not empty."""
        return self.filled_from(0)

    def filled_from(self, position: int) -> Array:
        """As `filled`, from this column on."""
        firsts = self.starts + np.minimum(position, self.widths)
        counts: Array = self.running[self.starts + self.widths] - self.running[firsts]
        return counts

    def first_words(self, unless: str) -> Iterator[tuple[int, str]]:
        """Each row's position and first filled cell, `unless` that begins with one of these."""
        places = np.searchsorted(self.running, self.running[self.starts], side="right") - 1
        firsts = self.cells.take(places)
        if not isinstance(firsts, pa.Array):
            firsts = pa.array(list(map(str, firsts)), pa.large_string())
        initials = pc.utf8_slice_codeunits(firsts, 0, 1)
        excluded = pc.is_in(initials, pa.array(list(unless), pa.large_string()))
        rows = np.flatnonzero(~excluded.to_numpy(zero_copy_only=False))
        return zip(rows.tolist(), firsts.take(rows).to_pylist(), strict=True)

    def rearranged(self, places: Array) -> Self:
        """Each row with its cells from these of its own places, (rows, columns)."""
        padding = len(self.cells) - 1
        cells = np.where(places < self.widths[:, None], self.starts[:, None] + places, padding)
        cells = np.append(cells, padding)
        filled = self.running[cells + 1] > self.running[cells]
        return self._of(self.cells.take(cells), filled, [places.shape[1]] * len(self), self.lines)

    def spread(self, named: Sequence[int]) -> Self:
        """With the value of merged cells in each of these columns that they cover."""
        rows = np.flatnonzero(np.isin(self.lines, list(self.spans)))
        if not len(rows):
            return self
        places, wanted = np.tile(np.arange(self.widths.max()), (len(self), 1)), set(named)
        for row in rows:
            for start, end in self.spans[int(self.lines[row])]:
                places[row, [place for place in range(start, end) if place in wanted]] = start
        return self.rearranged(places)


def text_offsets(cells: Any) -> Array:
    """Where each of Arrow's large strings begins in their buffer, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int64, len(cells) + 1, 8 * cells.offset)


def text_bytes(cells: Any) -> Array:
    """That buffer, up to the end of the last string."""
    return np.frombuffer(cells.buffers()[2] or b"", np.uint8, text_offsets(cells)[-1])


def without_strays(rows: list[str], least: int) -> int:
    """Cuts off what lies far to the right of the table, in few rows. Gives the cells removed.

    A spreadsheet saves every row as wide as its last stray cell makes the sheet. The rows keep
    at `least` so many cells.
    """
    gap = CELL_END * (FAR + 1)
    if not all(gap in row for row in rows if row):
        return 0
    width = max([least, *(row.count(CELL_END, 0, row.find(gap)) + 1 for row in rows if row)])
    strays = []
    for row in rows:
        rest = "".join(row.split(CELL_END, width)[width:])
        is_empty = rest.count(CELL_END) == len(rest)
        strays.append(0 if is_empty else sum(map(bool, rest.split(CELL_END))))
        if not rest.startswith(gap[1:-1]) and row:
            return 0
    if 2 * np.count_nonzero(strays) >= len(rows):
        return 0
    rows[:] = [CELL_END.join(row.split(CELL_END, width)[:width]) for row in rows]
    return sum(strays)


def as_cells(cells: Any) -> list[Cell]:
    """A row or column of a grid as Python's values."""
    return [None if cell == "" else cell for cell in np.asarray(cells).tolist()]
