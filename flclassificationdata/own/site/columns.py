"""The columns that a study asks of a site's tables, with all that does not fit in each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flclassificationdata.features.cells import LIMIT
from flclassificationdata.features.columns import Column, missing_codes, outcome_range
from flclassificationdata.names import counted, header_key, listed
from flclassificationdata.outcomes import event_levels
from flclassificationdata.own.checks import is_as_is, some
from flclassificationdata.own.gaps import codes_beside_range
from flclassificationdata.own.mends import Mend, Reading
from flclassificationdata.own.outcomes import unfit_outcomes
from flclassificationdata.own.site import guesses
from flclassificationdata.own.site.cells import CellReader, Levels, Unfit, label_levels, label_names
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
from flclassificationdata.readers.tables.numbers import is_missing, is_number
from flclassificationdata.readers.tables.table import number, quoted
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

_NOT_NUMBERS = {
    Unfit.WORD: "that cannot be read as a finite number",
    Unfit.MARK: "with another decimal mark than the column has",
    Unfit.UNIT: "with another sign of a unit than the column has",
}
AS_IS = "If they are true as they stand, write as-is = true instead."


class SiteColumns:
    """Each method gives a value for every row. Only the rows still `kept` can be misfits."""

    def __init__(
        self,
        files: Files,
        reading: Reading,
        wanted: Sequence[str],
        misfits: Misfits,
        as_is: Sequence[str] | None,
    ) -> None:
        """`as_is` is the study's."""
        self.files, self.reading, self.misfits, self._as_is = files, reading, misfits, as_is
        # Only a review decides from the rows how a cell is read. Its approval pins that.
        self.decides = not any(file.is_pinned for file in files.all)
        self.recoded = dict(reading.form.recoded) if reading.form else {}
        self.unconverted: dict[str, Array] = {}  # each column of numbers in the site's own unit
        self.taken = {header_key(self.own_name(name)) for name in wanted}
        self.kept = np.ones(len(files.rows), bool)
        self.dropped = Counter(files.rows.skipped)
        self.notes: list[str] = []

    def own_name(self, name: str) -> str:
        return self.reading.mend(name).name or name

    def mend(self, name: str) -> Mend:
        """With what has been decided, and with the study's word on the column."""
        mend = self.reading.mend(name).recoding(self.recoded.get(name, {}))
        return mend.model_copy(update={"as_is": mend.as_is or is_as_is(name, self._as_is)})

    def leave_out(self, rows: Array, reason: str) -> None:
        self.dropped[reason] += int(np.sum(rows & self.kept))
        self.kept &= ~rows

    def labels(self, name: str, settings: DataSettings, names: Sequence[str]) -> Array:
        """Leaves out the rows that have none. `names` are as for `label_reader`."""
        levels = label_reader(settings, self.mend(name), name, names)
        classes = label_names(settings)
        if (cells := self._cells(name, levels.reader, classes)) is None:
            return self._empty()
        if (rows := cells.read(levels)[1].get(Unfit.UNLISTED)) is not None:
            found = cells.among(rows & self.kept)
            if self._decided(name, dict.fromkeys(filter(guesses.is_no_label, found), ""), found):
                levels = label_reader(settings, self.mend(name), name, names)
        what = f"The column '{name}' has labels outside the study's classes"
        values, unlisted = self._levels(name, cells, levels, classes, what)
        self.leave_out(np.isnan(values) & ~unlisted, "no label")
        return values

    def outcomes(self, label: str, settings: DataSettings, names: Sequence[str]) -> Array:
        """As in `Rows.y`, where that is no class. Leaves out the rows that lack a part of it."""
        if not (duration := settings.duration):
            bounds = outcome_range(settings)
            return self._measured(Column(label, bounds=bounds and [*bounds]), settings, names)
        places = np.nan_to_num(self.labels(label, settings, names)).astype(np.int64)
        events = np.array([*event_levels(settings, label).values()])[places]
        return np.column_stack([self._measured(Column(duration), settings, names), events])

    def _measured(self, column: Column, settings: DataSettings, names: Sequence[str]) -> Array:
        name = column.name
        values = self.numbers(replace(column, missing=missing_codes(settings, names).get(name, [])))
        self.leave_out(np.isnan(values), "no follow-up time" if settings.duration else "no label")
        wrong, needed = unfit_outcomes(values, settings.outcome)
        if (wrong := wrong & self.kept).any():
            found = _numbers_among(self.unconverted[name], wrong)
            self.misfits.add(
                name,
                f"The column '{name}' needs {needed}, and has {counted(found.total(), 'value')} "
                f"of another kind: {examples(found, self.files.first(wrong))}.",
                **_recoding(found, lambda cell: None, NUMBER),
            )
        return values

    def categories(self, column: Column) -> Array:
        name, names = column.name, column.categories or []
        reader = CellReader(self.mend(name), column.missing)
        if (cells := self._cells(name, reader, names)) is None:
            return self._empty()
        levels = Levels(reader, {category: place for place, category in enumerate(names)})
        what = f"The column '{name}' has values outside the study's categories"
        return self._levels(name, cells, levels, names, what)[0]

    def numbers(self, column: Column) -> Array:
        name, reader = column.name, CellReader(self.mend(column.name), column.missing)
        if (cells := self._cells(name, reader)) is None:
            return self._empty()
        own, unfit = cells.read(reader.number)
        if Unfit.WORD in unfit:
            found = cells.among(unfit[Unfit.WORD] & self.kept)
            limits = {c: n for c in found if LIMIT.match(c) and (n := guesses.number_for(c))}
            if self._decided(name, limits, found):
                reader = CellReader(self.mend(name), column.missing)
                own, unfit = cells.read(reader.number)
        for kind, rows in unfit.items():
            if (rows := rows & self.kept).any():
                self._not_numbers(name, kind, cells.among(rows), self.files.first(rows))
        own = self.unconverted[name] = np.where(self.kept, own.astype(float), np.nan)
        if not reader.mend.as_is:
            self._check_numbers(column, own, reader.converted(own), cells)
        return reader.converted(own)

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
        ids = self.ids(self.own_name(name))
        self.leave_out(pd.isna(ids), "no id")
        if repeats := self.repeats(ids):
            self.misfits.add(name, f"Each id must be there once, and in '{name}' {repeats}.")
        return not repeats

    def ids(self, column: str) -> Array:
        cells = zip(self.files.as_written([column]).arrays[0], self.kept, strict=True)
        return np.array(
            [str(c) if kept and not is_missing(c) else None for c, kept in cells], object
        )

    def repeats(self, ids: Array) -> str:
        again = pd.Series(ids).duplicated().to_numpy() & ~pd.isna(ids)
        if not again.any():
            return ""
        found = examples(Counter(ids[again]), self.files.first(again))
        return f"an earlier value comes again in {counted(again.sum(), 'row')}: {found}"

    def _decided(self, name: str, recode: dict[str, str], counts: Counter[str]) -> bool:
        """Whether these cells are read so from now on. Under an approval they are misfits."""
        if not (recode and self.decides) or self.mend(name).as_is:
            return False
        self.recoded[name] = self.recoded.get(name, {}) | recode
        read = [f"{quoted(c)} ({counts[c]:,}) as {new or 'empty'}" for c, new in recode.items()]
        self.notes.append(f"The column '{name}' reads {some(read)}. An approval pins that.")
        return True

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
        if strays := [quoted(c) for c, own in cells.distinct if levels.is_stray(c, own)]:
            self.notes.append(f"The column '{name}' reads {some(strays)} without the stray mark.")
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

    def _check_numbers(self, column: Column, own: Array, values: Array, cells: Cells) -> None:
        """`own` are in the site's unit, and lose their codes for gaps. `values` are the study's."""
        name, outside = column.name, None
        if column.bounds:  # as the features have them, so that a conversion's rounding is no misfit
            (low, high), rounded = np.array(column.bounds, np.float32), values.astype(np.float32)
            outside = (rounded < low) | (rounded > high)
        while True:  # one code may hide another
            plain, odd = codes_beside_range(
                own, np.zeros_like(self.kept) if outside is None else ~outside
            )
            written = cells.among(coded := np.isin(own, plain))
            if not self._decided(name, dict.fromkeys(written, ""), written):
                break
            own[coded] = np.nan
        if (coded := np.isin(own, plain + odd)).any():
            found, first = _numbers_among(own, coded), self.files.first(coded)
            self.misfits.add(
                name,
                f"The column '{name}' has what looks like a code for an empty cell in "
                f"{counted(found.total(), 'row')}: {examples(found, first)}. {AS_IS}",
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
                f"range. {AS_IS}",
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
            self.misfits.add(name, f"{sentence} The lines below empty them. {AS_IS}", recode=recode)
        else:
            advice = "The lines below take them as true, and a private study then clips them."
            self.misfits.add(name, f"{sentence} {advice}", as_is=True)


def label_reader(settings: DataSettings, mend: Mend, label: str, names: Sequence[str]) -> Levels:
    """`names` are all columns that `data.missing` may speak of."""
    codes = missing_codes(settings, names).get(label, [])
    return label_levels(settings, CellReader(mend, codes))


def has_label(levels: Levels | None, names: Sequence[str]) -> Callable[[dict[str, Cell]], bool]:
    """A test of whether a line would count as a row. Its label is under one of the `names`.

    With no `levels`, a label is any number.
    """
    counts = levels.may_count if levels else is_number
    return lambda cells: any(counts(cells.get(header_key(name))) for name in names)


def _numbers_among(values: Array, rows: Array) -> Counter[str]:
    return Counter(str(number(value)) for value in values[rows].tolist())


def _recoding(
    cells: Counter[str], guess: Callable[[str], str | None], blank: str
) -> dict[str, Any]:
    """None for so many cells that they are better corrected where the file is made."""
    if len(cells) > MOST_RECODED:
        return {}
    return {"recode": filled({cell: guess(cell) for cell in commonest(cells)}, blank)}
