"""The six sites of `enron-raw`: one owner's ham each, and spam in the mail study's shares."""

import numpy as np

from flclassificationdata.builtin.catalog import RAW_HAM, RAW_SPAM
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream

WHOLE_CORPUS = 52_076  # messages, as published

# By owner: the percentage of spam, and the spam mails from GP, BG and SH.
PUBLISHED = {
    "kaminski": (80, (12_914, 4_506, 0)),
    "beck": (80, (0, 5_353, 2_511)),
    "kitchen": (40, (0, 0, 2_671)),
    "williams": (40, (0, 0, 1_807)),
    "farmer": (10, (0, 0, 407)),
    "lokay": (10, (0, 0, 262)),
}
_PERCENT = np.array([PUBLISHED[owner][0] for owner in RAW_HAM])
_TABLE = np.array([PUBLISHED[owner][1] for owner in RAW_HAM])


def draw_sites(archives: Array, messages: int, seed: int) -> tuple[Array, list[str]]:
    """Each mail's site, drawn without replacement, or -1 if it is left out; and any note.

    `archives`, (mails,), numbers the archive of each usable mail: owners first, then spam sources.
    `messages` is how many the archives held before short ones and duplicates were dropped.
    """
    owners = len(RAW_HAM)
    stock = np.bincount(archives, minlength=owners + len(RAW_SPAM))
    ham, spam = _quotas(stock[:owners], stock[owners:])
    sites = np.full(len(archives), -1)
    for archive, counts in enumerate([*np.diag(ham), *spam.T]):
        rows = stream(seed, "spam shares", archive).permutation(np.flatnonzero(archives == archive))
        sites[rows[: counts.sum()]] = np.repeat(np.arange(owners), counts)
    if np.array_equal(spam, _TABLE):
        return sites, []
    cause = (
        f"This copy of the raw corpus is partial ({messages:,} of {WHOLE_CORPUS:,} messages), so it"
        if messages < WHOLE_CORPUS
        else "Without short mails and duplicates, the raw corpus"
    )
    note = (
        f"{cause} cannot fill the published sites. They keep their spam shares (80%, 40% and 10%) "
        f"with {spam.sum():,} spam mails in place of {_TABLE.sum():,}, and ham thinned to "
        f"{ham.sum():,} of {stock[:owners].sum():,}."
    )
    if np.any(spam[_TABLE == 0]):
        note += " Where a spam source ran out, the others stood in for it."
    return sites, [note]


def _quotas(ham: Array, spam: Array) -> tuple[Array, Array]:
    """From the stock by owner and by source: ham by site, and spam by site and source."""
    totals = np.minimum(_TABLE.sum(axis=1), ham * _PERCENT // (100 - _PERCENT))
    if totals.sum() > spam.sum():
        totals = totals * spam.sum() // totals.sum()
    if not totals.all():
        owner = list(RAW_HAM)[totals.argmin()]
        raise InputError(
            f"enron-raw holds too little mail to give the site '{owner}' its share of spam. "
            "Run `flsuite data fetch enron-raw`."
        )
    quotas = _TABLE * totals[:, None] // _TABLE.sum(axis=1, keepdims=True)
    asked = np.maximum(quotas.sum(axis=0), 1)
    quotas = quotas * np.minimum(spam, asked) // asked
    # Shortfalls are met from a site's own sources where they have mail left, else from any.
    for allowed in (_TABLE > 0, _TABLE >= 0):
        for site, source in np.argwhere(allowed):
            left = spam[source] - quotas[:, source].sum()
            quotas[site, source] += min(totals[site] - quotas[site].sum(), left)
    return np.rint(totals * (100 - _PERCENT) / _PERCENT).astype(np.int64), quotas
