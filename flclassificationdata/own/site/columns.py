"""The columns that a study asks of a site's tables, with all that does not fit in each."""

from collections import Counter
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flclassificationdata.features.columns import Column, missing_codes
from flclassificationdata.names import counted, header_key, listed
from flclassificationdata.own.checks.persons import repeating_id
from flclassificationdata.own.identifiers import is_named_as_person
from flclassificationdata.own.mends import Mend, Reading
from flclassificationdata.own.site import guesses
from flclassificationdata.own.site.cells import CellReader, Levels, Unfit, label_levels
from flclassificationdata.own.site.files import Cells, Files
from flclassificationdata.own.site.misfits import (
    DATE,
    MOST_RECODED,
    NAME,
    NUMBER,
    Misfits,
    commonest,
    examples,
    filled,
)
from flclassificationdata.readers.tables import Cell
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.readers.tables.table import number
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

_NOT_NUMBERS = {
    Unfit.WORD: "that cannot be read as a finite number",
    Unfit.MARK: "with another decimal mark than the column has",
    Unfit.UNIT: "with another sign of a unit than the column has",
}
_AS_IS = "If they are true as they stand, write as-is = true instead."


class Columns:
    """Each method gives a value for every row. Only the rows still `kept` can be misfits."""

    def __init__(
        self, files: Files, reading: Reading, wanted: Sequence[str], misfits: Misfits
    ) -> None:
        self.files, self.reading, self.misfits = files, reading, misfits
        self.taken = {header_key(self.own_name(name)) for name in wanted}
        self.kept = np.ones(len(files.rows), bool)
        self.dropped = Counter(files.rows.skipped)
        self.notes: list[str] = []

    def own_name(self, name: str) -> str:
        return self.reading.mend(name).name or name

    def leave_out(self, rows: Array, reason: str) -> None:
        self.dropped[reason] += int(np.sum(rows & self.kept))
        self.kept &= ~rows

    def labels(self, name: str, levels: Levels, classes: Sequence[str]) -> Array:
        """Leaves out the rows that have none."""
        if (cells := self._cells(name, levels.reader, classes)) is None:
            return self._empty()
        what = f"The column '{name}' has labels outside the study's classes"
        values, unlisted = self._levels(name, cells, levels, classes, what)
        self.leave_out(np.isnan(values) & ~unlisted, "no label")
        return values

    def categories(self, column: Column) -> Array:
        name, names = column.name, column.categories or []
        reader = CellReader(self.reading.mend(name), column.missing)
        if (cells := self._cells(name, reader, names)) is None:
            return self._empty()
        levels = Levels(reader, {category: place for place, category in enumerate(names)})
        what = f"The column '{name}' has values outside the study's categories"
        return self._levels(name, cells, levels, names, what)[0]

    def numbers(self, column: Column) -> Array:
        reader = CellReader(self.reading.mend(column.name), column.missing)
        if (cells := self._cells(column.name, reader)) is None:
            return self._empty()
        own, unfit = cells.read(reader.number)
        for kind, rows in unfit.items():
            if (rows := rows & self.kept).any():
                self._not_numbers(column.name, kind, cells.among(rows), self.files.first(rows))
        own = np.where(self.kept, own.astype(float), np.nan)
        values = reader.converted(own)
        if not reader.mend.as_is:
            self._check_numbers(column, own, values)
        return values

    def days(self, name: str) -> Array | None:
        """0 for a row with no date. None if the column does not fit."""
        reader = CellReader(self.reading.mend(name))
        if (cells := self._cells(name, reader)) is None:
            return None
        days, unfit = cells.read(reader.day)
        if (rows := unfit.get(Unfit.DATE)) is None:
            return np.array([day or 0 for day in days], np.int64)
        found = cells.among(rows)
        self.misfits.add(
            name,
            f"The column '{name}' has {counted(found.total(), 'cell')} that cannot be read as a "
            f"date: {examples(found, self.files.first(rows))}. Export dates as 2024-03-31 or "
            "31.03.2024, since with slashes the month may be first.",
            **_recoding(found, guesses.date_for, DATE),
        )
        return None

    def persons(self, name: str, codes: Sequence[str]) -> Array:
        reader = CellReader(self.reading.mend(name), codes)
        cells = self._cells(name, reader, ids=True)
        return self._empty() if cells is None else cells.read(reader.person)[0]

    def unique_ids(self, name: str) -> bool:
        """Whether a party has this column, with each id once. Leaves out the rows with none."""
        if not self.has(name):
            return False
        ids = self._ids(self.own_name(name))
        self.leave_out(pd.isna(ids), "no id")
        if repeats := self._repeats(ids):
            self.misfits.add(name, f"Each id must be there once, and in '{name}' {repeats}.")
        return not repeats

    def check_ids(self, label: str) -> None:
        """Without `data.person`, a person's rows would count as those of several."""
        for name in filter(is_named_as_person, self.files.all[0].table.columns):
            names = [name, *(own for own in self.reading.columns if self.own_name(own) == name)]
            is_label = header_key(name) == header_key(self.own_name(label))
            is_settled = any(self.reading.mend(own).as_is for own in names)
            if is_label or is_settled or self.files.lacking(name):
                continue
            ids = self._ids(name)
            if repeating_id({name: ids[self.kept]}, [], np.zeros(self.kept.sum(), np.int64)):
                self.misfits.add(
                    name,
                    f"The column '{name}' looks like an id, and {self._repeats(ids)}. The study "
                    "takes each row for another person. If these are visits of one person, it "
                    "must name the column in data.person. The lines below are only for a column "
                    "that names no person.",
                    as_is=True,
                )

    def _ids(self, column: str) -> Array:
        cells = zip(self.files.as_written([column]).arrays[0], self.kept, strict=True)
        return np.array(
            [str(c) if kept and not is_missing(c) else None for c, kept in cells], object
        )

    def _repeats(self, ids: Array) -> str:
        again = pd.Series(ids).duplicated().to_numpy() & ~pd.isna(ids)
        if not again.any():
            return ""
        found = examples(Counter(ids[again]), self.files.first(again))
        return f"an earlier value comes again in {counted(again.sum(), 'row')}: {found}"

    def _empty(self) -> Array:
        return np.full(len(self.kept), np.nan)

    def _cells(
        self, name: str, reader: CellReader, levels: Sequence[str] = (), *, ids: bool = False
    ) -> Cells | None:
        own = self.own_name(name)
        return self.files.cells(own, reader, levels, ids=ids) if self.has(name) else None

    def has(self, name: str) -> bool:
        own = self.own_name(name)
        if not (lacking := self.files.lacking(own)):
            mend = self.reading.mend(name)
            if (done := mend.described()) and mend != Mend(name=name):
                self.notes.append(f"The column '{name}' is {done}.")
            return True
        table = lacking[0].table
        free = {header_key(n): n for n in table.columns if header_key(n) not in self.taken}
        close = get_close_matches(key := header_key(name), free, n=1, cutoff=0.7)
        close = close or [other for other in free if key in other.replace("_", " ").split()]
        self.misfits.add(
            name,
            f"{listed([Path(file.table.source).name for file in lacking], 5)} has no column "
            f"'{own}'. It has: {listed(table.columns)}.",
            name=free[close[0]] if len(close) == 1 else NAME,
        )
        return False

    def _levels(
        self, name: str, cells: Cells, levels: Levels, names: Sequence[str], what: str
    ) -> tuple[Array, Array]:
        values, unfit = cells.read(levels)
        rows = unfit.get(Unfit.UNLISTED, False) & self.kept
        if rows.any():
            self.misfits.unlisted(name, what, cells.among(rows), self.files.first(rows), names)
        return values.astype(float), rows

    def _not_numbers(self, name: str, kind: Unfit, found: Counter[str], first: str) -> None:
        start = f"The column '{name}' has {counted(found.total(), 'cell')}"
        if kind is Unfit.AMBIGUOUS:
            mark = "," if "," in commonest(found)[0] else "."
            self.misfits.add(
                name,
                f"{start} in which '{mark}' may be the decimal mark or may group thousands: "
                f"{examples(found, first)}. If it groups them, write the other mark below.",
                decimal=mark,
            )
        else:
            sentence = f"{start} {_NOT_NUMBERS[kind]}: {examples(found, first)}."
            self.misfits.add(name, sentence, **_recoding(found, guesses.number_for, NUMBER))

    def _check_numbers(self, column: Column, own: Array, values: Array) -> None:
        """`own` are in the site's unit, and `values` in the study's."""
        name, outside = column.name, None
        if column.bounds:  # as the features have them, so that a conversion's rounding is no misfit
            (low, high), rounded = np.array(column.bounds, np.float32), values.astype(np.float32)
            outside = (rounded < low) | (rounded > high)
        if (coded := np.isin(own, guesses.gap_codes(own, outside))).any():
            found, first = _numbers_among(own, coded), self.files.first(coded)
            self.misfits.add(
                name,
                f"The column '{name}' has what looks like a code for an empty cell in "
                f"{counted(found.total(), 'row')}: {examples(found, first)}. {_AS_IS}",
                recode=dict.fromkeys(found, ""),
            )
        rest = ~np.isnan(own) & ~coded
        if outside is not None and (outside & rest).any():
            self._outside(column, own, outside & rest, rest)
        elif outside is None and (times := guesses.years_per_unit(name, values[rest])):
            self.misfits.add(
                name,
                f"The column '{name}' cannot be in years: its {counted(rest.sum(), 'value')} run "
                f"from {values[rest].min():g} to {values[rest].max():g}, and the study states no "
                f"range. {_AS_IS}",
                times=times * self.reading.mend(name).times,
            )

    def _outside(self, column: Column, own: Array, rows: Array, present: Array) -> None:
        name, (low, high) = column.name, column.bounds or (-np.inf, np.inf)
        found, mend = _numbers_among(own, rows), self.reading.mend(column.name)
        sentence = (
            f"The column '{name}' has {counted(found.total(), 'value')} outside the study's range "
            f"of {low:g} to {high:g}{' once converted' * mend.converts}: "
            f"{examples(found, self.files.first(rows))}."
        )
        measured = present & (own != 0)  # 0 is a common code, in any unit
        if np.sum(rows & measured) > measured.sum() / 2:
            change = guesses.conversion_into(own[measured], low, high)
            lowest, highest = own[present].min(), own[present].max()
            sentence += (
                f" The file's values run from {lowest:g} to {highest:g}, as in another unit."
            )
            if change:
                self.misfits.add(name, sentence, times=change[0], plus=change[1])
            else:
                advice = "Put the factor to the study's unit in place of the 0 below."
                self.misfits.add(name, f"{sentence} {advice}", times=0.0)
        elif len(found) <= 3:
            recode = dict.fromkeys(found, "")
            self.misfits.add(
                name, f"{sentence} The lines below empty them. {_AS_IS}", recode=recode
            )
        else:
            advice = "The lines below take them as true, and a private study then clips them."
            self.misfits.add(name, f"{sentence} {advice}", as_is=True)


def label_reader(
    settings: DataSettings, reading: Reading, label: str, names: Sequence[str]
) -> Levels:
    """`names` are all columns that `data.missing` may speak of."""
    codes = missing_codes(settings, names).get(label, [])
    return label_levels(settings, CellReader(reading.mend(label), codes))


def has_label(levels: Levels, names: Sequence[str]) -> Callable[[dict[str, Cell]], bool]:
    """A test of whether a line would count as a row. Its label is under one of the `names`."""
    return lambda cells: any(levels.may_count(cells.get(header_key(name))) for name in names)


def _numbers_among(values: Array, rows: Array) -> Counter[str]:
    return Counter(str(number(value)) for value in values[rows].tolist())


def _recoding(
    cells: Counter[str], guess: Callable[[str], str | None], blank: str
) -> dict[str, Any]:
    """None for so many cells that they are better corrected where the file is made."""
    if len(cells) > MOST_RECODED:
        return {}
    return {"recode": filled({cell: guess(cell) for cell in commonest(cells)}, blank)}
