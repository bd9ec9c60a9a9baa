"""The split in which one site is scored on all of its rows, and trains on none."""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.splits.holdout import Split


def leaving_out(split: Split, site: str, trainers: list[str], groups: Array | None) -> Split:
    """The `trainers` use all of their rows, but those that share one of the `groups` with the site.

    So a person who is at this site too is a stranger to the model.
    """
    whole = {name: np.union1d(rows, split.test[name]) for name, rows in split.train.items()}
    unseen = whole[site]

    def kept(rows: Array) -> Array:
        shared = np.isin(rows, unseen) if groups is None else np.isin(groups[rows], groups[unseen])
        return np.asarray(rows[~shared])

    train = {name: kept(rows) if name in trainers else rows[:0] for name, rows in whole.items()}
    if not len(unseen):
        raise InputError(f"leave_site_out: the site '{site}' has no rows to score.")
    if not any(map(len, train.values())):
        raise InputError(
            f"leave_site_out: no row is left to train on, since '{site}' has every person, or a "
            "copy of every row."
        )
    test = {name: unseen if name == site else unseen[:0] for name in whole}
    return Split(train, test, split.stable, split.left_out)
