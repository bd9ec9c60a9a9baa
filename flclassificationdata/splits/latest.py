"""The split that holds out the latest mail of each class at each site, the same for every seed.

One day for all would not do: a junk folder may cover weeks and its inbox years, and sites differ.
"""

from dataclasses import replace

import numpy as np

from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.draws import draws_for
from flclassificationdata.splits.hashed import hash_rows
from flclassificationdata.splits.holdout import Split
from flclassificationdata.storage.cache import Entry

SHARE = 0.2
ORIGINS = 3  # so many seeds in a row are validated on different periods


def holds_out_latest(content: Entry, settings: DataSettings) -> bool:
    return bool(settings.time) and "arrivals" in content.arrays


def latest_rows(content: Entry, settings: DataSettings, seed: int) -> Split:
    """It is not stable, since it goes by rank.

    Validation rows are the latest of the rest. Each further seed steps back by one such period,
    and has no use for what follows it, so the seeds' spread shows the luck of those rows.
    """
    arrays, draws = content.arrays, draws_for(content, 0, grouped=True)
    later = _latest(content, draws.test, np.ones(len(draws.test), bool))
    validated = np.zeros_like(later)
    for step in range(seed % ORIGINS + 1 if settings.validation else 0):
        later |= validated
        validated = _latest(content, (draws.validation - step * SHARE) % 1, ~later)
    draws = draws._replace(
        test=_sided(draws.test, later), validation=_sided(draws.validation, validated)
    )
    shared = settings.model_copy(update={"test_fraction": SHARE})
    return replace(hash_rows(arrays["labels"], arrays["sites"], draws, shared, 0), stable=False)


def latest_note(content: Entry) -> str:
    where = " at each site" * bool(content.meta["sites"])
    note = f"The test mail is the latest {SHARE:.0%} of each class{where}."
    undated = np.count_nonzero(content.arrays["arrivals"] == 0)
    return f"{note} Mail with no usable date ({undated:,}) is split at random." if undated else note


def obstacle(content: Entry) -> str | None:
    """Why its dates cannot tell the mail's latest part from the rest."""
    if (days := content.arrays.get("arrivals")) is None:
        return "a table's mail has no headers to date it"
    for label, name in enumerate(content.meta["classes"]):
        own = days[content.arrays["labels"] == label]
        distinct, counts = np.unique(own, return_counts=True)
        if 2 * np.count_nonzero(own) < len(own):
            return f"most mail in '{name}' has no usable date"
        if 2 * counts[distinct > 0].max() > len(own):
            return f"most mail in '{name}' is of one day"
        if not round(SHARE * np.count_nonzero(own)):
            return f"'{name}' has too few mails"
    return None


def _latest(content: Entry, lots: Array, among: Array) -> Array:
    """Equal mails have equal `lots`, which decide within a day, and for mail with no date.

    A mail is late only if all of its copies are, at whatever site and under whatever label.
    """
    days, labels, sites = (content.arrays[key] for key in ("arrivals", "labels", "sites"))
    late = among & (days == 0) & (lots < SHARE)
    rows = np.flatnonzero(among & (days > 0))
    kinds = sites[rows] * (labels.max() + 1) + labels[rows]
    order = np.lexsort((lots[rows], -days[rows], kinds))
    rows, kinds = rows[order], kinds[order]
    starts, ends = (np.searchsorted(kinds, kinds, side) for side in ("left", "right"))
    late[rows] = np.arange(len(rows)) - starts < np.round(SHARE * (ends - starts))
    return np.asarray(late & ~np.isin(lots, lots[~late]))


def _sided(lots: Array, held: Array) -> Array:
    """Lots that lie below the share just where `held`, and still tell mails apart."""
    return np.where(held, lots * SHARE / 2, 1 - lots / 2)
