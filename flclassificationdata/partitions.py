"""Ways to deal pooled rows out to sites."""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream


def deal(
    rows: Array, labels: Array, *, part: str, partition: str, clients: int, alpha: float, seed: int
) -> list[Array]:
    """Each site's row numbers, ascending. No site is left empty.

    `labels` covers the whole data set. `part` says which rows these are, "training" or "held-out";
    both parts are dealt in the same proportions.
    """
    if len(rows) < clients:
        raise InputError(
            f"data.clients: {len(rows)} {part} rows are too few for {clients} sites. "
            "Use fewer sites, or change data.test_fraction."
        )
    random = stream(seed, "deal", part)
    rows = random.permutation(rows)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    if partition == "iid":
        sites = np.arange(len(rows)) % clients
    else:
        counts = np.bincount(labels[rows], minlength=labels.max() + 1)
        shares = _shares(partition, len(counts), clients, alpha, seed)
        sites = np.concatenate(
            [_cut(count, share, random) for count, share in zip(counts, shares, strict=True)]
        )
    for empty in np.setdiff1d(np.arange(clients), sites):
        sites[random.choice(np.flatnonzero(sites == np.bincount(sites).argmax()))] = empty
    return [np.sort(rows[sites == site]) for site in range(clients)]


def _shares(partition: str, classes: int, clients: int, alpha: float, seed: int) -> Array:
    """The share of each class that each site gets, (classes, clients)."""
    shares = stream(seed, "shares").dirichlet(np.full(clients, alpha), size=classes)
    return shares if partition == "dirichlet" else np.tile(shares[0], (classes, 1))


def _cut(count: int, shares: Array, random: np.random.Generator) -> Array:
    """Sites for `count` rows. The random offset keeps rounding from favouring any site."""
    return np.searchsorted(np.cumsum(shares)[:-1] * count, np.arange(count) + random.random())
