"""What a misfit most likely means. A guess is shown to the steward, who approves or mends it."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from flclassificationdata.features.cells import LIMIT
from flclassificationdata.names import header_key, value_key
from flclassificationdata.own.dates import day_of
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.readers.tables.numbers import is_missing, read_number
from flclassificationdata.rows import Array

_ALIKE = [
    frozenset(words.split())
    for words in (
        "yes y true t 1 ja j oui si sí sim positive pos",
        "no n false f 0 nein non nee não negative neg",
        "male m man männlich homme hombre",
        "female f w woman weiblich femme mujer",
    )
]
_NO_ANSWER = re.compile(r"unknown|unk|missing|n\.?[dk]\.?|k\.?a\.?|not (done|known|recorded)")
# Powers of ten, then months, weeks and days to years, pounds to kilograms, inches to centimetres.
_FACTORS = (10, 100, 1000, 12, 52.1775, 365.25, 2.20462, 2.54)
_OLDEST = 130


def level_for(cell: str, levels: Sequence[str]) -> str | None:
    """The one class or category that the cell seems to mean, or "" for an empty cell."""
    key, keys = value_key(cell), {value_key(level): level for level in levels}
    if _NO_ANSWER.fullmatch(key) or (is_missing(cell) and key != "none"):
        return ""
    for found in (
        [own for own in keys if any({key, own} <= words for words in _ALIKE)],
        [own for own in keys if role_of(key) and role_of(key) == role_of(own)],
        [own for own in keys if key.isalpha() and own.startswith(key)],
        get_close_matches(key, keys, cutoff=0.85) if key.isalpha() else [],
    ):
        if len(found) == 1:
            return keys[found[0]]
    return None


def number_for(cell: str) -> str | None:
    """The number in a limit such as "<5" or beside the other mark, or "" for an empty cell."""
    if _NO_ANSWER.fullmatch(header_key(cell)):
        return ""
    reading = read_number(LIMIT.sub("", cell, count=1))
    values = {reading.point, reading.comma} - {None} if reading and not reading.unit else set()
    return str(values.pop()) if len(values) == 1 and abs(reading.point or 0) < 1e38 else None  # type: ignore[union-attr]


def date_for(cell: str) -> str | None:
    """A date with slashes, if only one of its numbers can be the month."""
    if not (parts := re.match(r"(\d\d?)[-/](\d\d?)[-/](\d{4})", cell)):
        return None
    one, other, year = parts.groups()
    days = {f"{year}-{a:0>2}-{b:0>2}" for a, b in ((one, other), (other, one))}
    return real[0] if len(real := list(filter(day_of, days))) == 1 else None


def is_no_label(cell: str) -> bool:
    """Of a label that is none of the study's classes."""
    return bool(re.fullmatch(r"-99+|999+", value_key(cell)))


def conversion_into(values: Array, low: float, high: float) -> tuple[float, float] | None:
    """`times` and `plus` of the one usual change of unit that fits the values to the range."""
    changes = [(factor, 0.0) for own in _FACTORS for factor in (own, 1 / own)] + [(5 / 9, -160 / 9)]
    fitting = [
        (float(f"{times:.9g}"), float(f"{plus:.9g}"))
        for times, plus in changes
        if np.mean((low <= (new := values * times + plus)) & (new <= high)) >= 0.99
        and np.ptp(new) >= (high - low) / 10
    ]
    return fitting[0] if len(fitting) == 1 else None


def years_per_unit(name: str, values: Array) -> float | None:
    """For an age that cannot be in years: that of months, or else of days."""
    if header_key(name) != "age" or not len(values) or np.median(values) <= _OLDEST:
        return None
    return float(f"{1 / 12 if np.median(values) <= 12 * _OLDEST else 1 / 365.25:.9g}")
