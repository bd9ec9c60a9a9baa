"""One cell, read by itself: its value follows from its text, a mend and a pinned notation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from enum import Enum, auto
from typing import Generic, TypeVar

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import FLOAT32_MAX
from flclassificationdata.names import bare_key, header_key, places_in, value_key
from flclassificationdata.outcomes import event_levels
from flclassificationdata.own.dates import day_of
from flclassificationdata.own.labels import relabel_readings
from flclassificationdata.own.mends import Mend
from flclassificationdata.own.tables import NO_LABEL
from flclassificationdata.readers.tables.form import Mark, Notation
from flclassificationdata.readers.tables.numbers import is_missing, is_number, read_number
from flclassificationdata.readers.tables.table import Cell, Table, cell_counts
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

T = TypeVar("T")
Numbers = TypeVar("Numbers", float, Array)
_STUDYS = Notation(decimal=".")  # of a value that a mend gives


class Unfit(Enum):
    UNLISTED = auto()
    WORD = auto()
    MARK = auto()  # it has the other decimal mark
    AMBIGUOUS = auto()
    UNIT = auto()
    DATE = auto()


def number_in(cell: float | str, notation: Notation) -> float | Unfit:
    if not isinstance(cell, str):
        return cell
    if notation.words or (reading := read_number(cell)) is None:
        return Unfit.WORD
    point, comma, unit = reading
    if notation.decimal is None:
        value = comma if point is None else point
    else:
        value = point if notation.decimal == "." else comma
    if value is None:
        return Unfit.MARK
    if point is not None and comma is not None and point != comma:
        is_grouped = abs(value) == max(abs(point), abs(comma))
        if notation.decimal is None or (is_grouped and not notation.thousands):
            return Unfit.AMBIGUOUS
    # Among percentages, a bare 50 is on another scale than a bare 0.5.
    if unit != notation.unit and (unit or (notation.unit == "%" and abs(value) > 1)):
        return Unfit.UNIT
    return value


def _find_notation(
    counts: Mapping[float | str, int], proven: Set[str], usual: str | None
) -> Notation:
    """From a column's own cells, else from the marks `proven` in its file, else the `usual`."""
    marks, units, grouping = Counter[Mark](), Counter[str](), set[str]()
    for cell, count in counts.items():
        if isinstance(cell, str) and (reading := read_number(cell)):
            point, comma, unit = reading
            if point is None or comma is None:
                marks["." if comma is None else ","] += count
            grouping.update(mark for mark in ".," if mark in cell and comma != point)
            units[unit] += count * bool(unit or abs(point or comma or 0) > 1)
        elif isinstance(cell, int | float):
            units[""] += count * (abs(cell) > 1)
    unit = max(sorted(units.keys() - {""}), key=units.__getitem__, default="")
    unit = "" if unit == "%" and units[""] > units[unit] else unit
    if marks:
        mark = max(sorted(marks, reverse=True), key=marks.__getitem__)
    elif len(proven) == 1:
        mark = "." if "." in proven else ","
    else:
        return Notation(decimal="." if usual else None, unit=unit)
    return Notation(decimal=mark, thousands=bool(grouping - {mark}), unit=unit)


class Names(Generic[T]):
    """Values by a name that a cell may spell otherwise, as "1,50" spells 1.5."""

    def __init__(self, pairs: Iterable[tuple[str, T]]) -> None:
        self._exact = {header_key(name): value for name, value in pairs}
        self._loose = {value_key(name): value for name, value in self._exact.items()}

    def find(self, cell: float | str, notation: Notation) -> T | None:
        if not self._exact:
            return None
        if (key := header_key(str(cell))) in self._exact:
            return self._exact[key]
        return self._loose.get(_key(cell, notation))


def _key(cell: float | str, notation: Notation) -> str:
    is_padded = isinstance(cell, str) and cell.isdigit() and cell[0] == "0"  # "007" is not 7
    value = Unfit.WORD if is_padded else number_in(cell, notation)
    return value_key(cell if isinstance(value, Unfit) else value)


