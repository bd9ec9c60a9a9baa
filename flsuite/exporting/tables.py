"""From a table's cells to its features, as the encoder and `filled` make them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise, zip_longest

import numpy as np

from flclassificationdata.features.columns import FLOAT32_MAX
from flclassificationdata.rows import Array, Arrays
from flsuite.exporting.columns import InputColumn
from flsuite.exporting.graph import Value, side_by_side

_DIGITS = 7  # that a float32 nearly always keeps


def features_of(cells: Value, columns: Sequence[InputColumn], model: Arrays) -> Value:
    """(rows, width) float32. A gap that the model cannot fill stays NaN."""
    values, count = _without_gap_ranges(_converted(cells, columns), columns), len(columns)
    recodes = [own.codes.items() if own.column.categories is None else () for own in columns]
    for pairs in zip_longest(*recodes, fillvalue=(np.nan, np.nan)):
        codes, meant = np.transpose(pairs)
        values = values.unless(cells.equals(codes), meant)

    widths = [len(own.column.feature_names) for own in columns]
    spans = list(pairwise([0, *accumulate(widths)]))
    parts, order = _filled(values, columns, model, np.array([start for start, _ in spans])), []
    joined = 2 * count  # each column has a number and a flag in `parts`, needed or not
    for place, (own, width) in enumerate(zip(columns, widths, strict=True)):
        if own.column.categories is None:
            order += [place, count + place][:width]
        elif width:
            parts.append(_flags(values.columns([place]), own, width))
            order += range(joined, joined := joined + width)
    return side_by_side(parts).columns(order)


def _converted(cells: Value, columns: Sequence[InputColumn]) -> Value:
    """A site's unit is converted from the cell as it was written, which is 98.6 and no float32.

    The result could else miss by its last digit, and fall on the other side of a tree's threshold.
    """
    if not any(own.converts for own in columns):
        return cells
    exact = cells.astype(np.float64)
    size = (cells.op("Abs").at_least(1e-12).op("Log") / np.log(10)).op("Floor").astype(np.float64)
    shift = cells.graph.constant(10.0).op("Pow", size * -1 + (_DIGITS - 1))
    rounded = (exact * shift).op("Round") / shift
    written = exact.unless(rounded.astype(np.float32).equals(cells), rounded)
    converted = written * [own.times for own in columns] + [own.plus for own in columns]
    return converted.astype(np.float32)


def _without_gap_ranges(values: Value, columns: Sequence[InputColumn]) -> Value:
    for ranges in zip_longest(*(own.gap_ranges for own in columns), fillvalue=[np.nan, np.nan]):
        low, high = np.clip(ranges, -FLOAT32_MAX, FLOAT32_MAX).T
        values = values.unless((values >= low) & (values <= high), np.nan)
    return values


def _filled(
    values: Value, columns: Sequence[InputColumn], model: Arrays, starts: Array
) -> list[Value]:
    """The numbers and the flags of their gaps. `starts` has each column's first feature."""
    gaps = values.is_nan()
    values = values.unless(gaps, np.array([own.column.fill for own in columns], float))
    if "fill" in model:
        is_zero = values.equals(0) & [own.column.marks_gaps for own in columns]
        gaps = gaps | (is_zero & np.isin(starts, model.get("blank", ())))
        values = values.unless(is_zero & gaps, model["fill"].take(starts, mode="clip"))
    return [values, gaps.astype(np.float32)]


def _flags(cell: Value, own: InputColumn, width: int) -> Value:
    """(rows, width), from the (rows, 1) cells of a column of categories."""
    meant = np.array([*own.codes.values(), np.nan])  # the last keeps it from being empty
    matches = cell.equals([*own.codes, np.nan]).astype(np.float32)
    flags: Value = matches @ (meant[:, None] == np.arange(width))
    if not own.column.has_other:
        return flags
    is_other = matches.sum().equals(0) & ~cell.is_nan()
    last: Array = np.arange(width) == width - 1
    return flags + is_other.astype(np.float32) * last
