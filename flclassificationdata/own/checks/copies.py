"""Whether equal rows are copies of one record, or equal by chance."""

import numpy as np
import pandas as pd

from flclassificationdata.rows import Array

_LEAST_DISTINCT = 20
_LEAST_COPIED, _LEAST_SHARE = 5, 0.01  # of the distinct rows; fewer cannot move a score
_MARGIN = 10  # over what chance would give
_LEAST_PAIRS = 10  # from which a column's effect can be told


def find_copies(values: Array, persons: Array | None) -> list[str]:
    """A note if some of the (rows, columns) are copies, which then stay together.

    NaN is a value too, and a person's own equal rows are no copies.
    """
    kinds = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0, copy=False), index=False)
    if persons is not None:
        first = ~pd.DataFrame({"kind": kinds, "person": persons}).duplicated().to_numpy()
        kinds, values = kinds[first], values.T[:, first].T
    sizes = np.unique(kinds, return_counts=True)[1]
    note = (
        f"{len(values) - len(sizes):,} rows repeat the features of another, more than chance "
        "explains. By default, equal rows stay on one side of every split."
    )
    return [note] if _are_copies(values, sizes) else []


def _are_copies(values: Array, sizes: Array) -> bool:
    """`sizes` counts the rows of each kind.

    Each column in turn parts some of the pairs of rows that have agreed so far. The chance that it
    does not is taken from those pairs while there are enough, so a column that follows from others
    counts for nothing. The product over all columns is the chance that two rows are equal.
    """
    rows = len(values)
    copied, equal = np.count_nonzero(sizes > 1), _pairs(sizes)
    if len(sizes) < _LEAST_DISTINCT or copied < max(_LEAST_COPIED, _LEAST_SHARE * len(sizes)):
        return False
    every = expected = rows * (rows - 1) / 2
    groups, alike = np.zeros(rows, np.int64), every - equal  # pairs that a later column parts
    for column in values.T:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        chance = _pairs(np.bincount(codes)) / every
        if alike >= _LEAST_PAIRS:
            groups = pd.factorize(groups * rows + codes)[0]
            before, alike = alike, _pairs(np.bincount(groups)) - equal
            chance = max(chance, alike / before)
        expected *= chance
    return bool(copied > _MARGIN * expected)


def _pairs(sizes: Array) -> int:
    return int(sizes @ (sizes - 1)) // 2