class CellReader:
    """Reads the cells of one column. None is an empty cell."""

    def __init__(self, mend: Mend, codes: Iterable[str] = ()) -> None:
        self.mend = mend
        self._recode = Names(mend.recode.items())
        self._codes = Names((code, True) for code in codes)

    def mended(self, cell: Cell, notation: Notation) -> tuple[Cell, Notation]:
        """After recoding and the study's codes for gaps, and how to read it from here on."""
        if self.mend.decimal and not notation.words:
            notation = Notation(decimal=self.mend.decimal, thousands=True, unit=notation.unit)
        if cell is not None and (value := self._recode.find(cell, notation)) is not None:
            cell, notation = value.strip() or None, _STUDYS
        return None if cell is None or self._codes.find(cell, notation) else cell, notation

    def notation_of(self, cells: Array, table: Table) -> Notation:
        """Of a column of the table, going by the cells that are not recoded."""
        counts, find, plain = cell_counts(cells), self._recode.find, Notation()
        own = {c: n for c, n in counts.items() if c is not None and find(c, plain) is None}
        return _find_notation(own, table.marks, table.usual_mark)

    def number(self, cell: Cell, notation: Notation) -> float | Unfit | None:
        """In the site's own unit."""
        cell, notation = self.mended(cell, notation)
        if cell is None or is_missing(cell):
            return None
        if isinstance(value := number_in(cell, notation), Unfit):
            return value
        fits = abs(value) <= FLOAT32_MAX and abs(self.converted(value)) <= FLOAT32_MAX
        return value if fits else Unfit.WORD

    def converted(self, value: Numbers) -> Numbers:
        return value * self.mend.times + self.mend.plus

    def person(self, cell: Cell, notation: Notation) -> str | None:
        cell, notation = self.mended(cell, notation)
        return None if cell is None or is_missing(cell) else _key(cell, notation)

    def day(self, cell: Cell, notation: Notation) -> int | Unfit | None:
        cell, notation = self.mended(cell, notation)
        if cell is None or is_missing(cell):
            return None
        return day_of(cell) or day_of(_key(cell, notation)) or Unfit.DATE


class Levels:
    """Reads a cell as its position among a study's classes or categories."""

    def __init__(
        self, reader: CellReader, places: Mapping[str, int], gaps: Iterable[str] = ()
    ) -> None:
        self.reader, self._places, self._gaps = reader, Names(places.items()), {"", *gaps}
        self._bare = {} if reader.mend.as_is else {bare_key(k): v for k, v in places.items()}
        self._of_numbers = any(map(is_number, places))  # among words, "none" may be an answer

    def __call__(self, cell: Cell, notation: Notation) -> int | Unfit | None:
        cell, notation = self.reader.mended(cell, notation)
        if cell is None:
            return None
        if (place := self._places.find(cell, notation)) is None:
            if value_key(cell) in self._gaps or (self._of_numbers and is_missing(cell)):
                return None
            place = self._bare.get(bare_key(cell), -1)
        return place if place >= 0 else Unfit.UNLISTED

    def is_stray(self, cell: Cell, notation: Notation) -> bool:
        """Whether it is a level only without a stray mark, as "yes." is."""
        own, pinned = self.reader.mended(cell, notation)
        is_level = isinstance(self(cell, notation), int)
        return own is not None and is_level and self._places.find(own, pinned) is None

    def may_count(self, cell: Cell) -> bool:
        """Whether any notation makes the cell one of the levels."""
        unit = reading.unit if isinstance(cell, str) and (reading := read_number(cell)) else ""
        notations = [Notation(decimal=mark, thousands=True, unit=unit) for mark in (".", ",")]
        return any(isinstance(self(cell, own), int) for own in [*notations, Notation(words=True)])


def label_names(settings: DataSettings) -> list[str]:
    """The study's classes, or the labels that say whether there was an event."""
    if settings.outcome == "survival":
        return list(event_levels(settings, str(settings.label)))
    return settings.classes or []


def label_levels(settings: DataSettings, reader: CellReader) -> Levels:
    """The classes, and the labels that `data.relabel` turns into them."""
    classes, renamed = label_names(settings), dict[str, int]()
    for entry in settings.relabel or []:
        readings = [(old, places_in(classes, [new])[0]) for old, new in relabel_readings(entry)]
        for old, place in [pair for pair in readings if pair[1] >= 0] or readings:
            if renamed.setdefault(old, place) != place:
                raise InputError(f"data.relabel names the label '{old}' more than once.")
    own = {name: place for place, name in enumerate(classes) if value_key(name) not in renamed}
    return Levels(reader, own | renamed, NO_LABEL)
