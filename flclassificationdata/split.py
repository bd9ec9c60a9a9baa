"""Which rows each site trains on, and which it holds out."""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.catalog import site_names
from flclassificationdata.errors import InputError
from flclassificationdata.partitions import deal
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import source_named


@dataclass(frozen=True)
class Split:
    """Ascending row numbers by site. A site that does not train has no training rows."""

    train: dict[str, Array]
    test: dict[str, Array]


def split_rows(
    labels: Array,
    sites: Array,
    settings: DataSettings,
    seed: int,
    *,
    groups: Array | None = None,
    official_test: Array | None = None,
) -> Split:
    """Split within the data's own sites, deal the rows anew if asked, then thin the training rows.

    In this order only `test_fraction`, `split` and `validation` can change what is held out.
    The arrays are (rows,), and the settings are resolved. A site of -1 leaves a row out, rows with
    one number in `groups` stay on one side, and `official_test` marks a publisher's test rows.
    """
    names, sizes = site_names(settings), source_named(settings.name).sizes
    groups = np.arange(len(labels)) if groups is None else groups
    train, test = [], []
    for site in range(sites.max() + 1 if settings.clients or sizes else len(names)):
        rows = np.flatnonzero(sites == site)
        if official_test is None:
            assert settings.test_fraction is not None
            share = settings.test_fraction
            held_out = _sample(rows, labels, groups[rows], share, stream(seed, "test", site))
        else:
            held_out = rows[official_test[rows]]
            share = len(held_out) / max(len(rows) - len(held_out), 1)
        rows = np.setdiff1d(rows, held_out)
        if settings.validation:
            held_out = _sample(rows, labels, groups[rows], share, stream(seed, "validation", site))
            rows = np.setdiff1d(rows, held_out)
        train.append(rows)
        test.append(held_out)

    if settings.clients or sizes:
        train, test = (
            deal(np.sort(np.concatenate(parts)), labels, part, settings, seed)
            for part, parts in [("training", train), ("held-out", test)]
        )

    split = Split({}, dict(zip(names, test, strict=True)))
    for name, rows in zip(names, train, strict=True):
        if not len(rows):
            raise InputError(
                f"data.test_fraction: the site '{name}' has too few rows to hold out "
                f"{share:g} of them and train on the rest."
            )
        kept = _sample(rows, labels, rows, settings.fraction, stream(seed, "fraction", name))
        split.train[name] = kept if name in (settings.sites or names) else kept[:0]
    return split


def equal_rows(values: Array) -> Array:
    """A number for each row of a (rows, columns) array, which only equal rows share."""
    return np.unique(values, axis=0, return_inverse=True)[1].reshape(-1)


def _sample(
    rows: Array, labels: Array, groups: Array, share: float, random: np.random.Generator
) -> Array:
    """A stratified share of the ascending rows, at least one. A larger share holds a smaller.

    `groups` has a number for each of `rows`. A group is taken whole or not at all, and counts as
    the class of its first row. Each class is spread evenly along one order of all groups, and the
    sample is the head of it that comes nearest to the share.
    """
    if not len(rows):
        return rows
    _, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    order = random.permutation(np.argsort(first))
    first, sizes = first[order], sizes[order]
    classes, places = labels[rows[first]], np.empty(len(first))
    for label in np.unique(classes):
        members = sizes[classes == label]
        places[classes == label] = (np.cumsum(members) - members / 2) / members.sum()
    order = np.argsort(places, kind="stable")
    count = np.abs(np.cumsum(sizes[order]) - round(share * len(rows))).argmin() + 1
    taken: Array = rows[np.isin(groups, groups[first[order[:count]]])]
    return taken
