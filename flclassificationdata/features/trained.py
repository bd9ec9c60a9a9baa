"""New rows, read as a saved model's training rows were. What plainly differs is refused."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import as_numbers, without_codes
from flclassificationdata.features.columns import COMMONEST, Column
from flclassificationdata.features.written import Written
from flclassificationdata.names import counted, header_key, listed, places_in, value_key
from flclassificationdata.readers.decoding import Encoding, candidates
from flclassificationdata.readers.tables.doubts import far_outside, settled
from flclassificationdata.readers.tables.numbers import is_missing, is_number
from flclassificationdata.readers.tables.table import Cell, Table, quoted, to_array, to_cells
from flclassificationdata.rows import Array, Range

T = TypeVar("T")
_MANY = 20  # rows of unknown values, which are then no stray cells
_LEAST_FAR = 3  # numbers, before they show another unit
_CODES = (-9999, -999, -99, -88, -77, -9, -8, -7, 999, 9999, 99999)  # for a gap, if far outside
_FRACTIONS = 1.5  # the high end of a range of fractions, which is rounded outwards


@dataclass(frozen=True)
class Trained:
    columns: Sequence[Column]
    written: Written = field(default_factory=Written)
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of the training rows, roughly
    is_noisy: bool = (
        False  # whether noise chose those: they then settle a reading, but never object
    )
    as_is: Sequence[str] = ()  # the columns that the user vouches for
    vouching: str = "--as-is '{}'"  # how the user does so

    @property
    def encoding(self) -> Encoding:
        words = (word for own in self.columns for word in (own.name, *(own.categories or ())))
        return candidates(self.written.encodings, words)

    def read(self, table: Table) -> Table:
        """The table's `notes` gain what was done. The caller names a column that it lacks."""
        from flclassificationdata.readers.tables.codebooks import as_trained

        found = {own: column for column in self.columns if (own := table.spelling(column.name))}
        spans = {own: span for own, column in found.items() if (span := self.span(column))}
        doubts = {own: doubt for own, doubt in table.doubts.items() if own in found}
        table = settled(replace(table, doubts=doubts), self.written.mark, spans)
        arrays, notes = {}, list(table.notes)
        for own, column in found.items():
            book = self.written.codebooks.get(column.name)
            cells = as_trained(table, own, book, column.categories)
            read = self._numbers if column.categories is None else self._categories
            try:
                arrays[own], done = read(table, column, cells)
            except InputError as error:
                raise InputError(f"{table.source}: {error}") from None
            notes += done
        return replace(
            table.with_arrays(arrays),
            notes=notes,
            units=_as_in(self.written.units, found, table.units),
            codebooks=_as_in(self.written.codebooks, found, table.codebooks),
        )

    def span(self, column: Column) -> Range | None:
        if column.categories is not None:
            return None
        declared = (column.bounds[0], column.bounds[1]) if column.bounds else None
        return (self.is_noisy and declared) or self.ranges.get(column.name, declared)

    def sure_span(self, column: Column) -> Range | None:
        return self.span(column) if column.bounds or not self.is_noisy else None

    def _remedy(self, column: Column) -> str | None:
        """None where the user has vouched for the column."""
        if header_key(column.name) in map(header_key, self.as_is):
            return None
        return f"If it is right as it stands, add {self.vouching.format(column.name)}."

    def _numbers(self, table: Table, column: Column, cells: Array) -> tuple[Array, list[str]]:
        from flclassificationdata.readers.tables.units import on_scale, sign_of

        name, span, remedy = column.name, self.span(column), self._remedy(column)
        numbers = as_numbers(without_codes(cells, column.missing), limits=column.reads_limits)
        if numbers is None or remedy is None:
            return cells, []
        sure, notes = self.sure_span(column), []
        if sure and (coded := np.isin(numbers, _CODES) & far_outside(numbers, sure)).any():
            codes, numbers = (
                named(Counter(to_cells(numbers[coded]))),
                np.where(coded, np.nan, numbers),
            )
            notes.append(f"the column '{name}' has codes that are read as empty cells: {codes}")
        signs = sign_of(table, name), self.written.units.get(name, "")
        numbers, note = on_scale(
            numbers, *signs, span, name=name, others="in training", remedy=remedy
        )
        filled = numbers[~np.isnan(numbers)]
        if sure and 2 * (far := far_outside(filled, sure)).sum() > len(filled):
            typical = float(np.median(filled[far]))
            as_percent = sure[1] <= _FRACTIONS and sure[0] <= typical / 100 <= sure[1]
            if as_percent or far.sum() >= _LEAST_FAR:
                raise InputError(
                    f"the column '{name}' is about {typical:g}, and in training it ran from about "
                    f"{sure[0]:.3g} to {sure[1]:.3g}. Convert it to the unit of the training data"
                    f"{', or add its percent signs' * as_percent}. {remedy}"
                )
        notes += [note] if note else []
        return numbers if notes else cells, notes

    def _categories(self, table: Table, column: Column, cells: Array) -> tuple[Array, list[str]]:
        known, unknown = column.categories or [], unknown_values(column, cells)
        plain = Counter(map(_unaccented, known))
        accented = {_unaccented(name): name for name in known if plain[_unaccented(name)] == 1}
        meant = {cell: accented[key] for cell in unknown if (key := _unaccented(cell)) in accented}
        if not unknown or (remedy := self._remedy(column)) is None:
            return cells, []
        notes = []
        if meant:
            cells = to_array([meant.get(cell, cell) for cell in to_cells(cells)])
            pairs = [f"{quoted(cell)} is read as {quoted(name)}" for cell, name in meant.items()]
            notes.append(
                f"the column '{column.name}' has unknown values that differ only in accents: "
                f"{listed(pairs, len(pairs))}"
            )
            unknown = Counter({cell: n for cell, n in unknown.items() if cell not in meant})
        garbled = set(map(_outline, unknown)) & set(map(_outline, known)) - {None}
        if garbled or (unknown and _is_coded_otherwise(column, cells, unknown)):
            if garbled or not all(str(cell).isascii() for cell in unknown):
                remedy += " If letters look wrong, give this file's encoding or the training one's."
            raise InputError(
                f"the column '{column.name}' holds {named(unknown)}, and in training it held "
                f"{listed(list(map(quoted, known)), 10)}. Write its values in that way. {remedy}"
            )
        return cells, notes


