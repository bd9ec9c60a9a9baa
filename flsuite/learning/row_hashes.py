"""Lots that follow from a row's person or features, so that its site and position do not matter."""

import numpy as np

from flclassificationdata.rows import Array


def row_hashes(x: Array, keys: Array, persons: Array | None = None) -> Array:
    """(rows,) uint64, from (rows, width) float32 features and (1 + width,) odd uint64 keys.

    Equal rows get the same one, and so do the rows of one of `Rows.persons`.
    """
    mixer, by_column = keys[0], keys[1:]
    # The offset keeps a row of zeros from hashing to 0, whatever the keys are.
    hashes = np.einsum("ij,j->i", x.view(np.uint32), by_column) + mixer
    if persons is not None:
        hashes = np.where(persons > 0, persons * by_column[0] + mixer, hashes)
    # So far the hash is linear, and would keep the pattern of rows that lie on a lattice.
    hashes = (hashes ^ (hashes >> np.uint64(32))) * mixer
    return np.asarray(hashes ^ (hashes >> np.uint64(32)))
