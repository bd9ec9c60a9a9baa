"""The day on which each mail arrived, from the most trustworthy stamp that it bears."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from flclassificationdata.own.dates import day_of
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import Array

_LONGEST_SILENCE = 730  # days without mail, beyond which a sender's date is taken for forged


class Stamps(NamedTuple):
    """Days as ordinals, or 0. A sender can forge only the last."""

    received: int
    stored: int
    sent: int

    @classmethod
    def of(cls, mail: Mail, stored: str) -> "Stamps":
        return cls(day_of(mail.received), day_of(stored), day_of(mail.date))


def arrivals(stamps: Sequence[Stamps], folders: Sequence[Hashable]) -> Array:
    """(mails,) ordinals, with 0 for no date. Each stamp is judged beside those of its folder."""
    rows = defaultdict(list)
    for row, folder in enumerate(folders):
        rows[folder].append(row)
    table, days = np.array(stamps, np.int64), np.zeros(len(stamps), np.int64)
    for own in rows.values():
        days[own] = _of_folder(*table[own].T)
    return days


def _of_folder(received: Array, stored: Array, sent: Array) -> Array:
    received, stored = _without_import(received), _without_import(stored)
    trusted = np.where(received, received, stored)
    days = np.where(trusted, trusted, sent)
    return np.where(_in_main_period(days), days, trusted)


def _without_import(days: Array) -> Array:
    """A day that most of a folder bears is when it was copied, and not when its mail came."""
    distinct, counts = np.unique(days, return_counts=True)
    return np.where(np.isin(days, distinct[2 * counts > np.count_nonzero(days)]), 0, days)


def _in_main_period(days: Array) -> Array:
    """Whether each day lies in that stretch without a long silence which has the most mail."""
    distinct, places = np.unique(days, return_inverse=True)
    periods = np.cumsum(np.diff(distinct, prepend=distinct[0]) > _LONGEST_SILENCE)[places]
    return np.asarray(periods == np.bincount(periods, days > 0).argmax())
