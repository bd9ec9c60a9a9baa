"""A user's table: its label, its sites, and its features or its column of text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from flclassificationdata.cache import Stored
from flclassificationdata.columns import Column, declared_columns, remote_columns
from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, places_in, suggestion, value_key
from flclassificationdata.own.labels import number_rows
from flclassificationdata.own.survey import survey
from flclassificationdata.own.texts import mail_rows, word_line
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.table_mail import holds_sentences, rows_as_mail, text_column
from flclassificationdata.tables import Cell, Table, read_table
from flclassificationdata.tables.table import quoted

# A name of the first kind wins. Two of one kind are ambiguous.
_LABEL_NAMES = (
    ("label", "labels", "target"),
    ("class", "outcome", "diagnosis", "spam", "is_spam", "spam/ham"),
)
_NO_LABEL = frozenset({"na", "n/a", "#n/a", "nan", "null", "?"})
_MOST_FRACTIONS, _MOST_WHOLE_NUMBERS = 10, 50  # different ones, in a column of labels
_NEARLY_ALL = 0.9


def read_own_table(path: Path, settings: DataSettings) -> Stored:
    """`meta` also names the `label` column, and the `text` column or the feature `columns`."""
    if settings.folders:
        raise InputError(f"data.folders is for folders of mail, and {path} is a table.")
    table = read_table(path).filled()
    dropped = Counter(table.skipped)
    table, label = labelled(table, settings, dropped)
    site = settings.site and column_named(table, "data.site", settings.site)
    if site == label:
        raise InputError(f"data.label and data.site are both the column '{label}'.")
    if site:
        table = without_gaps(table, site, frozenset(), "no site", dropped)

    labels, sites = table.column(label), table.column(site) if site else None
    others = [name for name in table.columns if name not in (label, site)]
    notes = list(table.notes)
    if text := _text(table, others, settings):
        if unread := [name for name in others if name != text and header_key(name) != "subject"]:
            notes.append(f"Read as mail, from the column '{text}'. Not read: {listed(unread)}.")
        read = [name for name in others if name not in unread]  # the labels may be named "subject"
        rows = [list(row) for row in zip(*map(table.column, read), strict=True)]
        lines = list(map(word_line, rows_as_mail(replace(table, columns=read, rows=rows), text)))
        meta, arrays = mail_rows(table.source, lines, labels, sites, settings, dropped, notes)
        return meta | {"label": label, "text": text}, arrays

    columns = _features(table, others, settings, notes)
    meta, classes, homes = number_rows(table.source, labels, sites, settings)
    meta |= {"kind": "table", "dropped": dict(+dropped), "notes": notes, "label": label}
    meta["columns"] = list(map(asdict, columns))
    values = np.column_stack([_values(table, column) for column in columns])
    return meta, {"values": values, "labels": classes, "sites": homes}


def labelled(
    table: Table, settings: DataSettings, dropped: Counter[str], also: tuple[str, ...] = ()
) -> tuple[Table, str]:
    """The rows that have a label, and its column, which may `also` have one of these names."""
    label = column_named(table, "data.label", settings.label or _obvious_label(table, also))
    table = table.keeping(label, settings.classes or [])
    gaps = _NO_LABEL - set(map(value_key, settings.classes or []))
    table = without_gaps(table, label, gaps, "no label", dropped)
    _check_labels(table, label, settings)
    return table, label


def column_named(table: Table, key: str, name: str) -> str:
    """The column as the table spells it."""
    spelled = {header_key(column): column for column in table.columns}
    if header_key(name) in spelled:
        return spelled[header_key(name)]
    hint = suggestion(name, table.columns)
    raise InputError(
        f"{key}: {table.source} has no column '{name}'.{hint} It has: {listed(table.columns)}."
    )


def _obvious_label(table: Table, also: tuple[str, ...]) -> str:
    found = (
        [c for c in table.columns if header_key(c) in names] for names in (*_LABEL_NAMES, also)
    )
    if len(candidates := next(filter(None, found), [])) != 1:
        raise InputError(
            f"{table.source}: which column holds the labels? Name it with --label, or with "
            f"data.label in a study. The columns are: {listed(table.columns, 100)}."
        )
    return candidates[0]


def without_gaps(
    table: Table, name: str, gaps: frozenset[str], reason: str, dropped: Counter[str]
) -> Table:
    """Without the rows whose cell in this column is empty, or says that it is."""
    cells = table.column(name)
    empty = {cell for cell in set(cells) if cell is None or value_key(cell) in {"", *gaps}}
    kept = [row for row, cell in enumerate(cells) if cell not in empty]
    if not kept:
        raise InputError(f"{table.source}: the column '{name}' is empty.")
    dropped[reason] = len(cells) - len(kept)
    return replace(table, rows=[table.rows[i] for i in kept], lines=[table.lines[i] for i in kept])


def _check_labels(table: Table, label: str, settings: DataSettings) -> None:
    cells = table.column(label)
    if settings.classes:
        _check_listed(table, label, cells, settings.classes, "data.classes")
        return
    values = len({value_key(cell) for cell in set(cells)})
    numbers = {cell for cell in cells if isinstance(cell, int | float)}
    most = _MOST_WHOLE_NUMBERS if all(isinstance(n, int) for n in numbers) else _MOST_FRACTIONS
    if len(numbers) > most or values > max(len(cells) / 2, _MOST_FRACTIONS):
        what = "a continuous quantity" if numbers else "ids or free text"
        raise InputError(
            f"{table.source}: the label column '{label}' has {values:,} different values in "
            f"{len(cells):,} rows, which looks like {what} and not like classes. Name another "
            "column, group the values into classes, or list them all in data.classes."
        )


def _check_listed(table: Table, name: str, cells: list[Cell], names: list[str], key: str) -> None:
    for line, cell, place in zip(table.lines, cells, places_in(names, cells), strict=True):
        if place < 0 and cell is not None and value_key(cell):
            raise InputError(
                f"{table.source}, row {line}: the column '{name}' holds {quoted(cell)}, which is "
                f"not among {key}: {listed(names)}."
            )


def _text(table: Table, others: list[str], settings: DataSettings) -> str | None:
    """The column that makes the table mail."""
    if settings.text:
        if (text := column_named(table, "data.text", settings.text)) not in others:
            raise InputError(f"data.text: the column '{text}' holds the labels or the sites.")
        return text
    if settings.columns or settings.categories or settings.fill:
        return None
    found = text_column(table, others, any_content=settings.remote == "mail")
    if not found and any(holds_sentences(table.column(name)) for name in others):
        found = text_column(table, [n for n in others if _matters(table, n)], any_content=False)
    if found or not settings.remote:
        return found
    raise InputError(f"{table.source}: which column holds the mail? Name it in data.text.")


def _matters(table: Table, name: str) -> bool:
    """False for ids, dates and a few stray cells, beside which a column of text stands alone."""
    cells = table.column(name)
    if cells.count(None) > _NEARLY_ALL * len(cells):
        return False
    return holds_sentences(cells) or survey(name, cells)[1] is None


def _features(
    table: Table, others: list[str], settings: DataSettings, notes: list[str]
) -> Sequence[Column]:
    names = [column_named(table, "data.columns", name) for name in settings.columns or others]
    if taken := [name for name in names if name not in others]:
        raise InputError(f"data.columns: '{taken[0]}' holds the labels or the sites.")
    if settings.remote:
        return remote_columns(settings).columns
    declared, columns = declared_columns(settings, names), []
    for name in names:
        column, doubt = (
            (declared[name], None) if name in declared else survey(name, table.column(name))
        )
        if doubt is None or (settings.columns and column.categories is None):
            columns.append(column)
        elif settings.columns:
            raise InputError(
                f"data.columns: '{name}' {doubt}. Remove it, turn it into numbers, or list its "
                "values in data.categories."
            )
        else:
            notes.append(f"The column '{name}' is left out: it {doubt}.")
    if not columns:
        raise InputError(
            f"{table.source} has no column to learn from. {' '.join(notes[-5:])} "
            "Name a column of text in data.text, or columns of numbers in data.columns."
        )
    return columns


def _values(table: Table, column: Column) -> Array:
    if column.categories is not None:
        cells = table.column(column.name)
        _check_listed(table, column.name, cells, column.categories, "data.categories")
    return column.values(table, " If the column holds categories, list them in data.categories.")
