"""Which rows each site trains on, and which it holds out."""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.catalog import site_names
from flclassificationdata.errors import InputError
from flclassificationdata.partitions import deal
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings


@dataclass(frozen=True)
class Split:
    """Ascending row numbers by site. A site that does not train has no training rows."""

    train: dict[str, Array]
    test: dict[str, Array]


def split_rows(labels: Array, sites: Array, settings: DataSettings, seed: int) -> Split:
    """Split within the data's own sites, deal the rows anew if asked, then thin the training rows.

    In this order no setting but `test_fraction` and `validation` can change what is held out.
    `labels` and `sites` are (rows,) int64, a site of -1 leaves a row out, and the settings are
    resolved.
    """
    names = site_names(settings)
    train, test = [], []
    for site in range(len(names) if settings.clients is None else sites.max() + 1):
        rows = np.flatnonzero(sites == site)
        for purpose in ["test", "validation"] if settings.validation else ["test"]:
            held_out = _sample(rows, labels, settings.test_fraction, stream(seed, purpose, site))
            rows = np.setdiff1d(rows, held_out)
        train.append(rows)
        test.append(held_out)

    if settings.clients and settings.partition:
        train, test = (
            deal(
                np.sort(np.concatenate(parts)),
                labels,
                part=part,
                partition=settings.partition,
                clients=settings.clients,
                alpha=settings.alpha,
                seed=seed,
            )
            for part, parts in [("training", train), ("held-out", test)]
        )

    split = Split({}, dict(zip(names, test, strict=True)))
    for name, rows in zip(names, train, strict=True):
        if not len(rows):
            raise InputError(
                f"data.test_fraction: the site '{name}' has too few rows to hold out "
                f"{settings.test_fraction:g} of them and train on the rest."
            )
        kept = _sample(rows, labels, settings.fraction, stream(seed, "fraction", name))
        split.train[name] = kept if name in (settings.sites or names) else kept[:0]
    return split


def _sample(rows: Array, labels: Array, share: float, random: np.random.Generator) -> Array:
    """A stratified share of the rows, at least one, ascending. A larger share holds a smaller.

    Each class is spread evenly along one order of all rows, and the sample is the head of it.
    """
    rows = random.permutation(rows)
    places = np.empty(len(rows))
    for label in np.unique(labels[rows]):
        members = labels[rows] == label
        places[members] = (np.arange(members.sum()) + 0.5) / members.sum()
    count = max(round(share * len(rows)), 1)
    return np.sort(rows[np.argsort(places, kind="stable")[:count]])
