"""Whether equal rows are copies of one record, or equal by chance."""

import numpy as np
import pandas as pd

from flclassificationdata.rows import Array

_LEAST_DISTINCT = 20
_LEAST_COPIED, _LEAST_SHARE = 5, 0.01  # of the distinct rows; fewer cannot move a score
_MARGIN = 10  # over what chance would give
_LEAST_PAIRS = 10  # from which a column's effect can be told


def are_copies(values: Array) -> bool:
    """Of (rows, columns), in which NaN is a value too.

    Each column in turn parts some of the pairs of rows that have agreed so far. The chance that it
    does not is taken from those pairs while there are enough, so a column that follows from others
    counts for nothing. The product over all columns is the chance that two rows are equal.
    """
    rows = len(values)
    kinds = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False).to_numpy()
    sizes = np.unique(kinds, return_counts=True)[1]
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
