"""Each row's person: by `data.person`, or by an id that repeats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import without_codes
from flclassificationdata.names import name_hashes, value_key
from flclassificationdata.own.checks import Doubt, Findings, Keys, is_as_is, named
from flclassificationdata.own.checks.persons import repeating_id, scope
from flclassificationdata.own.identifiers import is_named_as_person, is_named_as_place
from flclassificationdata.own.table_columns import ChosenColumns
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.readers.tables.table import coded, each_cell
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.settings import DataSettings


@dataclass
class Persons:
    key: str | None = None  # as `data.person` would say it
    arrays: Arrays = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)


def person_columns(table: Table, key: str | None) -> list[str]:
    """The id's column, after that of the place if the key is like "site+id"."""
    if key is None or table.spelling(key):
        return [key] if key else []
    for cut in (place for place, char in enumerate(key) if char == "+"):
        if all(map(table.spelling, parts := [key[:cut], key[cut + 1 :]])):
            return parts
    return [key]


def find_persons(
    table: Table,
    given: Sequence[str],
    site: str | None,
    label: str,
    choice: ChosenColumns,
    codes: Mapping[str, Sequence[str]],
    settings: DataSettings,
) -> Persons:
    """`given` are the columns of `data.person`.

    Without sites, a column that is named like a place may show that ids restart.
    """
    if given and given[-1] in (label, site):
        raise InputError(f"data.person: the column '{given[-1]}' holds the labels or the sites.")
    by_name = next((n for n in table.columns if is_named_as_place(n) and n != label), None)
    place = given[0] if len(given) > 1 else site or by_name
    places = each_cell(table.array(place), value_key) if place else None
    homes = np.zeros(len(table), np.int64) if places is None else coded(places)[0]
    name = given[-1] if given else _repeating(table, (label, site), choice, homes, settings)
    if name is None:
        return Persons()
    if not given and settings.test_since:
        note = f"{named(name)} repeats, so a person may have both training rows and later ones."
        return Persons(findings=Findings(notes=[note]))
    if name in (column.name for column in choice.columns):
        readings: dict[str, Keys] = {
            "If they are persons, take it out of the columns to learn from": {"person": name},
            "If they are not": {"as_is": [name]},
        }
        doubt = Doubt(name, f"{named(name)} repeats, and is named like a person's id.", readings)
        return Persons(findings=Findings([doubt]))

    cells = without_codes(table.array(name), codes.get(name, []))
    beside = [own for column, own in choice.beside.items() if column not in (name, place)]
    if len(given) > 1 or is_as_is(name, settings.as_is):
        holds = "site" if len(given) > 1 else "all"
    elif not (holds := scope(cells, beside, homes) or ("" if site else "all")):
        return Persons(findings=Findings([_restart_doubt(name, str(place), cells)]))
    arrays = numbered_persons(cells, places if holds == "site" else None)
    by = f"{named(name)} within each {named(place)}" if holds == "site" else named(name)
    note = (
        f"The {len(cells):,} rows are of {arrays['persons'].max() + 1:,} persons, by {by}. "
        "Each person's rows stay on one side of every split."
    )
    return Persons(f"{place}+{name}" if holds == "site" else name, arrays, Findings(notes=[note]))


def numbered_persons(cells: Array, places: Array | None = None) -> Arrays:
    """A row with an empty cell is a person of its own, and has the hash 0."""
    keys = each_cell(cells, lambda cell: None if is_missing(cell) else value_key(cell) or None)
    known = ~pd.isna(keys)
    if places is not None and known.any():
        keys[known] = places[known] + "\n" + keys[known]
    codes, names = coded(keys)
    hashes = np.append(name_hashes(map(str, names[:-1])), np.uint64(0))[codes]
    persons = pd.factorize(np.where(known, codes, -1 - np.arange(len(codes))))[0]
    return {"persons": persons, "person_hashes": hashes}


def _repeating(
    table: Table,
    taken: Sequence[str | None],
    choice: ChosenColumns,
    homes: Array,
    settings: DataSettings,
) -> str | None:
    by_name = {n: table.array(n) for n in table.columns if is_named_as_person(n) and n not in taken}
    ids = {n: own for n, own in (by_name | choice.ids).items() if not is_as_is(n, settings.as_is)}
    ids |= {name: choice.beside[name] for name in ids.keys() & choice.beside.keys()}
    return repeating_id(ids, list(choice.beside.values()), homes)


def _restart_doubt(name: str, place: str, cells: Array) -> Doubt:
    finding = (
        f"The same ids in {named(name)} occur at several sites. They are "
        f"{len(pd.unique(cells[~pd.isna(cells)])):,} persons, or more if the ids restart at each."
    )
    return Doubt(
        name,
        finding,
        {
            "If each site numbers its own persons": {"person": f"{place}+{name}"},
            "If an id is one person at all sites": {"person": name, "as_is": [name]},
        },
    )
