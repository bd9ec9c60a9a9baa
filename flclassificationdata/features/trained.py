"""New rows, read as a saved model's training rows were. What plainly differs is refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import as_numbers, without_codes
from flclassificationdata.features.columns import COMMONEST, Column
from flclassificationdata.features.written import Written
from flclassificationdata.names import counted, header_key, listed, places_in, value_key
from flclassificationdata.readers.decoding import Encoding, candidates
from flclassificationdata.readers.tables.doubts import far_outside, settled
from flclassificationdata.readers.tables.numbers import NEGATIVE_NINES, NINES, is_missing, is_number
from flclassificationdata.readers.tables.table import (
    Cell,
    Table,
    cell_counts,
    each_cell,
    quoted,
    to_cells,
)
from flclassificationdata.rows import Array, Range

T = TypeVar("T")
_MANY = 20  # rows of unknown values, which are then no stray cells
_MOST_KEPT = 10_000  # of a column's odd cells, for a message
_LEAST_FAR = 3  # numbers, before they show another unit
GAP_CODES = (*NINES, *NEGATIVE_NINES, -88, -77, -9, -8, -7)  # for a gap, if far outside
_FRACTIONS = 1.5  # the high end of a range of fractions, which is rounded outwards


@dataclass(frozen=True)
class Trained:
    columns: Sequence[Column]
    written: Written = field(default_factory=Written)
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of the training rows, roughly
    # Whether noise chose those: they then settle a reading, but never object.
    is_noisy: bool = False
    as_is: Sequence[str] = ()  # the columns that the user vouches for
    vouching: str = "--as-is '{}'"  # how the user does so

    @property
    def encoding(self) -> Encoding:
        words = (word for own in self.columns for word in (own.name, *(own.categories or ())))
        return candidates(self.written.encodings, words)

    def read(self, table: Table) -> Table:
        """The table's `notes` gain what was done. The caller names a column that it lacks."""
        rows = NewRows(self)
        read = rows.read(table)
        if objection := rows.objection():
            raise InputError(objection)
        return replace(read, notes=[*table.notes, *rows.notes()])

    def span(self, column: Column) -> Range | None:
        if column.categories is not None:
            return None
        declared = (column.bounds[0], column.bounds[1]) if column.bounds else None
        return (self.is_noisy and declared) or self.ranges.get(column.name, declared)

    def sure_span(self, column: Column) -> Range | None:
        return self.span(column) if column.bounds or not self.is_noisy else None


class NewRows:
    """Reads the blocks of one table. What rests on a whole column is judged on all rows so far."""

    def __init__(self, trained: Trained) -> None:
        self.trained, self._source = trained, ""
        self._settled: dict[frozenset[str], list[str]] = {}  # notes, by the columns in doubt
        self._columns = {
            column.name: (_NewNumbers if column.categories is None else _NewCategories)(
                trained,
                column,
                f"If it is right as it stands, add {trained.vouching.format(column.name)}.",
            )
            for column in trained.columns
            if header_key(column.name) not in map(header_key, trained.as_is)
        }

    def read(self, table: Table) -> Table:
        from flclassificationdata.readers.tables.codebooks import as_trained

        trained, self._source = self.trained, table.source
        found = {own: column for column in trained.columns if (own := table.spelling(column.name))}
        spans = {own: span for own, column in found.items() if (span := trained.span(column))}
        doubts = {own: doubt for own, doubt in table.doubts.items() if own in found}
        table = settled(replace(table, doubts=doubts, notes=[]), trained.written.mark, spans)
        if table.notes:
            self._settled.setdefault(frozenset(doubts), table.notes)
        arrays = {}
        for own, column in found.items():
            book = trained.written.codebooks.get(column.name)
            arrays[own] = as_trained(table, own, book, column.categories)
            if tally := self._columns.get(column.name):
                try:
                    arrays[own] = tally.read(table, arrays[own])
                except InputError as error:
                    raise InputError(f"{table.source}: {error}") from None
        return replace(
            table.with_arrays(arrays),
            units=_as_in(trained.written.units, found, table.units),
            codebooks=_as_in(trained.written.codebooks, found, table.codebooks),
        )

    def objection(self) -> str | None:
        """To a column that is in another unit, or is coded otherwise."""
        found = filter(None, (tally.objection() for tally in self._columns.values()))
        return next((f"{self._source}: {own}" for own in found), None)

    def notes(self) -> list[str]:
        """What was done to the cells."""
        own = (tally.notes() for tally in self._columns.values())
        return [note for notes in chain(self._settled.values(), own) for note in notes]


