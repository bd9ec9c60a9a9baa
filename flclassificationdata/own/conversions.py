"""`data.convert`: one site's units or codes as the other sites have them.

An entry is "COLUMN@SITE*FACTOR", "COLUMN@SITE*FACTOR+OFFSET" or "COLUMN@SITE:OLD=NEW".
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cells import as_numbers, retyped, without_codes
from flclassificationdata.names import (
    distinct,
    header_key,
    listed,
    places_in,
    tidy_header,
    value_key,
)
from flclassificationdata.own.gaps import codes_among
from flclassificationdata.own.mends import Mend
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import to_array, to_cells
from flclassificationdata.rows import Array

_NUMBER = r"\d+\.?\d*(?:e-?\d+)?|\.\d+"
_SCALING = re.compile(rf"\*(-?(?:{_NUMBER}))(?:/({_NUMBER}))?([-+](?:{_NUMBER}))?")
_FORMS = "COLUMN@SITE*FACTOR or COLUMN@SITE:OLD=NEW"


def scaling(column: str, sites: Sequence[str]) -> list[str]:
    """Entries in which the user must put the factor, as no guess from the rows is exact."""
    return [f"{column}@{site}*FACTOR" for site in sites]


def recoding(column: str, sites: Sequence[str], meanings: Mapping[str, str | None]) -> list[str]:
    pairs = meanings.items()
    return [f"{column}@{site}:{old}={new or 'MEANING'}" for site in sites for old, new in pairs]


def converted(
    table: Table, site: str | None, entries: Sequence[str], codes: Mapping[str, Sequence[str]]
) -> Table:
    """`site` is the column of sites. Codes for gaps, declared or plain, are never converted."""
    if not site:
        raise InputError("data.convert is for one site's rows: name their column in data.site.")
    names = distinct(cell for cell in table.column(site) if cell is not None)
    homes = np.array(places_in(names, table.column(site)))
    changes = defaultdict(list)
    for entry in entries:
        column, home, change = _parts(entry, table.columns, names)
        changes[column, home].append((entry, change))
    for (column, home), own in changes.items():
        rows, cells = np.flatnonzero(homes == home), np.array(table.column(column), object)
        part = _recoded(cells[rows], [pair for pair in own if pair[1][0] == ":"])
        factors = [pair for pair in own if pair[1][0] == "*"]
        if len(factors) > 1:
            raise InputError(f"data.convert has two factors for '{column}' at '{names[home]}'.")
        cells[rows] = _scaled(part, *factors[0], codes.get(column, [])) if factors else part
        table = table.with_arrays({column: retyped(cells)})
    return table


def as_mends(
    entries: Sequence[str], columns: Sequence[str], sites: Sequence[str]
) -> dict[tuple[str, str], Mend]:
    """What real sites would write, by site and column. The entries have been applied once.

    One for another column or site is left out.
    """
    mends = defaultdict[tuple[str, str], Mend](Mend)
    for entry in entries:
        with suppress(InputError):
            column, home, change = _parts(entry, columns, sites)
            mend = mends[key := (sites[home], column)]
            if found := _factor(change):
                times, over, plus = found
                mends[key] = mend.model_copy(update={"times": times / over, "plus": plus})
            else:
                old, _, new = change[1:].rpartition("=")
                mends[key] = mend.recoding({old: new})
    return dict(mends)


def _parts(entry: str, columns: Sequence[str], sites: Sequence[str]) -> tuple[str, int, str]:
    """The column, the site's position and the change. Names may hold any of the signs."""
    spelled = {header_key(name): name for name in columns}
    for at in re.finditer("@", entry):
        for sign in re.compile("[*:]").finditer(entry, at.end()):
            (home,) = places_in(sites, [entry[at.end() : sign.start()]])
            if home >= 0 and (column := spelled.get(header_key(entry[: at.start()]))):
                return column, home, entry[sign.start() :]
    raise InputError(
        f"data.convert: '{entry}' is not {_FORMS}. The sites are {listed(sites)}, and the "
        f"columns {listed(columns)}."
    )


def _recoded(cells: Array, changes: Sequence[tuple[str, str]]) -> Array:
    """All at once, so that 1=0 and 2=1 do not chain."""
    keys, values = {cell: value_key(cell) for cell in set(cells) - {None}}, {}
    for entry, change in changes:
        old, equals, new = change[1:].rpartition("=")
        if not equals or new == "MEANING":
            raise InputError(f"data.convert: '{entry}' must end in = and the value that is meant.")
        if value_key(old) not in keys.values():
            raise InputError(f"data.convert: '{entry}' names a value that the site does not have.")
        values[value_key(old)] = tidy_header(new) or None
    return np.array([values.get(keys.get(cell, ""), cell) for cell in cells], object)


def _factor(change: str) -> tuple[float, float, float] | None:
    """The three numbers of "*9/5+32"."""
    if not (found := _SCALING.fullmatch(change.replace(" ", ""))):
        return None
    return float(found[1]), float(found[2] or 1), float(found[3] or 0)


def _scaled(cells: Array, entry: str, change: str, codes: Sequence[str]) -> Array:
    times, over, plus = _factor(change) or (0, 0, 0)
    if not (times and over):
        raise InputError(
            f"data.convert: '{entry}' needs a factor after the *, as in *38.67, *1/12 or *1.8+32."
        )
    numbers = as_numbers(without_codes(to_array(list(cells)), codes), limits=True)
    if numbers is None:
        raise InputError(f"data.convert: '{entry}' names a column that holds words at that site.")
    is_gap = np.isnan(numbers) | np.isin(numbers, codes_among(numbers))
    numbers = numbers * times / over + plus
    return np.where(is_gap, cells, np.array(to_cells(numbers), object))
