"""One party's table: its ids, its features and, at the label holder, its labels.

A party applies `data.exclude`, `data.categorical`, `data.missing` and `data.as_is` to the columns
that it has. Only the label holder applies `data.relabel`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cached import recoded
from flclassificationdata.features.columns import Column, MixedColumns, entries_for, missing_codes
from flclassificationdata.features.trained import Trained
from flclassificationdata.features.written import Written
from flclassificationdata.names import header_key, tidy_header
from flclassificationdata.own.checks import Findings, stop_at
from flclassificationdata.own.checks.table import column_findings
from flclassificationdata.own.gaps import empty_gap_codes
from flclassificationdata.own.labels import numbered
from flclassificationdata.own.mends import Mend, Reading, left_as_text
from flclassificationdata.own.site.mending import mended
from flclassificationdata.own.table_columns import choose_columns
from flclassificationdata.own.tables import column_named, labelled, without_gaps
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.codebooks import as_coded
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.formats import read_unsettled
from flclassificationdata.readers.tables.table import quoted
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored


class PartyFile(NamedTuple):
    """With the site's mends applied."""

    table: Table
    ids: dict[int, str]  # by line
    dropped: Counter[str]
    codes: dict[str, list[str]]  # for gaps, by column


def read_party_table(
    file: PartyFile,
    settings: DataSettings,
    chosen: Sequence[str] | None,
    reading: Reading,
    *,
    holds_labels: bool,
) -> Stored:
    """The `chosen` columns, or else all that can be learnt from."""
    table, ids, dropped, codes = file
    id_column = column_named(table, "data.id", str(settings.id))
    entries = entries_for(settings.missing, table.columns)
    excluded, retyped = _spelled(table, settings.exclude), _spelled(table, settings.categorical)
    as_is = [*(settings.as_is or []), *(n for n in table.columns if reading.mend(n).as_is)]
    settings = settings.model_copy(update={"as_is": as_is, "columns": chosen})
    label, classes, labels, found = None, [], np.zeros(0, np.int64), Findings()
    if holds_labels:
        table, label, found = labelled(table, settings, dropped, codes, also=("y",))
        cells = table.column(label)
        meta, labels, _, of_labels = numbered(table.source, cells, None, settings, (label, None))
        classes = meta["classes"]
        found += of_labels

    names = [name for name in table.columns if name not in (id_column, label, *excluded)]
    copies = [name for name in names if header_key(name) == header_key(settings.label or "label")]
    names = list(chosen or [name for name in names if name not in copies])
    known = labels if holds_labels else None
    choice = choose_columns(table, names, settings, retyped, codes, known)
    columns, notes = choice.columns, [*table.notes, *choice.notes]
    if not chosen:
        notes += [f"The column '{c}' is left out: it may be a copy of the labels." for c in copies]
    if not columns and not holds_labels:
        raise InputError(f"{table.source} has no column to learn from. {' '.join(notes[-5:])}")
    values = np.array([column.values(table) for column in columns]).reshape(-1, len(table)).T
    if columns and not chosen:
        gaps = empty_gap_codes(columns, values, {}, as_is)
        columns, notes = gaps.columns, notes + gaps.notes
        found += column_findings(table, columns, values, known, label, as_is=as_is)
    stop_at(found.doubts, table.source, settings)
    read = list(zip(values.T, columns, strict=True))
    columns = [column.fitted(own) if column.has_other else column for own, column in read]
    x = features(
        columns, [recoded(*pair, c) for pair, c in zip(read, columns, strict=True)], len(table)
    )
    meta = {"ids": [ids[line] for line in table.lines], "columns": list(map(asdict, columns))}
    meta |= {"classes": classes, "dropped": dict(+dropped), "notes": notes + found.notes}
    meta["written"] = Written.of(table).of_columns(columns).stored()
    meta["applied"] = [*entries, *excluded, *retyped, *_spelled(table, as_is)]
    return meta | {"warnings": found.warnings}, {"x": x, "labels": labels}


def party_columns(file: PartyFile, settings: DataSettings) -> list[Column]:
    """What the party's columns seem to be, whether or not each of their cells can be read."""
    table, _, _, codes = file
    idle = _spelled(table, [str(settings.id), str(settings.label), *(settings.exclude or [])])
    names, retyped = (
        [n for n in table.columns if n not in idle],
        _spelled(table, settings.categorical),
    )
    return choose_columns(table, names, settings, retyped, codes, None).columns


def read_party_file(path: Path, settings: DataSettings, reading: Reading) -> PartyFile:
    def codes(names: Sequence[str]) -> dict[str, list[str]]:
        own = settings.model_copy(update={"missing": entries_for(settings.missing, names)})
        return missing_codes(own, names)

    mends = reading.changing(list(reading.columns))
    table, ids, dropped = read_identified(
        path, str(settings.id), settings.encoding_at(path.stem), mends, codes(list(mends))
    )
    changed = _spelled(table, list(mends))
    unmended = [name for name in _spelled(table, settings.as_is) if name not in changed]
    by_line = dict(zip(table.lines, ids, strict=True))
    return PartyFile(as_coded(table, unmended), by_line, dropped, codes(table.columns))


def _spelled(table: Table, names: Sequence[str] | None) -> list[str]:
    return [spelled for name in names or [] if (spelled := table.spelling(name))]


def read_identified(
    path: Path,
    id_column: str,
    encoding: str | None,
    mends: Mapping[str, Mend] | None = None,
    codes: Mapping[str, Sequence[str]] | None = None,
    trained: Trained | None = None,
) -> tuple[Table, list[str], Counter[str]]:
    """The rows that have an id, their ids, and the counts of the others."""
    among = encoding or (trained.encoding if trained else None)
    table = read_unsettled(path, left_as_text(mends or {}, id_column), among).filled()
    table = mended(table, mends, codes or {}, id_column) if mends else table
    table = trained.read(table) if trained else settled(table)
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


def features(columns: Sequence[Column], values: Sequence[Array], rows: int) -> Array:
    """Empty cells stay NaN: a tree learns where to send them."""
    as_read = [replace(column, fill=None, marks_gaps=False) for column in columns]
    return MixedColumns(tuple(as_read)).features(values) if columns else np.zeros((rows, 0), "f4")


def _ids(table: Table, name: str) -> list[str]:
    """Without stray spaces, and without the ".0" that a program adds to whole numbers."""
    ids = (tidy_header(str(cell)) for cell in table.column(name))
    return [key[:-2] if key.endswith(".0") and key[:-2].isdecimal() else key for key in ids]