def _as_in(trained: dict[str, T], found: dict[str, Column], own: dict[str, T]) -> dict[str, T]:
    """A table's `own` facts by column, with those of training for the columns `found`."""
    others = {name: fact for name, fact in own.items() if name not in found}
    return others | {name: trained[c.name] for name, c in found.items() if c.name in trained}


def unknown_values(column: Column, cells: Array) -> Counter[Cell]:
    """The cells that are none of the column's categories, and no gap."""
    counts = Counter(to_cells(without_codes(cells, column.missing)))
    places = places_in(column.categories or [], list(counts))
    pairs = zip(counts.items(), places, strict=True)
    return Counter({cell: n for (cell, n), place in pairs if place < 0 and not is_missing(cell)})


def named(values: Counter[Cell]) -> str:
    """The commonest first, and as many as a column can have categories."""
    said = [f"{quoted(cell)} ({counted(rows, 'row')})" for cell, rows in values.most_common()]
    return listed(said, 2 * COMMONEST)


def _is_coded_otherwise(column: Column, cells: Array, unknown: Counter[Cell]) -> bool:
    """Whether the unknown values stand for known ones, as Y for yes, and are no new ones."""
    known = column.categories or []
    seen = set(places_in(known, list(set(to_cells(cells))))) - {-1}
    are_many = unknown.total() >= _MANY
    if not known or (column.has_other and (not are_many or len(known) >= COMMONEST)):
        return False
    if len(known) == 2 and len(seen) < 2 and are_many:
        return True
    other_kind = not set(map(is_number, unknown)) & set(map(is_number, known))
    return not seen and (len(unknown) > 1 or other_kind)


def _outline(name: Cell) -> str | None:
    """What a wrong encoding leaves of a word in Latin letters with accents."""
    key = value_key(name)
    is_latin = not key.isascii() and 2 * len(re.findall("[a-z]", key)) >= len(key)
    return re.sub(r"[^\0-\x7f]+", "?", key) if is_latin else None


def _unaccented(name: Cell) -> str:
    letters = unicodedata.normalize("NFD", value_key(name))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain if plain.isascii() else value_key(name)
