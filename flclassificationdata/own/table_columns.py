"""The columns of a user's table that become features, under the keys that steer the choice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import without_codes
from flclassificationdata.features.columns import COMMONEST, Column, declared_columns
from flclassificationdata.own.checks import is_as_is, named
from flclassificationdata.own.checks.spellings import without_stray_marks
from flclassificationdata.own.column_types import categorical, infer_column, speaks_of_ids
from flclassificationdata.own.identifiers import is_named_as_id
from flclassificationdata.readers.tables import Table
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

MOST_BESIDE = 100  # the first columns, where ids and a person's traits stand


@dataclass
class ChosenColumns:
    beside: dict[str, Array]  # the columns in which a person's traits were looked for
    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ids: dict[str, Array] = field(default_factory=dict)  # left out, and perhaps of persons


def choose_columns(
    table: Table,
    names: Sequence[str],
    settings: DataSettings,
    retyped: Sequence[str],
    codes: dict[str, list[str]],
    labels: Array | None,
) -> ChosenColumns:
    """Among `names`. Those `retyped` hold categories, and `codes` mean an empty cell."""
    cells = {name: without_codes(table.array(name), codes.get(name, [])) for name in names}
    declared = declared_columns(settings, names)
    choice = ChosenColumns(dict(islice(cells.items(), MOST_BESIDE)))
    choice.beside |= {} if labels is None else {"": labels}
    for place, (name, own) in enumerate(cells.items()):
        as_is = is_as_is(name, settings.as_is)
        if name in declared:
            column, doubt = declared[name], None
            if name in retyped and column.categories is None:
                key = "data.ranges" if column.bounds else "data.fill"
                raise InputError(f"{key}: '{name}' is in data.categorical, so it takes none.")
        elif name in retyped:
            column, doubt = categorical(name, own), None
        else:
            beside = choice.beside.values() if place < MOST_BESIDE else ()
            column, doubt = infer_column(name, own, [c for c in beside if c is not own])
            if settings.columns:
                column, doubt = _wanted(column, doubt, own), None
            elif as_is and doubt and own.dtype != object and not is_named_as_id(name):
                column, doubt = Column(name), None
        if column.categories and not (doubt or as_is or name in declared):
            kept, notes = without_stray_marks(column.categories, f"the values of {named(name)}")
            column = replace(column, categories=kept)
            choice.notes += notes
        if doubt is None:
            choice.columns.append(replace(column, missing=codes.get(name, [])))
            choice.notes += _reading_notes(column, own, asked=name in retyped or name in declared)
        else:
            choice.notes.append(f"The column '{name}' is left out: it {doubt}.")
            if speaks_of_ids(doubt):
                choice.ids[name] = own
    return choice


def _wanted(column: Column, doubt: str | None, cells: Array) -> Column:
    """`data.columns` keeps numbers as numbers, and categories if they repeat enough."""
    if cells.dtype != object:
        return Column(column.name)
    if doubt and column.categories is not None and (column.has_other or "ids" not in doubt):
        raise InputError(
            f"data.columns: '{column.name}' {doubt}. Remove it, turn it into numbers, or name it "
            "in data.categorical."
        )
    return column


def _reading_notes(column: Column, cells: Array, *, asked: bool) -> list[str]:
    if column.has_other:
        return [
            f"The column '{column.name}' has {len(column.categories or []):,} different values: "
            f"up to {COMMONEST} of the commonest are categories, and the rest count as one."
        ]
    if column.categories is not None and cells.dtype != object and not asked:
        return [f"The column '{column.name}' is named like a code, so its numbers are categories."]
    return []