@dataclass
class _NewNumbers:
    trained: Trained
    column: Column
    remedy: str
    filled: int = 0
    far: int = 0  # of those, outside the training range
    sample: list[float] = field(default_factory=list)  # the first of the far ones
    codes: Counter[Cell] = field(default_factory=Counter)
    # By each block's unit sign and whether its numbers were shifted, the note on that.
    scales: dict[tuple[str, bool], str | None] = field(default_factory=dict)

    def read(self, table: Table, cells: Array) -> Array:
        from flclassificationdata.readers.tables.units import on_scale, sign_of

        trained, column, name = self.trained, self.column, self.column.name
        numbers = as_numbers(without_codes(cells, column.missing), limits=column.reads_limits)
        if numbers is None:
            return cells
        sure, coded = trained.sure_span(column), np.zeros(len(numbers), bool)
        if sure and (coded := far_outside(numbers, sure)).any():
            coded &= np.isin(numbers, GAP_CODES)
            self.codes.update(to_cells(numbers[coded]))
            numbers = np.where(coded, np.nan, numbers)
        signs = sign_of(table, name), trained.written.units.get(name, "")
        numbers, note = on_scale(
            numbers,
            *signs,
            trained.span(column),
            name=name,
            others="in training",
            remedy=self.remedy,
        )
        if (np.abs(numbers) > 0).any():
            self.scales.setdefault((signs[0], bool(note)), note)
        far = numbers[far_outside(numbers, sure)] if sure else numbers[:0]
        self.filled, self.far = self.filled + np.sum(~np.isnan(numbers)), self.far + len(far)
        self.sample += far[: _MOST_KEPT - len(self.sample)].tolist()
        return numbers if note or coded.any() else cells

    def objection(self) -> str | None:
        said, sure = f"the column '{self.column.name}'", self.trained.sure_span(self.column)
        signs, shifts = ({own[k] for own in self.scales} for k in (0, 1))
        if len(signs - {""}) > 1 or len(shifts) > 1:
            return f"{said} changes its unit within the file. Convert it to one. {self.remedy}"
        if not sure or 2 * self.far <= self.filled:
            return None
        typical = float(np.median(self.sample))
        as_percent = sure[1] <= _FRACTIONS and sure[0] <= typical / 100 <= sure[1]
        if not as_percent and self.far < _LEAST_FAR:
            return None
        return (
            f"{said} is about {typical:g}, and in training it ran from about {sure[0]:.3g} to "
            f"{sure[1]:.3g}. Convert it to the unit of the training data"
            f"{', or add its percent signs' * as_percent}. {self.remedy}"
        )

    def notes(self) -> list[str]:
        coded = f"the column '{self.column.name}' has codes that are read as empty cells: "
        notes = [coded + named(self.codes) if self.codes else None, *self.scales.values()]
        return list(filter(None, notes))


