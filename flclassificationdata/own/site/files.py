"""A site's tables as written, and their columns under the study's names."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site.cells import CellReader, Unfit
from flclassificationdata.readers.tables import Cell, Table
from flclassificationdata.readers.tables.codebooks import as_coded
from flclassificationdata.readers.tables.conversion import proven_marks
from flclassificationdata.readers.tables.form import FileForm, Notation, changed
from flclassificationdata.readers.tables.joining import joined
from flclassificationdata.readers.tables.parts import parts_of, with_partitions
from flclassificationdata.readers.tables.pinned import IsRow, read_pinned
from flclassificationdata.readers.tables.recognition import TABLE_SUFFIXES, tables_in
from flclassificationdata.readers.tables.table import coded
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.files import printable_name


@dataclass
class File:
    name: str  # within the site's folder; a lone file has none
    table: Table
    form: FileForm
    is_pinned: bool
    found: dict[str, Notation] = field(default_factory=dict)

    def cells(
        self, column: str, reader: CellReader, levels: Sequence[str], *, ids: bool
    ) -> "Cells":
        """The column that the file calls so. `ids` are numbers only if nearly all are.

        A value label such as "refused" is no gap if it is among the study's `levels`, or recoded.
        """
        array = self.table.array(column, [*levels, *reader.mend.recode])
        (codes, cells), key = coded(array), header_key(column)
        if not self.is_pinned:
            notation = reader.notation_of(array, self.table)
            if reader.mend.decimal:
                notation = notation.model_copy(update={"decimal": reader.mend.decimal})
            self.found[key] = (
                Notation(words=True) if ids and proven_marks(array) is None else notation
            )
        elif key not in self.form.columns:
            raise changed(self.table.source, f"the column '{column}' was not read then")
        return Cells([(cell, (self.found or self.form.columns)[key]) for cell in cells], codes)

    def pinned(self) -> FileForm:
        return self.form if self.is_pinned else self.form.model_copy(update={"columns": self.found})


@dataclass(frozen=True)
class Cells:
    """A column: each distinct cell once, and each row's position among those."""

    distinct: list[tuple[Cell, Notation]]
    codes: Array

    def read(self, reader: Callable[[Cell, Notation], Any]) -> tuple[Array, dict[Unfit, Array]]:
        """Each row's value as an object, with None if it is unfit; and masks of the unfit rows."""
        values = [reader(*pair) for pair in self.distinct]
        kinds = {value for value in values if isinstance(value, Unfit)}
        unfit = {
            kind: np.array([value is kind for value in values])[self.codes]
            for kind in Unfit
            if kind in kinds
        }
        fit = [None if isinstance(value, Unfit) else value for value in values] if kinds else values
        return np.array(fit, object)[self.codes], unfit

    def among(self, rows: Array) -> Counter[str]:
        """How often each cell stands in these rows."""
        counts = Counter[str]()
        for code, count in Counter(self.codes[rows].tolist()).items():
            counts[str(self.distinct[code][0])] += count
        return counts


class Files:
    """The rows of all files, end to end."""

    def __init__(self, path: Path, settings: DataSettings, reading: Reading, is_row: IsRow) -> None:
        self.notes: list[str] = []
        self.all = []
        self._parts: set[str] = set()  # the files that are parts of a table, as Spark writes them
        for name, pinned in self._named(path, settings, reading):
            table, form = read_pinned(
                path / name, pinned, is_row, settings.encoding_at(), settings.header
            )
            table = as_coded(table, [reading.mend(n).name or n for n in settings.as_is or []])
            if name in self._parts:
                table = with_partitions(table, [name], [len(table)])
            self.all.append(File(printable_name(name), table, form, pinned is not None))
        tables = [file.table.select([]) for file in self.all if len(file.table)]
        if not tables:
            raise InputError(f"{path}: no rows below the header.")
        self.rows = joined(str(path), tables)  # with no column: it tells where each row lies
        self.notes += self.rows.notes

    def lacking(self, column: str) -> list[File]:
        return [file for file in self.all if not file.table.spelling(column)]

    def cells(
        self, column: str, reader: CellReader, levels: Sequence[str] = (), *, ids: bool = False
    ) -> Cells:
        distinct: list[tuple[Cell, Notation]] = []
        codes = []
        for file in self.all:
            own = file.cells(column, reader, levels, ids=ids)
            codes.append(own.codes + len(distinct))
            distinct += own.distinct
        return Cells(distinct, np.concatenate(codes))

    def as_written(self, columns: list[str]) -> Table:
        arrays = [
            np.array([cell for file in self.all for cell in file.table.column(name)], object)
            for name in columns
        ]
        return replace(self.rows, columns=columns, arrays=arrays)

    def first(self, rows: Array) -> str:
        """For a message: where the first of these rows lies. `rows` is a mask."""
        source, line = self.rows.place(self.rows.lines[int(rows.argmax())])
        return f"on line {line}" + (f" of {Path(source).name}" if self.all[0].name else "")

    def _named(
        self, path: Path, settings: DataSettings, reading: Reading
    ) -> Iterator[tuple[str, FileForm | None]]:
        """A file that is new in the folder must have the format of the last one before it."""
        pinned = reading.form.files if reading.form else {}
        if pinned and ("" in pinned) == path.is_dir():
            raise changed(str(path), "it was a file" if path.is_dir() else "it was a folder")
        names = settings.files or [""]
        if path.is_dir() and not (settings.files or parts_of(path)):
            tables, others = tables_in(path)
            tables += [file for file in others if printable_name(file.name) in pinned]
            names = sorted(file.name for file in tables)
            if unread := [printable_name(file.name) for file in others if file not in tables]:
                self.notes.append(f"Not read, being no table of rows: {listed(unread, 10)}.")
        for name in [own for table in names for own in self._files_of(path, table)]:
            if not pinned or printable_name(name) in pinned:
                yield name, pinned.get(printable_name(name))
            elif name in self._parts or Path(name).suffix.lower() in TABLE_SUFFIXES:
                yield name, list(pinned.values())[-1]  # its name makes it a table, and no row
            else:
                raise changed(str(path), f"the file {printable_name(name)} is new")

    def _files_of(self, path: Path, name: str) -> list[str]:
        parts = [Path(name, part).as_posix() for part in parts_of(path / name)]
        self._parts.update(parts)
        return parts or [name]
