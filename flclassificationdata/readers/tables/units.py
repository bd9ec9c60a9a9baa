"""Percent signs, currencies and other units, in a file that goes with others."""

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables.doubts import only_fitting
from flclassificationdata.readers.tables.numbers import read_measure
from flclassificationdata.readers.tables.table import Table
from flclassificationdata.rows import Array, Range

_SAMPLE = 100  # first cells


def sign_of(table: Table, name: str) -> str:
    """The unit sign on a column's numbers, even where a code among them has kept them text."""
    if (cells := table.array(name)).dtype != object:
        return table.units.get(table.spelling(name) or "", "")
    words = (cell for cell in pd.unique(cells[:_SAMPLE]) if isinstance(cell, str))
    signs = {reading.unit for reading in map(read_measure, words) if reading} - {""}
    return signs.pop() if len(signs) == 1 else table.units.get(table.spelling(name) or "", "")


def on_scale(
    numbers: Array,
    sign: str,
    usual: str,
    span: Range | None,
    *,
    name: str,
    others: str,
    remedy: str,
) -> tuple[Array, str | None]:
    """A column's numbers on the scale that `others` have, and a note if that changes them.

    Those have the `usual` sign, if any is known, and lie in `span`. 65% has been read as 0.65.
    """
    said = f"the column '{name}'"
    if sign and usual and sign != usual:
        raise InputError(f"{said} is in {sign}, and {others} in {usual}. Convert it. {remedy}")
    if not len(filled := numbers[np.abs(numbers) > 0]) or sign == usual == "%":
        return numbers, None
    first = filled[np.abs(filled).argmax()]
    there = f"{others} it runs from about {span[0]:.3g} to {span[1]:.3g}" if span else ""
    if sign == "%":
        shown = f"{first * 100:g}"
        note = f"{said} has percent signs: {shown}% is read as {shown}, as {there}"
        if found := _as_fits(numbers, 2, span, note):
            return found
        raise InputError(
            f"{said} has percent signs, so {first * 100:g}% may mean {first * 100:g} or {first:g}"
            f"{there and f', and {there}'}. Write the one that is meant, without the sign. {remedy}"
        )
    if usual == "%" and abs(first) > 1:
        note = f"{said} lacks the percent signs that it has {others}: {first:g} is read as"
        if found := _as_fits(numbers, -2, span, f"{note} {first:g}%"):
            return found
        raise InputError(
            f"{said} holds {first:g}, and {others} it has percent signs. Write {first:g}% or "
            f"{first * 100:g}%, whichever is meant. {remedy}"
        )
    return numbers, None


def _as_fits(
    numbers: Array, places: int, span: Range | None, note: str
) -> tuple[Array, str | None] | None:
    """The numbers as they are, or shifted and with the note, if only one of those fits the span."""
    readings = {"read": numbers, "shifted": _shifted(numbers, places)}
    if (fitting := only_fitting(readings, span)) is None:
        return None
    return readings[fitting], note if fitting == "shifted" else None


def _shifted(numbers: Array, places: int) -> Array:
    """By the decimal point, since 0.55 times 100 is not 55."""
    distinct, positions = np.unique(numbers, return_inverse=True)
    shifted: Array = np.array([float(f"{n * 10.0**places:.14g}") for n in distinct])[positions]
    return shifted
