"""Headers of several rows, in which one name stands above a group of columns."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from flclassificationdata.readers.tables.grid import Grid, Span
from flclassificationdata.readers.tables.headers import keys, name_above_numbers
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.table import Cell

MOST_ROWS = 3


def header_rows(grid: Grid, sample: list[list[Cell]], top: int) -> range:
    """The header's rows among the grid's first, the `sample`. The one at `top` is among them."""
    for last in reversed(range(top, min(top + MOST_ROWS, len(sample) - 1))):
        first = last
        while first > max(last + 1 - MOST_ROWS, 0) and _joins(grid, first - 1, last, top):
            first -= 1
        if first == last or first > top:
            continue
        names = keys(stacked_names(grid, range(first, last + 1)))
        if len(set(names)) == len(names) and _is_no_row(grid, sample, first, last):
            return range(first, last + 1)
    return range(top, top + 1)


def stacked_names(grid: Grid, rows: range) -> list[Cell]:
    """Each column's names from top to bottom, as one: "blood pressure systolic"."""
    names = grid.row(rows[-1])
    for position in reversed(rows[:-1]):
        above = _widened(grid, position)
        names = [
            _joined(upper, lower, name)
            for upper, lower, name in zip_longest(above, grid.row(position + 1), names)
        ]
    return names


def _joined(upper: Cell, lower: Cell, name: Cell) -> Cell:
    """`name` is what the rows below `upper` make, of which `lower` is the first."""
    if upper is None or name is None:
        return name if upper is None else upper
    return name if upper == lower else f"{upper} {name}"


def _widened(grid: Grid, position: int) -> list[Cell]:
    """The row, with each group's name above all of its columns."""
    row = grid.row(position)
    for start, end in _groups(grid, position):
        row[start:end] = [row[start]] * (end - start)
    return row


def _groups(grid: Grid, position: int) -> list[Span]:
    """Where a name stands above several names. Merged cells say so, and else the gaps beside it."""
    upper, lower = grid.row(position), grid.row(position + 1)
    if not (spans := grid.spans.get(int(grid.lines[position]))):
        named = [(place, cell) for place, cell in enumerate(upper) if cell is not None]
        starts = [place for (_, left), (place, own) in pairwise([(0, None), *named]) if own != left]
        below = grid.row(position + 2) if position + 2 < len(grid) else []
        spans = [
            Span(start, start + _run(lower[start:after], below[start:after]))
            for start, after in pairwise([*starts, len(upper)])
        ]
    return [span for span in spans if len(keys(lower[span.start : span.end])) > 1]


def _run(row: list[Cell], below: list[Cell]) -> int:
    """For how many of its first columns the row has names, or leaves them to the one `below`."""
    length = 0
    for own, lower in zip_longest(row, below):
        if own is None and (not length or lower is None or is_number(lower)):
            break
        length += 1
    return length


def _joins(grid: Grid, position: int, last: int, top: int) -> bool:
    """Whether this row may belong to the header whose other rows reach down to `last`."""
    upper, lower = grid.row(position), grid.row(position + 1)
    is_caption = any(str(cell).endswith(":") for cell in upper)
    if is_caption or grid.lines[position] + 1 != grid.lines[position + 1]:
        return False
    if position < top:  # above names that are enough by themselves, it is only a title
        names = stacked_names(grid, range(position + 1, last + 1))
        if len(set(keys(names))) == len(keys(names)) and not any(_lone(upper, lower, names)):
            return False
    return bool(_groups(grid, position))


def _lone(upper: Sequence[Cell], lower: Sequence[Cell], names: Sequence[Cell]) -> list[bool]:
    """For each column, whether only the upper row names it."""
    return [
        own is not None and (name is None or own == below)
        for own, below, name in zip_longest(upper, lower, names)
    ]


def _is_no_row(grid: Grid, sample: list[list[Cell]], first: int, last: int) -> bool:
    """Whether the header's last row cannot be the table's first, under a header with gaps."""
    upper, lower, below = sample[first], sample[last], sample[last + 1 :]
    grouped = {place for start, end in _groups(grid, first) for place in range(start, end)}
    rest = [
        (own, under, cell)
        for place, (own, under, cell) in enumerate(zip_longest(upper, lower, below[0]))
        if own is not None and place not in grouped
    ]
    if rest and all(own == under != cell for own, under, cell in rest):
        return True  # they are merged
    if any(is_number(cell) for row in sample[first + 1 : last + 1] for cell in row):
        return False
    if name_above_numbers(lower, below):
        return True
    recurs = any(a == b is not None for row in below for a, b in zip(lower, row, strict=False))
    gaps = [under is None and cell is not None for _, under, cell in rest]
    return len(gaps) > 1 and all(gaps) and not recurs
