"""A user's table for analyses: the columns that they name, each as it is, and no label."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import without_codes
from flclassificationdata.features.columns import (
    Column,
    declared_columns,
    entries_for,
    missing_codes,
)
from flclassificationdata.limits import MOST_CLIENTS, check_limit
from flclassificationdata.names import counted, distinct, listed, places_in, value_key
from flclassificationdata.own.checks import (
    Doubt,
    Findings,
    Keys,
    grouped,
    is_as_is,
    named,
    some,
    stop_at,
)
from flclassificationdata.own.checks.sites import largest
from flclassificationdata.own.checks.spellings import without_stray_marks
from flclassificationdata.own.checks.table import column_findings, extreme_cells, swamping_cells
from flclassificationdata.own.conversions import converted
from flclassificationdata.own.dates import column_days, in_period
from flclassificationdata.own.gaps import Gaps, empty_gap_codes
from flclassificationdata.own.identifiers import is_named_as_person
from flclassificationdata.own.persons import Persons, find_persons, person_columns
from flclassificationdata.own.table_columns import MOST_BESIDE, choose_columns
from flclassificationdata.own.table_files import read_tables
from flclassificationdata.own.tables import NO_LABEL, column_named, columns_named, without_gaps
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import coded, quoted
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored

ONE_SITE = "all rows"  # of a table that has no sites: made-up ones would change a stratified fit
SWAMPED = "A cell lies so far from all others that it can decide an estimate, in {}. It is kept."
_ADVICE = " Or list it in data.missing, or write factor() around the column in the formula."


def read_variables(path: Path, settings: DataSettings) -> Stored:
    """`values` is (rows, columns) float64: numbers or positions among categories, or NaN."""
    table, site, dropped = _rows(path, settings)
    codes, found = missing_codes(settings, table.columns), Findings(notes=list(table.notes))
    names = columns_named(table, "formula", settings.columns)
    sites, homes = _sites(table, site, settings, found)
    columns = _typed(table, names, settings, codes, found)
    values = np.column_stack([_values(table, column) for column in columns])
    for place in np.flatnonzero(np.isnan(values).all(axis=0)).tolist():
        raise InputError(f"{table.source}: the column '{names[place]}' is empty.")
    gaps = empty_gap_codes(columns, values, largest(homes, sites), settings.as_is)
    persons = _persons(table, site, settings, codes)
    extremes = extreme_cells(gaps.columns, values, settings.as_is)
    found += Findings(list(_doubts(gaps)), [note.replace("; ", ", ") for note in gaps.notes])
    found += persons.findings
    found += column_findings(
        table, gaps.columns, values, None, None, homes, sites, as_is=settings.as_is
    )
    stop_at(found.doubts, table.source, settings)
    swamped = {place for _, place in swamping_cells(table, gaps.columns, values, extremes)[0]}
    found.warnings += grouped(SWAMPED, [named(names[place]) for place in sorted(swamped)])

    meta: dict[str, Any] = {"kind": "table", "label": None, "classes": [], "sites": sites}
    meta |= {"columns": list(map(asdict, gaps.columns)), "gap_codes": gaps.codes}
    meta |= {"notes": found.notes, "warnings": found.warnings, "dropped": dict(+dropped)}
    if persons.key:
        visits = pd.unique(persons.arrays["persons"] * len(sites) + homes)
        most = int(np.bincount(visits // len(sites)).max())
        meta |= {"person": persons.key, "sites_per_person": most}
    return meta, {"values": values, "sites": homes} | persons.arrays


def _doubts(gaps: Gaps) -> Iterator[Doubt]:
    """A gap drops its row, and 999 may be the last day of follow-up, or 0 a site's dose."""
    for name, codes in gaps.codes.items():
        if open_to_doubt := [code for code in codes if int(code) >= 0]:
            cells = counted(sum(codes[code] for code in open_to_doubt), "cell")
            readings: dict[str, Keys] = {
                "If that means an empty cell": {"missing": [f"{name}={k}" for k in open_to_doubt]},
                "If it is a value": {"as_is": [name]},
            }
            finding = f"The column {named(name)} has {some(open_to_doubt, ' or ')} in {cells}."
            yield Doubt(name, finding, readings)


