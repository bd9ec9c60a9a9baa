"""A table's encoding under an epsilon, which takes from the rows only what noise has chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from flclassificationdata.features.cached import Encoded, encode_columns, rows_digest
from flclassificationdata.features.columns import OTHER, Column, MixedColumns, declared_columns
from flclassificationdata.names import distinct, value_key
from flclassificationdata.rows import Array, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry, joint_digest

_COMMON_CODE = 10  # rows
_CODES = "which numbers are codes for gaps, where data.missing does not list them"


@dataclass(frozen=True)
class Candidates:
    """The training rows' cells in the columns whose categories the settings do not declare."""

    names: Mapping[str, Sequence[str]]  # by column, the categories that occur
    cells: Array  # (rows, columns): a position among those, or NaN
    persons: Array | None  # (rows,)
    digest: str  # of the table, the keys that read it, and which of its rows these are


Chooser: TypeAlias = Callable[[Candidates], Mapping[str, Sequence[str]]]


def encode_privately(table: Entry, rows: Array, settings: DataSettings, choose: Chooser) -> Encoded:
    """`choose` names each undeclared column's categories, and is not called if there is none."""
    found = MixedColumns.load(table.meta).columns
    declared = declared_columns(settings, [column.name for column in found])
    cells = dict(zip((column.name for column in found), table.arrays["values"].T, strict=True))
    open_ended = [c for c in found if c.name not in declared and c.categories is not None]
    cells |= {column.name: without_gap_words(column, cells[column.name]) for column in open_ended}
    chosen: Mapping[str, Sequence[str]] = {}
    if open_ended:
        chosen = choose(candidates_of(table, rows, [(c, cells[c.name]) for c in open_ended]))
    columns = [c if c.name in declared else _blind(c, chosen.get(c.name)) for c in found]
    columns = [_without_rare_codes(c, table.meta["gap_codes"].get(c.name, {})) for c in columns]
    encoded = encode_columns(table, MixedColumns(tuple(columns)), list(cells.values()))
    return replace(encoded, learned=learned) if (learned := learned_codes(table)) else encoded


def candidates_of(table: Entry, rows: Array, columns: Sequence[tuple[Column, Array]]) -> Candidates:
    """Of these columns, each beside its cells in all of the table's rows."""
    persons = table.arrays.get("persons")
    return Candidates(
        # The commonest spelling of a category could turn on one row.
        {column.name: list(map(value_key, column.categories or [])) for column, _ in columns},
        np.column_stack([cells[rows] for _, cells in columns]),
        None if persons is None else persons[rows],
        joint_digest([table.key, rows_digest(rows)]),
    )


def learned_codes(table: Entry) -> tuple[str, ...]:
    """A model's file has this list too, so a code that it does not hold must not show there."""
    counts = (count for codes in table.meta["gap_codes"].values() for count in codes.values())
    return (_CODES,) if max(counts, default=0) >= _COMMON_CODE else ()


def chosen_columns(schema: Schema) -> int:
    """How many columns end in "(other)". Under an epsilon, those are the undeclared ones."""
    pairs = zip(schema.columns or (), schema.roles, strict=False)
    return sum("category" in role and name.endswith(f" = {OTHER}") for name, role in pairs)


def _blind(column: Column, chosen: Sequence[str] | None) -> Column:
    """With nothing of the rows but the column's kind. A model finds its own value for a gap."""
    if chosen is None:
        return replace(column, fill=0.0, marks_gaps=True, reads_limits=True)
    return replace(column, categories=distinct(set(chosen) - {OTHER}), has_other=True)


def _without_rare_codes(column: Column, rows: Mapping[str, int]) -> Column:
    """A code that many rows have is part of the table's format. One that few have quotes them."""
    kept = [code for code in column.missing if rows.get(code, _COMMON_CODE) >= _COMMON_CODE]
    return replace(column, missing=kept)


def without_gap_words(column: Column, values: Array) -> Array:
    """A reader takes "NA" for a category or for a gap by the number of other categories."""
    from flclassificationdata.readers.tables.numbers import is_missing

    gaps = [place for place, name in enumerate(column.categories or []) if is_missing(name)]
    return np.where(np.isin(values, gaps), np.float32(np.nan), values)
