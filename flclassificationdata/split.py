"""Which rows each site trains on, and which it holds out."""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.catalog import site_names, source_of
from flclassificationdata.errors import InputError
from flclassificationdata.names import value_key
from flclassificationdata.partitions import deal
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings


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
    names, source = site_names(settings), source_of(settings)
    dealt = bool(settings.clients or source.sizes)
    groups = np.arange(len(labels)) if groups is None else groups
    train, test = [], []
    for site in range(sites.max() + 1 if dealt else len(names)):
        # By name, so that a real site draws the same rows without knowing of the others.
        key = value_key(source.sites[site]) if settings.path and source.sites else site
        rows = np.flatnonzero(sites == site)
        rows, held_out = _hold_out(rows, labels, groups, official_test, settings, seed, key)
        train.append(rows)
        test.append(held_out)

    if dealt:
        train, test = (
            deal(np.sort(np.concatenate(parts)), labels, part, settings, seed)
            for part, parts in [("training", train), ("held-out", test)]
        )
    return Split(
        {n: _thin(rows, labels, n, settings, seed) for n, rows in zip(names, train, strict=True)},
        dict(zip(names, test, strict=True)),
    )


def split_site(
    labels: Array, site: str, settings: DataSettings, seed: int, groups: Array | None
) -> Split:
    """What `split_rows` gives this site of a user's data, from the site's rows alone."""
    rows = np.arange(len(labels))
    groups = rows if groups is None else groups
    rows, held_out = _hold_out(rows, labels, groups, None, settings, seed, value_key(site))
    return Split({site: _thin(rows, labels, site, settings, seed)}, {site: held_out})


def split_notes(settings: DataSettings) -> list[str]:
    note = "Scores are on validation rows, cut from the training rows, not on test rows."
    return [note] if settings.validation else []


def equal_rows(values: Array) -> Array:
    """A number for each row of a (rows, columns) array, which only equal rows share."""
    values = np.where(np.isnan(values), np.inf, values)  # empty cells are equal too
    return np.unique(values, axis=0, return_inverse=True)[1].reshape(-1)


def _hold_out(
    rows: Array,
    labels: Array,
    groups: Array,
    official_test: Array | None,
    settings: DataSettings,
    seed: int,
    site: str | int,
) -> tuple[Array, Array]:
    """One site's training rows, and those that it holds out."""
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
    return rows, held_out


def _thin(rows: Array, labels: Array, site: str, settings: DataSettings, seed: int) -> Array:
    """Those of a site's training rows that take part."""
    if not len(rows):
        raise InputError(
            f"data.test_fraction: the site '{site}' has too few rows to hold some out and train "
            "on the rest."
        )
    kept = _sample(rows, labels, rows, settings.fraction, stream(seed, "fraction", value_key(site)))
    return kept if settings.sites is None or site in settings.sites else kept[:0]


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
