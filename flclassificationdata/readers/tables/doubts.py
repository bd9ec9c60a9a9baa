"""Numbers such as 1.250, which may be about one or about a thousand."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables.table import Table, quoted, to_cells
from flclassificationdata.rows import Array, Range


def settled(
    table: Table, mark: str | None = None, ranges: Mapping[str, Range] | None = None
) -> Table:
    """With each doubt decided, or else refused.

    Files that this one goes with may give a decimal `mark`, and `ranges` by column.
    """
    arrays, notes = list(table.arrays), list(table.notes)
    for position, name in enumerate(table.columns):
        if (doubt := table.doubts.get(name)) is None:
            continue
        _, rows, kept = np.intersect1d(table.lines, doubt.lines, return_indices=True)
        if not len(rows):
            continue
        readings = {".": arrays[position][rows], ",": doubt.comma[kept]}
        chosen = mark or doubt.usual
        if not mark or mark != doubt.usual:
            chosen = only_fitting(readings, (ranges or {}).get(name)) or chosen
        first = {own: to_cells(values[:1])[0] or 0 for own, values in readings.items()}
        low, high = sorted(first.values())
        text = quoted(f"{low:.3f}".replace(".", "." if first["."] == low else ","))
        where = f"line {table.lines[rows[0]]}, column {quoted(name)}"
        if chosen is None:
            raise InputError(
                f"{table.source}, {where}: {text} may be {low} or {high}. Save the file without "
                "thousands separators, or with another number of decimals."
            )
        if chosen != doubt.usual:
            notes.append(f"{where}: {text} is read as {first[chosen]}, to match the other data")
        arrays[position] = arrays[position].copy()
        arrays[position][rows] = readings[chosen]
    return replace(table, arrays=arrays, notes=notes, doubts={})


def only_fitting(readings: Mapping[str, Array], span: Range | None) -> str | None:
    """The one reading whose typical number, other than 0, lies in the span or else near it."""
    numbers = np.array(list(readings.values()), np.float64)
    if span is None or not (filled := np.abs(numbers[0]) > 0).any():
        return None
    typical = np.median(numbers[:, filled], axis=1)
    inside = (span[0] <= typical) & (typical <= span[1])
    fitting = inside if inside.any() else ~far_outside(typical, span)
    return list(readings)[fitting.argmax()] if fitting.sum() == 1 else None


def far_outside(values: Array, span: Range) -> Array:
    """Beyond the range by more than its width, or under a tenth of a low end above 0."""
    low, high = span
    far: Array = (values < low - (high - low)) | (values > high + (high - low))
    return far | ((values > 0) & (values < low / 10))
