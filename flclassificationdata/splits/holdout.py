"""Which rows each site trains on, and which it holds out: the stratified split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed, value_key
from flclassificationdata.origins import source_of
from flclassificationdata.resolve import site_names
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.partitioners import partitioned_rows
from flclassificationdata.splits.partitions import partition_rows, rows_by_site

_MOST_VALIDATION = 0.25  # of the training rows, however large a user's test part is
TOO_FEW_ROWS = (
    "data.test_fraction: the data have too few rows to hold some out and train on the rest."
)


@dataclass(frozen=True)
class Split:
    """Ascending row numbers by site. A site that does not train has no training rows."""

    train: dict[str, Array]
    test: dict[str, Array]
    stable: bool = False  # whether a row or person that is added or removed moves no other
    left_out: int = 0  # training rows that a partitioner gave to no site

    @property
    def unsplit(self) -> list[str]:
        """The sites that hold no row out."""
        return [site for site, rows in self.test.items() if not len(rows)]


def split_rows(
    labels: Array,
    sites: Array,
    settings: DataSettings,
    seed: int,
    *,
    groups: Array | None = None,
    official_test: Array | None = None,
    persons: Array | None = None,
) -> Split:
    """Split within the data's own sites, partition anew if asked, then thin the training rows.

    In this order only `test_fraction`, `split` and `validation` can change what is held out.
    The arrays are (rows,), and the settings are resolved. A site of -1 leaves a row out, rows with
    one number in `groups` stay on one side, and `official_test` marks a publisher's test rows.
    In a user's data a group stays on one side at all sites, as do `persons`, who lie in one each.
    """
    names, source = site_names(settings), source_of(settings)
    partitioned = bool(settings.clients or source.sizes)
    groups = np.arange(len(labels)) if groups is None else groups
    by_site = rows_by_site(
        np.arange(len(sites)), sites, sites.max() + 1 if partitioned else len(names)
    )
    # By name, so that a real site draws the same rows without knowing of the others.
    keys: list[str | int] = list(range(len(by_site)))
    if settings.path and source.sites:
        keys = list(map(value_key, source.sites))
    spans = persons is not None or bool(settings.path and _span_sites(groups, by_site))
    draw = _Draw(labels, groups, seed, spans_sites=spans, pooled=partitioned)
    train, test = draw.hold_out(dict(zip(keys, by_site, strict=True)), settings, official_test)
    if not any(map(len, train)) or not any(map(len, test)):
        raise InputError(TOO_FEW_ROWS)

    left_out = 0
    if settings.partitioner:
        rows, held = (np.sort(np.concatenate(parts)) for parts in (train, test))
        train, test = partitioned_rows(rows, held, labels, settings, seed)
        left_out = len(rows) - sum(map(len, train))
    elif partitioned:
        train, test = (
            _partition(np.sort(np.concatenate(parts)), labels, persons, part, settings, seed)
            for part, parts in [("training", train), ("held-out", test)]
        )
    train = [
        _thin(rows, labels, persons, name, settings, seed)
        for name, rows in zip(names, train, strict=True)
    ]
    trained, tested = (dict(zip(names, parts, strict=True)) for parts in (train, test))
    return Split(trained, tested, left_out=left_out)


def split_site(count: int, site: str, settings: DataSettings, seed: int) -> Split:
    """What `split_rows` gives a site with so many rows of one class, from those alone."""
    rows, labels = np.arange(count), np.zeros(count, np.int64)
    (rows,), (held,) = _Draw(labels, rows, seed).hold_out({value_key(site): rows}, settings, None)
    return Split({site: _thin(rows, labels, None, site, settings, seed)}, {site: held})


def unsplit_notes(sites: Sequence[str]) -> list[str]:
    note = f"Too small to hold rows out, so used for training only: {listed(sites)}."
    return [note] if sites else []


def split_notes(settings: DataSettings) -> list[str]:
    note = "Scores are on validation rows, cut from the training rows, not on test rows."
    by_time = f"The test rows are all those from {settings.test_since} on."
    return [*([by_time] if settings.test_since else []), *([note] if settings.validation else [])]


def equal_rows(values: Array) -> Array:
    """A number for each row of a (rows, columns) array, which only equal rows share."""
    # Rows are compared as bytes, so all empty cells get one spelling, and so do -0.0 and 0.0.
    values = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))
    rows = values.view(f"V{values.shape[1] * values.itemsize}").ravel()
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row, len(numbers)) for row in rows.tolist()], np.int64)


def joined_groups(first: Array, second: Array) -> Array:
    """A number for each row, the same for rows that are linked through either grouping."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes = first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, first.max() + 1 + second)), (nodes, nodes))
    groups: Array = connected_components(links, directed=False)[1][first]
    return groups


