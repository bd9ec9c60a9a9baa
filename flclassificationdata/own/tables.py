"""A user's table: its label, its sites, and its features or its column of text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError, NumberLabelError
from flclassificationdata.features.cells import without_codes
from flclassificationdata.features.columns import Column, missing_codes
from flclassificationdata.features.table_text import holds_sentences, rows_as_mail, text_column
from flclassificationdata.features.trained import Trained
from flclassificationdata.features.written import Written
from flclassificationdata.names import (
    header_key,
    listed,
    places_in,
    suggestion,
    value_key,
)
from flclassificationdata.outcomes import MEASURED, QUANTITIES
from flclassificationdata.own.checks import Findings, is_as_is, stop_at
from flclassificationdata.own.checks.copies import find_copies
from flclassificationdata.own.checks.outcomes import numbers_as_labels
from flclassificationdata.own.checks.sites import largest
from flclassificationdata.own.checks.table import column_findings, extreme_cells, swamping_cells
from flclassificationdata.own.column_types import infer_column
from flclassificationdata.own.conversions import converted
from flclassificationdata.own.dates import column_days, in_period
from flclassificationdata.own.gaps import empty_gap_codes
from flclassificationdata.own.labels import numbered, numbered_sites, relabel_readings, relabelled
from flclassificationdata.own.outcomes import read_outcome, strata
from flclassificationdata.own.own_split import split_columns, split_findings
from flclassificationdata.own.persons import Persons, find_persons, person_columns
from flclassificationdata.own.table_columns import ChosenColumns, choose_columns
from flclassificationdata.own.table_files import read_tables
from flclassificationdata.own.texts import mail_rows, word_line
from flclassificationdata.readers.tables import Cell, Table
from flclassificationdata.readers.tables.table import coded, quoted
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored

# A name of the first kind wins. Two of one kind are ambiguous.
LABEL_NAMES = (
    ("label", "labels", "target"),
    ("class", "outcome", "diagnosis", "spam", "is_spam", "spam/ham"),
)
NO_LABEL = frozenset({"na", "n/a", "#n/a", "nan", "null", "?"})
_MOST_FRACTIONS, _MOST_WHOLE_NUMBERS = 10, 50  # different ones, in a column of labels
_NEARLY_ALL = 0.9
_ADVICE = " Or list it in data.missing, or the column in data.categorical."
_FEATURE_KEYS = ("columns", "categories", "fill", "ranges", "categorical", "missing", "person")


@dataclass(frozen=True)
class _Sample:
    """The rows that a study takes of a table, and the columns that are no features."""

    table: Table
    label: str
    site: str | None
    days: Array | None
    others: list[str]  # all but those, and but the excluded ones
    codes: dict[str, list[str]]  # of `data.missing`
    dropped: Counter[str]
    found: Findings
    outcomes: Array | None  # as in `Rows.y`, if they are no classes


def read_own_table(
    path: Path,
    settings: DataSettings,
    *,
    table: Table | None = None,
    trained: Trained | None = None,
) -> Stored:
    """`meta` also names the `label` column, and the `text` column or the feature `columns`.

    Where rows are of persons, the array `persons` numbers each row's from 0, and `person_hashes`
    has a hash of each row's id. A `table` is the path's, read already.
    """
    if settings.folders:
        raise InputError(f"data.folders is for folders of mail, and {path} is a table.")
    table, site = read_tables(path, settings, trained) if table is None else (table, None)
    written = Written.of(table).stored()
    sample = _sample(table, site, settings)
    del table  # if rows were left out, the sample has its own copy of the others
    if text := mail_column(sample.table, sample.others, settings):
        meta, arrays = _as_mail(sample, text, settings)
    else:
        meta, arrays = _as_features(sample, settings)
    return meta | {"written": written, "label": sample.label}, arrays


def _sample(table: Table, site: str | None, settings: DataSettings) -> _Sample:
    """`site` is the column of sites, if the files' names gave one."""
    site = site or (settings.site and column_named(table, "data.site", settings.site))
    columns_named(table, "data.as_is", settings.as_is)
    dropped, codes = Counter(table.skipped), missing_codes(settings, table.columns)
    if settings.convert:
        table = converted(table, site, settings.convert, codes)
    if time := settings.time and column_named(table, "data.time", settings.time):
        dated = column_days(table, time)
        table = table.take(in_period(table.source, dated, settings, dropped))
    table, label, found = labelled(table, settings, dropped, codes)
    if site == label:
        raise InputError(f"data.label and data.site are both the column '{label}'.")
    if site:
        table = without_gaps(table, site, frozenset(), "no site", dropped)
    duration = settings.duration and column_named(table, "data.duration", settings.duration)
    if duration and duration in (label, site):
        raise InputError(f"data.duration: the column '{duration}' holds the labels or the sites.")
    outcomes = None
    if settings.outcome in MEASURED:
        table, outcomes, of_outcome = read_outcome(table, label, duration, settings, codes, dropped)
        found += of_outcome
    person = columns_named(table, "data.person", person_columns(table, settings.person))
    days = column_days(table, time) if time else None
    excluded = columns_named(table, "data.exclude", settings.exclude)
    taken = {label, duration, site, time, *person[-1:], *excluded}
    others = [name for name in table.columns if name not in taken]
    found.notes[:0] = table.notes
    return _Sample(table, label, site, days, others, codes, dropped, found, outcomes)


