"""One party's table: its ids, its features and, at the label holder, its labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flclassificationdata.cache import Stored
from flclassificationdata.columns import Column
from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, tidy_header
from flclassificationdata.own.labels import number_rows
from flclassificationdata.own.survey import survey
from flclassificationdata.own.tables import column_named, labelled, without_gaps
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.tables import Table, read_table
from flclassificationdata.tables.table import quoted


def read_party_table(
    path: Path, settings: DataSettings, chosen: Sequence[str] | None, *, holds_labels: bool
) -> Stored:
    """The `chosen` columns, or else all that can be learnt from."""
    table, _, dropped = read_identified(path, str(settings.id))
    id_column = column_named(table, "data.id", str(settings.id))
    label, classes, labels = None, [], np.zeros(0, np.int64)
    if holds_labels:
        table, label = labelled(table, settings, dropped, also=("y",))
        meta, labels, _ = number_rows(table.source, table.column(label), None, settings)
        classes = meta["classes"]

    columns, notes = [], list(table.notes)
    for name in chosen or [name for name in table.columns if name not in (id_column, label)]:
        column, doubt = survey(name, table.column(name))
        if header_key(name) == header_key(settings.label or "label"):
            doubt = "may be a copy of the labels"
        if doubt and not chosen:
            notes.append(f"The column '{name}' is left out: it {doubt}.")
        else:
            columns.append(column)
    if not columns and not holds_labels:
        raise InputError(f"{table.source} has no column to learn from. {' '.join(notes[-5:])}")
    meta = {"ids": _ids(table, id_column), "columns": list(map(asdict, columns))}
    meta |= {"classes": classes, "dropped": dict(+dropped), "notes": notes}
    return meta, {"x": features(table, columns), "labels": labels}


def read_identified(path: Path, id_column: str) -> tuple[Table, list[str], Counter[str]]:
    """The rows that have an id, their ids, and the counts of the others."""
    table = read_table(path, verbatim=id_column).filled()
    name, dropped = column_named(table, "data.id", id_column), Counter(table.skipped)
    table = without_gaps(table, name, frozenset(), "no id", dropped)
    ids, lines = _ids(table, name), dict[str, int]()
    for line, key in zip(table.lines, ids, strict=True):
        if (first := lines.setdefault(key, line)) != line:
            raise InputError(
                f"{table.source}: rows {first} and {line} have the same id, {quoted(key)}. "
                "Each id must be there once."
            )
    return table, ids, dropped


def features(table: Table, columns: Sequence[Column]) -> Array:
    """Empty cells stay NaN: a tree learns where to send them."""
    parts = [np.zeros((len(table.rows), 0))]
    for column in columns:
        values = column.values(table)
        parts += [values] if column.categories is None else column.features(values)
    return np.column_stack(parts).astype(np.float32)


def _ids(table: Table, name: str) -> list[str]:
    """Without stray spaces, and without the ".0" that a program adds to whole numbers."""
    ids = (tidy_header(str(cell)) for cell in table.column(name))
    return [key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key for key in ids]