@dataclass(frozen=True)
class _Draw:
    labels: Array
    groups: Array
    seed: int
    spans_sites: bool = False  # whether a group is held out at all sites or at none
    pooled: bool = False  # whether the sites are dissolved, so that none needs training rows

    def hold_out(
        self, sites: dict[str | int, Array], settings: DataSettings, official_test: Array | None
    ) -> tuple[list[Array], list[Array]]:
        """Each site's training rows, and those that it holds out."""
        if official_test is None:
            assert settings.test_fraction is not None
            shares = [settings.test_fraction] * len(sites)
            held_out = self._take(sites, shares, "test")
        else:
            held_out = [rows[official_test[rows]] for rows in sites.values()]
            pairs = zip(sites.values(), held_out, strict=True)
            shares = [len(held) / max(len(rows) - len(held), 1) for rows, held in pairs]
            if settings.path:
                shares = [min(share, _MOST_VALIDATION) for share in shares]
        sites = _without(sites, held_out)
        if settings.validation:
            held_out = self._take(sites, shares, "validation")
            sites = _without(sites, held_out)
        return list(sites.values()), held_out

    def _take(self, sites: dict[str | int, Array], shares: list[float], part: str) -> list[Array]:
        """A share of each site's rows: none where that would leave it nothing to train on."""
        drawn = self._at_home(sites) if self.spans_sites else sites
        taken = [
            _sample(rows, self.labels, self.groups[rows], share, stream(self.seed, part, site))
            for (site, rows), share in zip(drawn.items(), shares, strict=True)
        ]
        if not self.spans_sites:
            pairs = zip(sites.values(), taken, strict=True)
            return [
                held if self.pooled or len(held) < len(rows) else held[:0] for rows, held in pairs
            ]
        is_held = np.zeros(self.groups.max() + 1, bool)
        is_held[self.groups[np.concatenate(taken)]] = True
        for rows in () if self.pooled else sites.values():
            if is_held[self.groups[rows]].all():
                is_held[self.groups[rows]] = False
        return [rows[is_held[self.groups[rows]]] for rows in sites.values()]

    def _at_home(self, sites: dict[str | int, Array]) -> dict[str | int, Array]:
        """The rows of each group at one of its sites, which draws for all."""
        homes = np.full(self.groups.max() + 1, -1)
        for number, rows in enumerate(sites.values()):
            homes[self.groups[rows]] = number
        return {
            site: rows[homes[self.groups[rows]] == number]
            for number, (site, rows) in enumerate(sites.items())
        }


def _span_sites(groups: Array, by_site: Sequence[Array]) -> bool:
    found = np.concatenate([np.unique(groups[rows]) for rows in by_site])
    return len(np.unique(found)) < len(found)


def _without(sites: dict[str | int, Array], held_out: list[Array]) -> dict[str | int, Array]:
    pairs = zip(sites.items(), held_out, strict=True)
    return {site: np.setdiff1d(rows, held, assume_unique=True) for (site, rows), held in pairs}


def _partition(
    rows: Array, labels: Array, persons: Array | None, part: str, settings: DataSettings, seed: int
) -> list[Array]:
    """A person's rows follow the first of them."""
    if persons is None:
        return partition_rows(rows, labels, part, settings, seed)
    firsts = np.sort(rows[np.unique(persons[rows], return_index=True)[1]])
    parts = partition_rows(firsts, labels, part, settings, seed)
    return [rows[np.isin(persons[rows], persons[own])] for own in parts]


def _thin(
    rows: Array, labels: Array, persons: Array | None, site: str, settings: DataSettings, seed: int
) -> Array:
    """Those of a site's training rows that take part."""
    units = rows if persons is None else persons[rows]
    kept = _sample(
        rows, labels, units, settings.fraction, stream(seed, "fraction", value_key(site))
    )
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
