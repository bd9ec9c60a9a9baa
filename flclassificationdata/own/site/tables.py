"""A site's tables as the rows of a study: features, or mail."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import missing_codes, remote_columns
from flclassificationdata.features.table_text import rows_as_mail, text_column
from flclassificationdata.names import header_key
from flclassificationdata.outcomes import MEASURED, QUANTITIES
from flclassificationdata.own.dates import in_period
from flclassificationdata.own.mends import Mend, PinnedForm, Reading
from flclassificationdata.own.outcomes import strata
from flclassificationdata.own.persons import numbered_persons
from flclassificationdata.own.site import LABEL, findings
from flclassificationdata.own.site.cells import CellReader
from flclassificationdata.own.site.columns import SiteColumns, has_label, label_reader
from flclassificationdata.own.site.files import Files
from flclassificationdata.own.site.mail import mail_arrays
from flclassificationdata.own.site.misfits import Misfits
from flclassificationdata.own.tables import (
    LABEL_NAMES,
    mail_column,
    obvious_label,
)
from flclassificationdata.own.texts import word_line
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored


def read_site_tables(path: Path, settings: DataSettings, reading: Reading) -> Stored:
    label = settings.label or LABEL
    named = [*(settings.columns or []), label, *filter(None, [settings.duration, settings.person])]
    is_number = settings.outcome in QUANTITIES
    levels = None if is_number else label_reader(settings, reading.mend(label), label, named)
    own = reading.mend(label).name or settings.label
    usual = [name for names in LABEL_NAMES for name in names]
    files = Files(path, settings, reading, has_label(levels, [own] if own else usual))
    if not own:  # a study of mail need not name it
        mend = reading.mend(label).model_copy(update={"name": obvious_label(files.all[0].table)})
        reading = reading.model_copy(update={"columns": {label: mend} | _others(reading, label)})
    wanted = [*named, *filter(None, [settings.time, settings.text])]
    columns = SiteColumns(files, reading, wanted, Misfits(reading), settings.as_is)
    arrays = {"days": days_in_period(columns, settings)} if settings.time else {}
    if settings.outcome in MEASURED:
        arrays["outcomes"] = columns.outcomes(label, settings, named)
    else:
        arrays["labels"] = columns.labels(label, settings, named)
    if not columns.kept.any() and not columns.misfits:
        columns.misfits.add(label, f"No row has a label in the column '{label}'.")
    meta: dict[str, Any] = {
        "classes": settings.classes if "labels" in arrays else [],
        "warnings": [],
    }
    if settings.remote == "mail":
        meta, arrays = _mail(columns, settings, meta, arrays)
    else:
        meta, arrays = _features(columns, settings, meta, arrays, named)
    found = {key: meta[key] for key in ("text", "person", "copies") if key in meta}
    formats = {file.name: file.pinned() for file in files.all}
    form = PinnedForm(files=formats, recoded=columns.recoded, **found)
    meta |= {"form": form.model_dump(), "misfits": columns.misfits.listed()}
    meta |= {"notes": files.notes + columns.notes, "dropped": dict(+columns.dropped)}
    return meta, {} if columns.misfits else arrays


def _others(reading: Reading, name: str) -> dict[str, Any]:
    return {k: mend for k, mend in reading.columns.items() if header_key(k) != header_key(name)}


def days_in_period(columns: SiteColumns, settings: DataSettings) -> Array:
    """Keeps only the rows of the study's period."""
    if (days := columns.days(str(settings.time))) is None:
        return np.zeros(len(columns.kept), np.int64)
    try:
        inside = in_period(columns.files.rows.source, days, settings, columns.dropped)
        columns.kept &= np.isin(np.arange(len(days)), inside)
    except InputError as error:
        columns.misfits.add(str(settings.time), str(error))
    return days


def _features(
    columns: SiteColumns,
    settings: DataSettings,
    meta: dict[str, Any],
    arrays: Arrays,
    named: list[str],
) -> Stored:
    declared, kept = remote_columns(settings).columns, columns.kept
    read = [
        columns.numbers(column) if column.categories is None else columns.categories(column)
        for column in declared
    ]
    values = np.column_stack([own[kept].astype(np.float32) for own in read])
    if person := settings.person:
        ids = columns.persons(person, missing_codes(settings, named).get(person, []))
    elif person := findings.repeating_person(columns, named, str(settings.label)):
        meta["person"] = person
        ids = columns.files.cells(person, reader := CellReader(Mend()), ids=True).read(
            reader.person
        )[0]
    if columns.misfits:
        return meta, {}
    outcomes = arrays.pop("outcomes")[kept] if "outcomes" in arrays else None
    arrays = {name: array[kept].astype(np.int64) for name, array in arrays.items()}
    arrays |= {} if outcomes is None else {"outcomes": outcomes, "labels": strata(outcomes)}
    arrays |= {"values": values, "sites": np.zeros(kept.sum(), np.int64)}
    if person and not settings.test_since:
        arrays |= numbered_persons(ids[kept])
    elif not (person or settings.test_since) and settings.split != "grouped":
        meta["copies"] = findings.has_copies(columns, values)
    meta |= findings.of_columns(columns, declared, arrays, str(settings.label))
    columns_read = list(map(asdict, declared))
    return meta | {"kind": "table", "columns": columns_read}, arrays


def _mail(
    columns: SiteColumns, settings: DataSettings, meta: dict[str, Any], arrays: Arrays
) -> Stored:
    files, form = columns.files, columns.reading.form
    if settings.domains:
        raise InputError(
            f"data.domains needs mail with headers, and {files.rows.source} is a table."
        )
    table = files.all[0].table
    others = [name for name in table.columns if header_key(name) not in columns.taken]
    text = settings.text or (form and form.text)
    text = (
        text or text_column(table, others, any_content=True) or mail_column(table, others, settings)
    )
    text = text or "text"
    if not columns.has(text) or columns.misfits:
        return meta, {}
    own = columns.own_name(text)
    read = [own, *(n for n in others if header_key(n) == "subject" != header_key(own))]
    if lacking := files.lacking(read[-1]):
        raise InputError(f"{lacking[0].table.source} has no column '{read[-1]}', as the others do.")
    rows = np.flatnonzero(columns.kept)
    lines = list(map(word_line, rows_as_mail(files.as_written(read).take(rows), own)))
    days = arrays["days"][rows].tolist() if settings.time else [0] * len(rows)
    labels = arrays["labels"][rows].astype(int).tolist()
    arrays = mail_arrays(lines, labels, [""] * len(rows), days, settings, columns.dropped)
    if not len(arrays["labels"]):
        columns.misfits.add(text, f"No mail in the column '{text}' has a word.")
    return meta | {"kind": "mail", "text": settings.text or table.spelling(text) or text}, arrays
