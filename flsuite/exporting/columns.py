"""What the numbers in each column of an exported model's input stand for.

A file can write a gap or a category as a code in many ways. So each number that may be one is put
through the reader of `predict`, and the export keeps what comes out.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import FLOAT32_MAX, OTHER, Column
from flclassificationdata.features.trained import GAP_CODES, NewRows
from flclassificationdata.names import listed
from flclassificationdata.own.mends import Mend
from flclassificationdata.own.site.mending import mended
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import number
from flsuite.prediction.batches import Horizontal

_SPARE_CODES = 1_000_000  # for words among numbers, such as V55 beside 250.83


@dataclass(frozen=True)
class InputColumn:
    column: Column
    name: str  # in a site's copy of a model, what that site calls it
    # Numbers that stand for another, for a category by its position, or as NaN for a gap.
    codes: dict[float, float]
    gap_ranges: list[list[float]] = field(default_factory=list)  # from a low to a high end
    times: float = 1.0  # these two convert a site's unit
    plus: float = 0.0
    unit: str = ""

    @property
    def levels(self) -> dict[str, list[float]]:
        """The numbers that stand for each category."""
        return {
            level: [code for code, meant in self.codes.items() if meant == place]
            for place, level in enumerate(self.column.categories or ())
        }

    def facts(self) -> dict[str, Any]:
        is_number = self.column.categories is None
        recoded = [pair for pair in self.codes.items() if is_number and not math.isnan(pair[1])]
        found = {
            "name": self.name,
            "levels": self.levels,
            "other_levels": OTHER if self.column.has_other else None,
            "unit": self.unit,
            "gap_codes": [code for code, meant in self.codes.items() if math.isnan(meant)],
            "gap_ranges": np.clip(self.gap_ranges, -FLOAT32_MAX, FLOAT32_MAX).tolist(),
            "recoded": recoded,
            "converted": self.converts and {"times": self.times, "plus": self.plus},
        }
        return {key: fact for key, fact in found.items() if fact}

    @property
    def converts(self) -> bool:
        return (self.times, self.plus) != (1, 0)

    def described(self) -> str:
        if self.column.categories is None:
            unit = ", with 0.65 for 65%" if self.unit == "%" else self.unit and f" in {self.unit}"
            return f"a number{unit}{', never empty' * (self.column.fill is None)}"
        levels = []
        for level, codes in sorted(self.levels.items(), key=lambda item: item[1]):
            numbers = " or ".join(map(str, codes))
            levels.append(level if numbers == level else f"{numbers} = {level}")
        other = OTHER if self.column.has_other else "empty"
        return f"{listed(levels, 12)}; any other number counts as {other}".removeprefix("; ")


def input_columns(saved: Horizontal) -> list[InputColumn]:
    return [
        (_of_numbers if column.categories is None else _of_categories)(saved, column, name)
        for column, name in zip(saved.columns, saved.own_names, strict=True)
    ]


def _of_numbers(saved: Horizontal, column: Column, name: str) -> InputColumn:
    mend, written = saved.mends.get(column.name, Mend()), saved.trained.written
    codes = {
        code: meant
        for code, meant in _as_read(saved, column, GAP_CODES).items()
        if not math.isclose(meant, code * mend.times + mend.plus, rel_tol=1e-12, abs_tol=1e-12)
    }
    unit = written.units.get(column.name, "")
    return InputColumn(column, name, codes, _gap_ranges(saved, column), mend.times, mend.plus, unit)


def _of_categories(saved: Horizontal, column: Column, name: str) -> InputColumn:
    """A category keeps the numbers that the files have for it. The others get spare ones."""
    places, codes = range(len(column.categories or [])), _codes_in_files(saved, column)
    spare = (code for code in count(_SPARE_CODES if codes else 0) if code not in codes)
    given = {next(spare): place for place in places if place not in codes.values()}
    return InputColumn(column, name, codes | given, _gap_ranges(saved, column) if codes else [])


def _codes_in_files(saved: Horizontal, column: Column) -> dict[float, float]:
    levels = column.categories or []
    book = saved.trained.written.codebooks.get(column.name)
    try:
        read = _as_read(saved, column, book["labels"] if book and book["named"] else levels)
    except InputError:  # the reader cannot tell what a number would mean here
        return {}
    codes = {code: meant for code, meant in read.items() if meant < len(levels)}
    if not codes or any(float(str(np.float32(code))) != code for code in codes):
        return {}
    if column.has_other:  # or all that is no category counts as a gap anyway
        codes |= {code: meant for code, meant in read.items() if math.isnan(meant)}
    return codes


def _gap_ranges(saved: Horizontal, column: Column) -> list[list[float]]:
    book = saved.trained.written.codebooks.get(column.name)
    return book["ranges"] if book else []


def _as_read(saved: Horizontal, column: Column, cells: Iterable[object]) -> dict[float, float]:
    """The column's values for the numbers among these cells, and among its own codes."""
    mend, written = saved.mends.get(column.name, Mend()), saved.trained.written
    book = written.codebooks.get(column.name)
    # A site's mends come before these are looked for.
    later = _numbers([*cells, *(book["gaps"] if book else ())])
    before = [f"{(code - mend.plus) / mend.times:.14g}" for code in later]
    codes = _numbers([*before, *column.missing, *mend.recode])
    if not codes:
        return {}
    lines = list(range(1, len(codes) + 1))
    table = Table(
        "the model's own codes", [mend.name or column.name], [np.array(codes, float)], lines
    )
    if column.name in saved.mends:
        table = mended(table, {column.name: mend}, {column.name: column.missing})
    # A percent sign is put back by the looks of a whole column, which these cells are not.
    trained = replace(saved.trained, columns=[column], written=replace(written, units={}))
    values = column.values(NewRows(trained).read(table), kind=np.float64)
    return dict(zip(codes, values.tolist(), strict=True))


def _numbers(cells: Iterable[object]) -> list[float]:
    found = set()
    for cell in cells:
        with suppress(ValueError):
            found.add(float(str(cell)))
    return [number(own) for own in sorted(own for own in found if abs(own) <= FLOAT32_MAX)]
