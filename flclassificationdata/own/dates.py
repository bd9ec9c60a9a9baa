"""`data.time`: the day of each row or mail, and those that lie in the study's period."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from email.utils import parsedate_tz

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables import Cell, Table
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.readers.tables.table import coded, quoted
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

MAIL_HEADER = "Date"
ARRIVAL = "Received"  # as `data.time` of mail, it holds out the latest mail
_CLOCK = r"(?:[ T,]+\d\d?:\d\d.*)?"
# Each cell is read by itself, so "03/04/2024" is never settled by what other rows hold.
_FORMS = [
    re.compile(form + _CLOCK)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})(?:-(?P<m>\d\d))?",
    )
]


def day_of(cell: Cell) -> int:
    """The day as written, in no other time zone, as an ordinal. 0 if the cell is no date."""
    text = str(cell).strip()[:200]
    if found := next(filter(None, (form.fullmatch(text) for form in _FORMS)), None):
        parts = [int(found.groupdict().get(key) or 1) for key in "ymd"]
    else:
        parts = list((parsedate_tz(text) or (0, 0, 0))[:3])
    try:
        return date(*parts).toordinal()
    except (ValueError, OverflowError):
        return 0


def column_days(table: Table, name: str) -> Array:
    rows, cells = coded(table.array(name))
    days = list(map(day_of, cells))
    for place, cell in enumerate(cells):
        if not days[place] and not is_missing(cell):
            line = table.lines[np.argmax(rows == place)]
            raise InputError(
                f"{table.where(line)}: data.time: the column '{name}' holds {quoted(cell)}. Write "
                "its dates as 2024-03-31 or 31.03.2024, since with slashes the month may be first."
            )
    return np.asarray(np.array(days, np.int64)[rows])


def in_period(
    source: str, days: Sequence[int] | Array, settings: DataSettings, dropped: Counter[str]
) -> Array:
    """The positions of the days from `data.since` and before `data.before`."""
    days = np.asarray(days)
    since, before = day_of(settings.since), day_of(settings.before) or np.inf
    inside = (days > 0) & (days >= since) & (days < before)
    dropped["no date"] = int(np.sum(days == 0))
    dropped["outside data.since and data.before"] = int(np.sum((days > 0) & ~inside))
    if not days.any():
        raise InputError(f"{source}: data.time: nothing has a date under '{settings.time}'.")
    if not inside.any():
        first, last = (date.fromordinal(day) for day in (days[days > 0].min(), days.max()))
        raise InputError(
            f"{source}: nothing lies within data.since and data.before. Its dates run from "
            f"{first} to {last}."
        )
    return np.flatnonzero(inside)