@dataclass
class _NewCategories:
    trained: Trained
    column: Column
    remedy: str
    seen: set[int] = field(default_factory=set)  # the positions of the categories that occur
    unknown: Counter[Cell] = field(default_factory=Counter)
    meant: dict[Cell, str] = field(default_factory=dict)  # categories that lack their accents

    def read(self, table: Table, cells: Array) -> Array:
        known, counts = self.column.categories or [], cell_counts(cells)
        unknown, plain = unknown_values(self.column, cells), Counter(map(_unaccented, known))
        accented = {_unaccented(name): name for name in known if plain[_unaccented(name)] == 1}
        meant = {cell: accented[key] for cell in unknown if (key := _unaccented(cell)) in accented}
        self.meant |= meant
        self.seen |= set(places_in(known, [meant.get(cell, cell) for cell in counts])) - {-1}
        add_counts(self.unknown, {cell: n for cell, n in unknown.items() if cell not in meant})
        return each_cell(cells, lambda cell: meant.get(cell, cell)) if meant else cells

    def objection(self) -> str | None:
        known, unknown, remedy = self.column.categories or [], self.unknown, self.remedy
        garbled = set(map(_outline, unknown)) & set(map(_outline, known)) - {None}
        if not (garbled or (unknown and self._is_coded_otherwise())):
            return None
        if garbled or not all(str(cell).isascii() for cell in unknown):
            remedy += " If letters look wrong, give this file's encoding or the training one's."
        return (
            f"the column '{self.column.name}' holds {named(unknown)}, and in training it held "
            f"{listed(list(map(quoted, known)), 10)}. Write its values in that way. {remedy}"
        )

    def _is_coded_otherwise(self) -> bool:
        """Whether the unknown values stand for known ones, as Y for yes, and are no new ones."""
        known, are_many = self.column.categories or [], self.unknown.total() >= _MANY
        if not known or (self.column.has_other and (not are_many or len(known) >= COMMONEST)):
            return False
        if len(known) == 2 and len(self.seen) < 2 and are_many:
            return True
        other_kind = not set(map(is_number, self.unknown)) & set(map(is_number, known))
        return not self.seen and (len(self.unknown) > 1 or other_kind)

    def notes(self) -> list[str]:
        pairs = [f"{quoted(cell)} is read as {quoted(name)}" for cell, name in self.meant.items()]
        said = f"the column '{self.column.name}' has unknown values that differ only in accents"
        return [f"{said}: {', '.join(pairs)}"] if pairs else []


def add_counts(total: Counter[Cell], more: Mapping[Cell, int]) -> None:
    """Of very many different cells the total keeps the commonest, so that it stays small."""
    total.update(more)
    for cell, _ in total.most_common()[_MOST_KEPT:] if len(total) > _MOST_KEPT else ():
        del total[cell]


def _as_in(trained: dict[str, T], found: dict[str, Column], own: dict[str, T]) -> dict[str, T]:
    """A table's `own` facts by column, with those of training for the columns `found`."""
    others = {name: fact for name, fact in own.items() if name not in found}
    return others | {name: trained[c.name] for name, c in found.items() if c.name in trained}


def unknown_values(column: Column, cells: Array) -> Counter[Cell]:
    """The cells that are none of the column's categories, and no gap."""
    counts = cell_counts(without_codes(cells, column.missing))
    places = places_in(column.categories or [], list(counts))
    pairs = zip(counts.items(), places, strict=True)
    return Counter({cell: n for (cell, n), place in pairs if place < 0 and not is_missing(cell)})


def named(values: Counter[Cell]) -> str:
    """The commonest first, and as many as a column can have categories."""
    said = [f"{quoted(cell)} ({counted(rows, 'row')})" for cell, rows in values.most_common()]
    return listed(said, 2 * COMMONEST)


def _outline(name: Cell) -> str | None:
    """What a wrong encoding leaves of a word in Latin letters with accents."""
    key = value_key(name)
    is_latin = not key.isascii() and 2 * len(re.findall("[a-z]", key)) >= len(key)
    return re.sub(r"[^\0-\x7f]+", "?", key) if is_latin else None


def _unaccented(name: Cell) -> str:
    letters = unicodedata.normalize("NFD", value_key(name))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain if plain.isascii() else value_key(name)
