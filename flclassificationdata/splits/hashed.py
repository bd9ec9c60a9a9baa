"""The split in which each row goes by its own draws, so that adding a row moves no other.

Where the draws leave a run unable to train or score, the split is mended and says so.
"""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.resolve import site_names
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.draws import Draws
from flclassificationdata.splits.holdout import TOO_FEW_ROWS, Split
from flclassificationdata.splits.partitions import partition_by_draws, rows_by_site


def hash_rows(
    labels: Array,
    sites: Array,
    draws: Draws,
    settings: DataSettings,
    seed: int,
    persons: Array | None = None,
) -> Split:
    """As `split_rows`. The arrays are (rows,), and the settings are resolved."""
    names, rows = site_names(settings), np.arange(len(labels))
    trains, held = _sides(draws, settings)
    stable = bool(trains.any() and held.any() and not (settings.validation and all(trains | held)))
    if not stable and settings.test_since:
        side = "from that day on" if trains.any() else "before that day"
        raise InputError(f"data.test_since is {settings.test_since}, and no row is {side}.")
    if not stable:
        trains, held = _sides_by_rank(draws, settings)
    if settings.clients:
        own = labels if persons is None else _least(labels, persons)
        sites, guests, by_draws = partition_by_draws(own, trains, draws.site, settings, seed)
        stable &= by_draws
    else:
        guests = sites
        for site in () if settings.test_since else _lacking(sites, trains):
            # A person, or a group of equal rows, changes sides at all of its sites.
            # Test rows go only where the site has no validation rows to give back.
            spare = (sites == site) & held
            kept = np.isin(draws.test, draws.test[spare if spare.any() else sites == site])
            trains, held, stable = trains | kept, held & ~kept, False
        if not held.any():
            raise InputError(TOO_FEW_ROWS)

    train = {}
    visits = trains & (guests != sites)
    owned, owners = np.r_[rows[trains], rows[visits]], np.r_[sites[trains], guests[visits]]
    for name, own in zip(names, rows_by_site(owned, owners, len(names)), strict=True):
        lots = draws.fraction[own]
        if not len(own) or (settings.sites is not None and name not in settings.sites):
            train[name] = own[:0]
        else:
            train[name] = own[(lots < settings.fraction) | (lots == lots.min())]
            stable &= lots.min() < settings.fraction
    test = dict(zip(names, rows_by_site(rows[held], sites[held], len(names)), strict=True))
    return Split(train, test, bool(stable))


def hash_site(site: str, draws: Draws, settings: DataSettings) -> Split:
    """What `hash_rows` gives a real site, but never mended: either side may be left with no row.

    To mend it would make one row's side depend on whether another is there.
    """
    trains, held = _sides(draws, settings)
    trains &= draws.fraction < settings.fraction
    return Split({site: np.flatnonzero(trains)}, {site: np.flatnonzero(held)}, stable=True)


def joined(draws: Draws, groups: Array) -> Draws:
    """With one side of the split for each group, whose members' draws all have a say."""
    sides = []
    for lots in draws[:2]:
        distinct = np.unique(np.column_stack([groups, lots]), axis=0)
        sides.append(np.bincount(distinct[:, 0].astype(np.int64), distinct[:, 1])[groups] % 1)
    return Draws(sides[0], sides[1], *draws[2:])


def unscored_notes(split: Split, labels: Array, classes: list[str]) -> list[str]:
    """Of the classes that the draws left out of one side altogether."""
    notes = []
    for side, parts in [("held out", split.test), ("trained on", split.train)]:
        if len(lost := _lacking(labels, np.concatenate(list(parts.values())))):
            notes.append(
                f"With this seed, no row of the class '{classes[lost[0]]}' is {side}. "
                'data.holdout = "stratified" spreads a rare class evenly.'
            )
    return notes


def _lacking(kinds: Array, rows: Array) -> Array:
    """The classes or sites that some row has, and none of these `rows`."""
    counts = np.bincount(kinds)
    return np.flatnonzero((counts > 0) & (np.bincount(kinds[rows], minlength=len(counts)) == 0))


def _sides(draws: Draws, settings: DataSettings) -> tuple[Array, Array]:
    """Whether each row may train, and whether it is scored."""
    tested = draws.test < settings.test_fraction
    if not settings.validation:
        return ~tested, tested
    held = ~tested & (draws.validation < settings.test_fraction)
    return ~tested & ~held, held


def _sides_by_rank(draws: Draws, settings: DataSettings) -> tuple[Array, Array]:
    """For a handful of rows: the lowest draws are held out, at least one and never all."""

    def lowest(lots: Array, among: Array) -> Array:
        if len(distinct := np.unique(lots[among])) < 2:
            raise InputError(TOO_FEW_ROWS)
        count = np.clip(round((settings.test_fraction or 0) * len(distinct)), 1, len(distinct) - 1)
        return np.asarray(among & (lots < distinct[count]))

    tested = draws.test < settings.test_fraction
    if tested.all() or not tested.any():
        tested = lowest(draws.test, np.ones(len(draws.test), bool))
    held = lowest(draws.validation, ~tested) if settings.validation else tested
    return ~tested & ~held, held


def _least(labels: Array, persons: Array) -> Array:
    """For each row, the lowest label of its person, which no order of the rows changes."""
    least = np.full(persons.max() + 1, labels.max())
    np.minimum.at(least, persons, labels)
    return np.asarray(least[persons])
