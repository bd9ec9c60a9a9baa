"""A site's tables for analyses: the study's columns, each as it is, and no label."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.features.columns import Column, missing_codes, remote_columns
from flclassificationdata.names import header_key, places_in
from flclassificationdata.own.checks import grouped, named
from flclassificationdata.own.mends import PinnedForm, Reading
from flclassificationdata.own.persons import numbered_persons
from flclassificationdata.own.site import findings
from flclassificationdata.own.site.columns import SiteColumns
from flclassificationdata.own.site.files import Files
from flclassificationdata.own.site.misfits import Misfits
from flclassificationdata.own.site.tables import days_in_period
from flclassificationdata.own.variables import SWAMPED
from flclassificationdata.readers.tables import Cell
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored


def declared_variables(settings: DataSettings) -> list[Column]:
    """A gap stays a gap, unless `data.fill` names its column."""
    columns = remote_columns(settings).columns
    return [replace(own, fill=None) if own.marks_gaps else own for own in columns]


def read_site_variables(path: Path, settings: DataSettings, reading: Reading) -> Stored:
    """As `read_variables`, with what `read_site_tables` adds to the meta."""
    declared = declared_variables(settings)
    names = [*(settings.columns or []), *filter(None, [settings.person])]

    def is_row(cells: dict[str, Cell]) -> bool:
        own = (cells.get(header_key(reading.mend(c.name).name or c.name)) for c in declared)
        return any(map(_is_value, declared, own))

    files = Files(path, settings, reading, is_row)
    wanted = [*names, *filter(None, [settings.time])]
    columns = SiteColumns(files, reading, wanted, Misfits(reading), settings.as_is)
    days = {"days": days_in_period(columns, settings)} if settings.time else {}
    decides, columns.decides = columns.decides, False  # a gap drops its row, so the steward does
    values = np.column_stack([_values(columns, column)[columns.kept] for column in declared])
    columns.decides = decides
    meta: dict[str, Any] = {"kind": "table", "columns": list(map(asdict, declared)), "warnings": []}
    arrays: Arrays = {name: own[columns.kept] for name, own in days.items()} | {"values": values}
    person = None
    if settings.person:
        codes = missing_codes(settings, names).get(settings.person, [])
        arrays |= numbered_persons(columns.persons(settings.person, codes)[columns.kept])
    else:  # the review then refuses the study, whose standard errors would be wrong
        person = findings.repeating_person(columns, names, "")
    if not columns.misfits:
        meta["warnings"] = _warnings(columns, declared, values)
    formats = {file.name: file.pinned() for file in files.all}
    form = PinnedForm(files=formats, recoded=columns.recoded, person=person)
    meta |= {"form": form.model_dump(), "misfits": columns.misfits.listed()}
    meta |= {"notes": files.notes + columns.notes, "dropped": dict(+columns.dropped)}
    return meta, {} if columns.misfits else arrays


def _is_value(column: Column, cell: Cell) -> bool:
    return places_in(column.categories, [cell]) != [-1] if column.categories else is_number(cell)


def _values(columns: SiteColumns, column: Column) -> Array:
    if column.categories is not None:
        return columns.categories(column)
    values = columns.numbers(column)
    return values if column.fill is None else np.where(np.isnan(values), column.fill, values)


def _warnings(columns: SiteColumns, declared: list[Column], values: Array) -> list[str]:
    """A model takes a swamping cell for empty, and its note says so. An analysis keeps it."""
    notes = list(columns.notes)
    found = findings.of_columns(columns, declared, {"values": values}, "")
    columns.notes, places = notes, sorted({place for _, place in found["swamping"]})
    return [*found["warnings"], *grouped(SWAMPED, [named(declared[k].name) for k in places])]
