"""Input on which a model's answer means little. Each kind of trouble takes one line."""

from collections.abc import Iterator, Sequence

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import OTHER
from flclassificationdata.features.trained import Trained, named, unknown_values
from flclassificationdata.features.written import array_width
from flclassificationdata.names import counted, listed
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.doubts import far_outside
from flclassificationdata.rows import Array

_EXAMPLES = 3


def of_table(table: Table, trained: Trained) -> Iterator[str]:
    """Of a table that `trained` has read."""
    columns = trained.columns
    if not columns:
        return
    values = np.column_stack([column.values(table) for column in columns])
    filled = ~np.isnan(values)
    for k, column in enumerate(columns):
        if column.categories is not None and (
            unknown := unknown_values(column, table.array(column.name))
        ):
            filled[:, k] |= [cell in unknown for cell in table.column(column.name)]
            taken = f"as {OTHER}" if column.has_other else "as empty"
            yield f"unknown values of '{column.name}' count {taken}: {named(unknown)}"
    empty = ~filled.any(axis=1)
    if (~empty).sum() > 1 and (blank := _places(~filled.any(axis=0))):
        yield f"no cell is filled in {listed([repr(columns[k].name) for k in blank], 10)}"
    if empty.any():
        yield _rows(table, empty, "empty in all of the model's columns")

    far, cells = np.zeros(len(table), bool), []
    for column, own in zip(columns, values.T, strict=True):
        if (span := trained.sure_span(column)) and (rows := far_outside(own, span)).any():
            far, row = far | rows, rows.argmax()
            cells.append(
                f"'{column.name}' is {own[row]:g} in row {table.lines[row]} "
                f"(training: about {span[0]:.3g} to {span[1]:.3g})"
            )
    if cells:
        how_many = counted(far.sum(), "row")
        yield f"{how_many} far outside the training data: {listed(cells, _EXAMPLES)}"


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


def of_mail(wordless: Sequence[str]) -> Iterator[str]:
    if wordless:
        count = f"{len(wordless):,} mails" if len(wordless) > 1 else "1 mail"
        yield f"{count} empty of words that the model knows: {listed(wordless, _EXAMPLES)}"


def _rows(table: Table, chosen: Array, what: str) -> str:
    lines = [f"row {table.lines[row]}" for row in _places(chosen)[: _EXAMPLES + 1]]
    return f"{counted(chosen.sum(), 'row')} {what}: {listed(lines, _EXAMPLES)}"


def _places(chosen: Array) -> list[int]:
    return list(map(int, np.flatnonzero(chosen)))