def _rows(path: Path, settings: DataSettings) -> tuple[Table, str | None, Counter[str]]:
    """Those that the study takes, the column of their sites, and the others by their reason."""
    table, site = read_tables(path, settings)
    given = settings.site and column_named(table, "data.site", settings.site)
    site, dropped = site or given or table.spelling("site"), Counter(table.skipped)
    columns_named(table, "data.as_is", settings.as_is)
    if settings.convert:
        table = converted(table, site, settings.convert, missing_codes(settings, table.columns))
    if time := settings.time and column_named(table, "data.time", settings.time):
        table = table.take(in_period(table.source, column_days(table, time), settings, dropped))
    if site:
        table = without_gaps(table, site, frozenset(), "no site", dropped)
    return table, site, dropped


def _sites(
    table: Table, site: str | None, settings: DataSettings, found: Findings
) -> tuple[list[str], Array]:
    if site is None:
        return [ONE_SITE], np.zeros(len(table), np.int64)
    rows, cells = coded(table.array(site))
    names = distinct(table.column(site))
    if not is_as_is(site, settings.as_is):
        names, notes = without_stray_marks(names, "the sites")
        found.notes += notes
    check_limit(table.source, len(names), "sites", MOST_CLIENTS, "Group them into fewer.")
    return names, np.array(places_in(names, cells), np.int64)[rows]


def _about(settings: DataSettings, names: Sequence[str]) -> DataSettings:
    """With what it declares of these columns alone."""
    keys = ("categories", "fill", "ranges")
    return settings.model_copy(update={k: entries_for(getattr(settings, k), names) for k in keys})


def _typed(
    table: Table,
    names: list[str],
    settings: DataSettings,
    codes: dict[str, list[str]],
    found: Findings,
) -> list[Column]:
    """Every category stays one of its own, however rare. "NA" among them is an empty cell."""
    retyped = columns_named(
        table, "data.categorical", [*(settings.categorical or ()), *(settings.factors or ())]
    )
    declared = declared_columns(settings, table.columns)
    choice = choose_columns(table, names, _about(settings, names), retyped, codes, None)
    columns = []
    for column in choice.columns:
        if column.categories and column.name not in declared:
            is_open = not is_as_is(column.name, settings.as_is)
            empty = [own for own in column.categories if is_open and value_key(own) in NO_LABEL]
            kept = _in_order_of_codes(table, column.name, set(column.categories) - set(empty))
            found.notes += [
                f"In {named(column.name)}, {named(own)} is an empty cell. data.as_is would keep it."
                for own in empty
            ]
            column = Column(column.name, kept, missing=[*column.missing, *empty])
        columns.append(replace(column, fill=None) if column.marks_gaps else column)
    found.notes += [note for note in choice.notes if "of the commonest" not in note]
    return columns


def _in_order_of_codes(table: Table, name: str, levels: set[str]) -> list[str]:
    """Where SPSS or Stata has labelled them, so that the lowest code is the reference."""
    labels = table.codebooks[name]["labels"] if name in table.codebooks else {}
    order = [value_key(labels[code]) for code in distinct(labels.keys()) if code in labels]
    places = {key: place for place, key in enumerate(order)}
    return sorted(distinct(levels), key=lambda level: places.get(value_key(level), len(places)))


def _values(table: Table, column: Column) -> Array:
    values = column.values(table, _ADVICE, np.float64).astype(np.float64, copy=False)
    if column.categories is None:
        return values if column.fill is None else np.where(np.isnan(values), column.fill, values)
    cells = without_codes(table.array(column.name), column.missing)
    for row in np.flatnonzero(np.isnan(values) & ~pd.isna(cells)):
        if value_key(cells[row]) not in {"", *NO_LABEL}:
            raise InputError(
                f"{table.where(table.lines[row])}: the column '{column.name}' holds "
                f"{quoted(cells[row])}, which is not among data.categories: "
                f"{listed(column.categories)}."
            )
    return values


def _persons(
    table: Table, site: str | None, settings: DataSettings, codes: dict[str, list[str]]
) -> Persons:
    """An id is looked for among the other columns too, as it is for a model."""
    given = columns_named(table, "data.person", person_columns(table, settings.person))
    among = (n for k, n in enumerate(table.columns) if k < MOST_BESIDE or is_named_as_person(n))
    names = [name for name in among if name not in (site, *given[-1:])]
    plain = _about(settings, []).model_copy(update={"columns": None})
    choice = choose_columns(table, names, plain, [], codes, None)
    persons = find_persons(table, given, site, "", choice, codes, settings)
    if not given and persons.key:
        return _persons(table, site, settings.model_copy(update={"person": persons.key}), codes)
    persons.findings.notes = [note.partition(" Each person")[0] for note in persons.findings.notes]
    return persons