def _as_mail(sample: _Sample, text: str, settings: DataSettings) -> Stored:
    table, notes = sample.table, sample.found.notes
    stop_at(sample.found.doubts, table.source, settings)
    # Only these, since the labels may be named "subject".
    read = [name for name in sample.others if name == text or header_key(name) == "subject"]
    if unread := [name for name in sample.others if name not in read]:
        notes = [*notes, f"Read as mail, from the column '{text}'. Not read: {listed(unread)}."]
    lines = list(map(word_line, rows_as_mail(table.select(read), text)))
    labels, sites = table.column(sample.label), table.column(sample.site) if sample.site else None
    meta, arrays = mail_rows(
        table.source, lines, labels, sites, settings, sample.dropped, notes, days=sample.days
    )
    return meta | {"text": text}, arrays


def _as_features(sample: _Sample, settings: DataSettings) -> Stored:
    table, label, found, outcomes = sample.table, sample.label, sample.found, sample.outcomes
    meta, classes, homes, of_labels = _numbered(sample, settings)
    splits = split_columns(table, sample.others, settings)
    sample = replace(sample, others=[name for name in sample.others if name not in splits])
    choice, persons = _columns_and_persons(sample, settings, classes)
    values = np.array([_values(table, column) for column in choice.columns]).T
    gaps = empty_gap_codes(choice.columns, values, largest(homes, meta["sites"]), settings.as_is)
    extremes = extreme_cells(gaps.columns, values, settings.as_is)
    found += of_labels
    found += Findings(notes=[*choice.notes, *gaps.notes])
    found += persons.findings
    found += split_findings(splits, persons.arrays.get("persons"))
    found += column_findings(
        table,
        gaps.columns,
        values,
        classes,
        label,
        homes,
        meta["sites"],
        as_is=settings.as_is,
        extremes=extremes,
        outcomes=outcomes,
    )
    stop_at(found.doubts, table.source, settings)

    arrays = {"values": values, "labels": classes, "sites": homes} | persons.arrays
    arrays |= {} if outcomes is None else {"outcomes": outcomes}
    arrays |= {"official_test": next(iter(splits.values()))} if splits else {}
    arrays |= {} if sample.days is None else {"days": sample.days}
    meta |= {"kind": "table", "columns": list(map(asdict, gaps.columns)), "gap_codes": gaps.codes}
    meta["swamping"], swamped = swamping_cells(table, gaps.columns, values, extremes)
    copies = find_copies(values, arrays.get("persons"))
    meta |= {"notes": found.notes + swamped + copies, "warnings": found.warnings}
    meta |= {"dropped": dict(+sample.dropped), "has_copies": bool(copies)}
    if persons.key:
        visits = pd.unique(arrays["persons"] * (sites := homes.max() + 1) + homes)
        meta |= {"person": persons.key, "sites_per_person": int(np.bincount(visits // sites).max())}
    return meta, arrays


def _numbered(
    sample: _Sample, settings: DataSettings
) -> tuple[dict[str, Any], Array, Array, Findings]:
    """As `numbered`, with `strata` in the place of classes where there are none."""
    table, label, site = sample.table, sample.label, sample.site
    sites = table.column(site) if site else None
    if sample.outcomes is None:
        return numbered(table.source, table.column(label), sites, settings, (label, site))
    names, homes, notes = numbered_sites(table.source, len(table), sites, settings, site)
    return {"classes": [], "sites": names}, strata(sample.outcomes), homes, Findings(notes=notes)


def _columns_and_persons(
    sample: _Sample, settings: DataSettings, labels: Array
) -> tuple[ChosenColumns, Persons]:
    """An id that turns out to name persons gives just what `data.person` would."""
    table, codes = sample.table, sample.codes
    given = columns_named(table, "data.person", person_columns(table, settings.person))
    others = [name for name in sample.others if name not in given[-1:]]
    choice = _features(table, others, settings, codes, labels)
    persons = find_persons(table, given, sample.site, sample.label, choice, codes, settings)
    if given or not persons.key:
        return choice, persons
    return _columns_and_persons(sample, settings.model_copy(update={"person": persons.key}), labels)


def labelled(
    table: Table,
    settings: DataSettings,
    dropped: Counter[str],
    codes: dict[str, list[str]],
    also: tuple[str, ...] = (),
) -> tuple[Table, str, Findings]:
    """The rows that have a label, and its column, which may `also` have one of these names."""
    label = column_named(table, "data.label", settings.label or obvious_label(table, also))
    renamed = [old for entry in settings.relabel or [] for old, _ in relabel_readings(entry)]
    words = [*(settings.classes or []), *renamed]
    table = table.keeping(label, words)
    gaps = NO_LABEL - set(map(value_key, words)) | set(map(value_key, codes.get(label, [])))
    table = without_gaps(table, label, gaps, "no label", dropped)
    found = Findings()
    if settings.outcome in QUANTITIES:
        return table, label, found
    is_open = not (settings.classes or is_as_is(label, settings.as_is))
    if is_open and (numbers := table.array(label)).dtype != object:
        rows, cells = coded(numbers)
        as_written = np.array(places_in(renamed, cells))[rows] < 0
        empty, found = numbers_as_labels(label, numbers, as_written)
        table = without_gaps(table, label, frozenset(map(str, empty)), "no label", dropped)
    if not found.doubts:
        _check_labels(table, label, settings)
    return table, label, found


def column_named(table: Table, key: str, name: str) -> str:
    """The column as the table spells it."""
    if (spelled := table.spelling(name)) is not None:
        return spelled
    hint = suggestion(name, table.columns)
    raise InputError(
        f"{key}: {table.source} has no column '{name}'.{hint} It has: {listed(table.columns)}."
        + _how_read(table)
    )


def columns_named(table: Table, key: str, names: Sequence[str] | None) -> list[str]:
    return [column_named(table, key, name) for name in names or []]


def obvious_label(table: Table, also: tuple[str, ...] = ()) -> str:
    found = ([c for c in table.columns if header_key(c) in names] for names in (*LABEL_NAMES, also))
    if len(candidates := next(filter(None, found), [])) != 1:
        raise InputError(
            f"{table.source}: which column holds the labels? Name it with --label, or with "
            f"data.label in a study. The columns are: {listed(table.columns, 100)}."
            + _how_read(table)
        )
    return candidates[0]


def _how_read(table: Table) -> str:
    """A column may be missing because another sheet or header was read."""
    return "".join(f"\nNote: {note}" for note in table.notes)


def without_gaps(
    table: Table, name: str, gaps: frozenset[str], reason: str, dropped: Counter[str]
) -> Table:
    """Without the rows whose cell in this column is empty, or says that it is."""
    places, cells = coded(table.array(name))
    empty = np.array([cell is None or value_key(cell) in {"", *gaps} for cell in cells])
    kept = np.flatnonzero(~empty[places])
    if not len(kept):
        raise InputError(f"{table.source}: the column '{name}' is empty.")
    dropped[reason] += len(table) - len(kept)
    return table.take(kept) if len(kept) < len(table) else table


def _check_labels(table: Table, label: str, settings: DataSettings) -> None:
    places, written = coded(table.array(label))
    cells = list(relabelled(table.source, written[:-1], settings))
    if settings.classes:
        _check_listed(table, label, places, cells, settings.classes, "data.classes")
        return
    values = len({value_key(cell) for cell in cells})
    numbers = {cell for cell in cells if isinstance(cell, int | float)}
    most = _MOST_WHOLE_NUMBERS if all(isinstance(n, int) for n in numbers) else _MOST_FRACTIONS
    if len(numbers) > most or values > max(len(table) / 2, _MOST_FRACTIONS):
        found = (
            f"{table.source}: the label column '{label}' has {values:,} different values in "
            f"{len(table):,} rows, which looks like"
        )
        others = "another column, group the values into classes, or list them all in data.classes."
        if settings.outcome == "survival":
            raise InputError(
                f"{found} no mark of an event. data.label names the column that says whether the "
                "event happened, and data.duration that of the times."
            )
        if not numbers:
            raise InputError(f"{found} ids or free text and not like classes. Name {others}")
        are_counts = most == _MOST_WHOLE_NUMBERS and min(numbers) >= 0
        count = ', or data.outcome = "count" if it counts events' * are_counts
        raise NumberLabelError(
            f"{found} a count or a continuous quantity and not like classes. To predict it, set "
            f'data.outcome = "number"{count}, and model.name = "linear" or "boosting". Otherwise '
            f"name {others}"
        )


def _check_listed(
    table: Table, name: str, rows: Array, cells: list[Cell], names: list[str], key: str
) -> None:
    """`rows` has each row's position among the different `cells`."""
    for code, (cell, place) in enumerate(zip(cells, places_in(names, cells), strict=True)):
        if place < 0 and cell is not None and value_key(cell):
            line = table.lines[np.argmax(rows == code)]
            raise InputError(
                f"{table.where(line)}: the column '{name}' holds {quoted(cell)}, which is "
                f"not among {key}: {listed(names)}."
            )


def mail_column(table: Table, others: list[str], settings: DataSettings) -> str | None:
    """The column that makes the table mail."""
    if settings.text:
        if (text := column_named(table, "data.text", settings.text)) not in others:
            raise InputError(f"data.text: the column '{text}' holds the labels or the sites.")
        return text
    if settings.outcome in MEASURED or any(getattr(settings, key) for key in _FEATURE_KEYS):
        return None
    found = text_column(table, others, any_content=False)
    if not found and any(holds_sentences(table.array(name)) for name in others):
        found = text_column(table, [n for n in others if _matters(table, n)], any_content=False)
    return found


def _matters(table: Table, name: str) -> bool:
    """False for ids, dates and a few stray cells, beside which a column of text stands alone."""
    cells = table.array(name)
    if pd.isna(cells).sum() > _NEARLY_ALL * len(cells):
        return False
    if holds_sentences(cells):
        return True
    column, doubt = infer_column(name, cells)
    return not (doubt or column.has_other)


def _features(
    table: Table,
    others: list[str],
    settings: DataSettings,
    codes: dict[str, list[str]],
    labels: Array,
) -> ChosenColumns:
    names = columns_named(table, "data.columns", settings.columns) or others
    retyped = columns_named(table, "data.categorical", settings.categorical)
    if taken := sorted(set(names) - set(others)):
        raise InputError(
            f"data.columns: '{taken[0]}' holds the labels, the sites or the persons, or is in "
            "data.exclude, data.time or data.duration."
        )
    if unread := sorted(set(retyped) - set(names)):
        raise InputError(f"data.categorical: '{unread[0]}' is not among the columns to learn from.")
    choice = choose_columns(table, names, settings, retyped, codes, labels)
    if not choice.columns:
        raise InputError(
            f"{table.source} has no column to learn from. {' '.join(choice.notes[-5:])} "
            "Name a column of text in data.text, or columns of numbers in data.columns."
        )
    return choice


def _values(table: Table, column: Column) -> Array:
    values = column.values(table, _ADVICE)
    if column.categories is not None and not column.has_other and (lost := np.isnan(values)).any():
        rest = table.select([column.name]).take(np.flatnonzero(lost))
        cells = without_codes(table.array(column.name), column.missing)[lost]
        _check_listed(rest, column.name, *coded(cells), column.categories, "data.categories")
    return values
