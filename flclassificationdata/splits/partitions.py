"""Ways to partition pooled rows among sites."""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.origins import source_of
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings

_ROWS_PER_GUEST = 60  # of an average class: 100 of each digit from MNIST's 60,000 images


def partition_rows(
    rows: Array, labels: Array, part: str, settings: DataSettings, seed: int
) -> list[Array]:
    """Each site's row numbers, ascending. No site is left empty, unless held-out rows run out.

    `labels` covers the whole data set. `part` says which rows these are, "training" or "held-out";
    both are partitioned in the same proportions. The settings are resolved; with no partition, the
    sites have the data set's published sizes. Only `label-pairs` gives a row to a second site, and
    only a training row.
    """
    source, partition = source_of(settings), settings.partition
    clients = settings.clients or len(source.sizes)
    if part == "training" or partition == "label-pairs":
        _check_enough(len(rows), part, clients)
    random = stream(seed, "deal", part)  # another name would change every seed's partition
    rows = random.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    if partition is None:
        sites = _in_proportion(len(rows), source.sizes)
    elif partition == "iid":
        sites = np.arange(len(rows)) % clients
    elif partition == "label-pairs":
        owners, sites = labels[rows] // 2, _visited(labels[rows], clients, part == "training")
        if part == "training":
            return [np.sort(rows[(owners == site) | (sites == site)]) for site in range(clients)]
    else:
        counts = np.bincount(labels[rows], minlength=labels.max() + 1)
        shares = _shares(partition, len(counts), clients, settings.alpha, seed)
        sites = np.concatenate(
            [_cut(count, share, random) for count, share in zip(counts, shares, strict=True)]
        )
    sizes = np.bincount(sites, minlength=clients)
    for empty in np.flatnonzero(sizes == 0) if len(rows) >= clients else ():
        largest = sizes.argmax()
        sites[random.choice(np.flatnonzero(sites == largest))] = empty
        sizes[largest], sizes[empty] = sizes[largest] - 1, 1
    return rows_by_site(rows, sites, clients)


def partition_by_draws(
    labels: Array, trains: Array, draws: Array, settings: DataSettings, seed: int
) -> tuple[Array, Array, bool]:
    """Each row's site, the site that owns it too, and whether its own draw decided them.

    The arrays are (rows,), and rows with equal draws stay together. A site whose draws give it no
    row that `trains` takes one from the largest.
    """
    clients, classes = settings.clients or 1, source_of(settings).classes or 2  # or events
    sites = (draws * clients).astype(np.int64)
    if settings.partition in ("dirichlet", "quantity"):
        shares = _shares(settings.partition, classes, clients, settings.alpha, seed)
        for label, ends in enumerate(shares.cumsum(axis=1)[:, :-1]):
            sites[labels == label] = np.searchsorted(ends, draws[labels == label])
    if settings.partition != "label-pairs" and np.bincount(sites[trains], minlength=clients).all():
        return sites, sites, True
    _, first, units = np.unique(draws, return_index=True, return_inverse=True)
    sites, labels, trains = sites[first], labels[first], np.bincount(units, trains) > 0
    _check_enough(int(trains.sum()), "training", clients)
    if settings.partition == "label-pairs":  # guests are counted out, so others decide who is one
        for side, training in [(trains, True), (~trains, False)]:
            rows = np.flatnonzero(side)[np.argsort(labels[side], kind="stable")]
            sites[rows] = _visited(labels[rows], clients, training)
        return sites[units], labels[units] // 2, False
    sizes = np.bincount(sites[trains], minlength=clients)
    for empty in np.flatnonzero(sizes == 0):
        largest = sizes.argmax()
        sites[np.flatnonzero(trains & (sites == largest))[0]] = empty
        sizes[largest], sizes[empty] = sizes[largest] - 1, 1
    return sites[units], sites[units], False


def _check_enough(rows: int, part: str, clients: int) -> None:
    if rows < clients:
        raise InputError(
            f"data.clients: {rows} {part} rows are too few for {clients} sites. "
            "Use fewer sites, or change data.test_fraction."
        )


def rows_by_site(rows: Array, sites: Array, count: int) -> list[Array]:
    """The ascending rows of each of `count` sites. Those of the site -1 are left out."""
    order = np.lexsort((rows, sites))
    return np.split(rows[order], np.searchsorted(sites[order], np.arange(count + 1)))[1:-1]


def _in_proportion(count: int, sizes: tuple[int, ...]) -> Array:
    """Sites for `count` rows: each gets its share to the row, spread evenly along them."""
    counts = np.diff(np.round(np.cumsum([0, *sizes]) * count / sum(sizes)).astype(np.int64))
    places = np.concatenate([(np.arange(rows) + 0.5) / max(rows, 1) for rows in counts])
    return np.repeat(np.arange(len(sizes)), counts)[np.argsort(places, kind="stable")]


def _visited(labels: Array, clients: int, training: bool) -> Array:
    """For ascending labels: the site that owns the row's class, or the one where it is a guest.

    Each site has its own few guests from every class that it does not own.
    """
    counts = np.bincount(labels, minlength=2 * clients)
    guests = max(round(counts.mean() / _ROWS_PER_GUEST), int(training))
    if training and counts.min() < guests * (clients - 1):
        raise InputError(
            f'data.partition: "label-pairs" needs {guests * (clients - 1)} training rows of every '
            f"class, and the rarest has {counts.min()}."
        )
    ranks = np.arange(len(labels)) - np.searchsorted(labels, labels)
    steps = np.where(ranks < guests * (clients - 1), 1 + ranks // max(guests, 1), 0)
    sites: Array = (labels // 2 + steps) % clients
    return sites


def _shares(partition: str, classes: int, clients: int, alpha: float, seed: int) -> Array:
    """The share of each class that each site gets, (classes, clients)."""
    shares = stream(seed, "shares").dirichlet(np.full(clients, alpha), size=classes)
    return shares if partition == "dirichlet" else np.tile(shares[0], (classes, 1))


def _cut(count: int, shares: Array, random: np.random.Generator) -> Array:
    """Sites for `count` rows. The random offset keeps rounding from favouring any site."""
    return np.searchsorted(np.cumsum(shares)[:-1] * count, np.arange(count) + random.random())
