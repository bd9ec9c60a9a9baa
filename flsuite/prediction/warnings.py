"""Input on which a model's answer means little. Each kind of trouble takes one line."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import OTHER
from flclassificationdata.features.trained import Trained, add_counts, named, unknown_values
from flclassificationdata.features.written import array_width
from flclassificationdata.names import counted, listed
from flclassificationdata.readers.tables.doubts import far_outside
from flclassificationdata.readers.tables.table import Cell, Table, coded

_EXAMPLES = 3


@dataclass
class Some:
    """How many rows or mails are of a kind, and the first of them."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, count: int, names: Iterable[str]) -> None:
        self.count += count
        self.first += islice(names, _EXAMPLES + 1 - len(self.first))

    def said(self, noun: str, what: str) -> Iterator[str]:
        if self.count:
            yield f"{counted(self.count, noun)} {what}: {listed(self.first, _EXAMPLES)}"


class TableWarnings:
    """Of the blocks of a table that `trained` has read."""

    def __init__(self, trained: Trained) -> None:
        self.trained, self.rows, self.empty, self.far_rows = trained, 0, Some(), 0
        self.unknown = {column.name: Counter[Cell]() for column in trained.columns}
        self.filled: set[str] = set()  # the columns that have a cell
        self.far: dict[str, str] = {}  # by column, its first number far outside the training range

    def add(self, table: Table) -> Self:
        empty, far = np.full(len(table), bool(self.trained.columns)), np.zeros(len(table), bool)
        for column in self.trained.columns:
            name, values = column.name, column.values(table)
            filled = ~np.isnan(values)
            if column.categories is not None and (
                unknown := unknown_values(column, table.array(name))
            ):
                places, cells = coded(table.array(name))
                filled |= np.array([cell in unknown for cell in cells])[places]
                add_counts(self.unknown[name], unknown)
            if (span := self.trained.sure_span(column)) and (
                own := far_outside(values, span)
            ).any():
                far, row = far | own, own.argmax()
                self.far.setdefault(
                    name,
                    f"'{name}' is {values[row]:g} in row {table.lines[row]} "
                    f"(training: about {span[0]:.3g} to {span[1]:.3g})",
                )
            empty &= ~filled
            self.filled |= {name} if filled.any() else set()
        self.rows, self.far_rows = self.rows + len(table), self.far_rows + int(far.sum())
        self.empty.add(int(empty.sum()), (f"row {table.lines[k]}" for k in np.flatnonzero(empty)))
        return self

    def __iter__(self) -> Iterator[str]:
        columns = self.trained.columns
        for column in columns:
            if unknown := self.unknown[column.name]:
                taken = f"as {OTHER}" if column.has_other else "as empty"
                yield f"unknown values of '{column.name}' count {taken}: {named(unknown)}"
        blank = [repr(column.name) for column in columns if column.name not in self.filled]
        if blank and self.rows - self.empty.count > 1:
            yield f"no cell is filled in {listed(blank, 10)}"
        yield from self.empty.said("row", "empty in all of the model's columns")
        cells = [self.far[column.name] for column in columns if column.name in self.far]
        yield from Some(self.far_rows, cells).said("row", "far outside the training data")


def of_array(table: Table, trained: Trained) -> Iterator[str]:
    """An array's columns go by their places, so one too many may have shifted the others."""
    width, names = array_width(table), [column.name for column in trained.columns]
    if (before := trained.written.width) and width > before:
        raise InputError(
            f"{table.source}: x has {width:,} columns, and in training it had {before:,}. Give "
            "the same columns, in the same order."
        )
    if not before and f"x{width - 1}" not in names:
        yield f"x has {width:,} columns, and the last that the model reads is {names[-1]}"
