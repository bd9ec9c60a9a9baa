"""The checks of an experiment, on a real site's rows.

A review acts on a finding with one right reading, and its approval pins that. One with two is a
misfit. So is one that first shows under an approval, since no row may change how others are read.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flclassificationdata.features.cells import retyped
from flclassificationdata.features.columns import Column
from flclassificationdata.names import header_key
from flclassificationdata.own.checks import Doubt, some
from flclassificationdata.own.checks.copies import find_copies
from flclassificationdata.own.checks.persons import repeating_id
from flclassificationdata.own.checks.table import column_findings, extreme_cells, swamping_cells
from flclassificationdata.own.column_types import infer_column, speaks_of_ids
from flclassificationdata.own.identifiers import is_named_as_person
from flclassificationdata.own.site.columns import AS_IS, SiteColumns
from flclassificationdata.own.table_columns import MOST_BESIDE
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.rows import Array, Arrays

_REVIEW_AGAIN = "That was not so when the study was approved."


def repeating_person(columns: SiteColumns, named: Sequence[str], label: str) -> str | None:
    """The file's column of persons, where the study has none. It reads the `named` columns."""
    form = columns.reading.form
    if not columns.decides and form and form.person:
        return form.person if columns.has(form.person) else None
    if not (name := _repeating(columns, named, label)):
        return None
    found = f"The column '{name}' looks like an id, and {columns.repeats(columns.ids(name))}."
    if read := [own for own in named if header_key(columns.own_name(own)) == header_key(name)]:
        advice = "If these are persons, the study must move it from data.columns to data.person."
        columns.misfits.add(read[0], f"{found} {advice} Otherwise say so here.", as_is=True)
    elif not columns.decides:
        columns.misfits.add(name, f"{found} {_REVIEW_AGAIN}")
    else:
        columns.notes.append(
            f"{found} It is taken for the person, whose rows stay together. An approval pins that."
        )
        return name
    return None


def _repeating(columns: SiteColumns, named: Sequence[str], label: str) -> str | None:
    files, mended = columns.files, [*named, *columns.reading.columns]
    every = files.all[0].table.columns
    names = [n for k, n in enumerate(every) if k < MOST_BESIDE or is_named_as_person(n)]
    names = [name for name in dict.fromkeys(names) if not files.lacking(name)]
    settled = {
        header_key(columns.own_name(n)) for n in mended if n == label or columns.mend(n).as_is
    }
    beside = dict(zip(names, map(_typed, files.as_written(names).arrays), strict=True))
    beside = {name: cells[columns.kept] for name, cells in beside.items()}

    def is_id(name: str) -> bool:
        if header_key(name) in settled or columns.mend(name).as_is:
            return False
        if is_named_as_person(name) or header_key(name) in columns.taken:
            return is_named_as_person(name)
        others = [cells for other, cells in beside.items() if other != name]
        return speaks_of_ids(infer_column(name, beside[name], others)[1])

    ids = {name: cells for name, cells in beside.items() if is_id(name)}
    return repeating_id(ids, list(beside.values()), np.zeros(columns.kept.sum(), np.int64))


def _typed(cells: Array) -> Array:
    return retyped(cells, lambda cell: None if is_missing(cell) else cell)


def has_copies(columns: SiteColumns, values: Array) -> bool:
    form = columns.reading.form
    if not columns.decides and form and form.copies:
        return True
    if (found := find_copies(values, None)) and not columns.decides:
        columns.misfits.add("", f"The file has copies of rows. {_REVIEW_AGAIN}")
    columns.notes += found
    return bool(found)


def of_columns(
    columns: SiteColumns, declared: Sequence[Column], arrays: Arrays, label: str
) -> dict[str, Any]:
    """The `warnings`, and the cells that are `swamping`. Each doubt becomes a misfit."""
    names, rows = [column.name for column in declared], np.flatnonzero(columns.kept)
    values, labels, outcomes = arrays["values"], arrays.get("labels"), arrays.get("outcomes")
    table = columns.files.as_written(list(map(columns.own_name, names)))
    own = [
        columns.unconverted[name][rows] if name in columns.unconverted else cells
        for name, cells in zip(names, values.T, strict=True)
    ]
    as_is = [name for name in names if columns.mend(name).as_is]
    table = replace(table, columns=names).take(rows)
    found = column_findings(
        table, declared, np.column_stack(own), labels, label, as_is=as_is, outcomes=outcomes
    )
    for doubt in found.doubts:
        _add(columns, doubt)
    swamping, notes = swamping_cells(
        table, declared, values, extreme_cells(declared, values, as_is)
    )
    columns.notes += notes
    return {"warnings": found.warnings, "swamping": swamping}


def _add(columns: SiteColumns, doubt: Doubt) -> None:
    name, *_, (condition, keys), (other, _) = doubt.column, *doubt.readings.items()
    if codes := [entry[len(name) + 1 :] for entry in keys.get("missing", ())]:
        advice = f"The lines below empty {some(codes)}. {AS_IS}"
        columns.misfits.add(name, f"{doubt.finding} {advice}", recode=dict.fromkeys(codes, ""))
    else:
        advice = f"{condition}, the study must leave it out of data.columns. {other}, say so here."
        columns.misfits.add(name, f"{doubt.finding} {advice}", as_is=True)
