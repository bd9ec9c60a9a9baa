"""Which cells of Table 1 stay blank: the small ones, and those that would give them away."""

from collections.abc import Sequence

import numpy as np

from flclassificationdata.rows import Array
from flsuite.analyses.sums import LEAST


def is_small(persons: Array) -> Array:
    return np.asarray((persons > 0) & (persons < LEAST))


def with_cover(chosen: Array, persons: Array) -> Array:
    """These parts of a known total, and the smallest others until any of them could be large."""
    chosen = chosen & (persons > 0)
    for place in np.argsort(persons, kind="stable") if chosen.any() else ():
        if chosen.sum() > 1 and persons[chosen].sum() >= LEAST + chosen.sum() - 1:
            break
        chosen[place] = persons[place] > 0
    return np.asarray(chosen)


def hidden_counts(persons: Array, families: Sequence[Array]) -> Array:
    """Of (levels, strata) counts. The first stratum is the sum of each family of the others.

    In a family, whole levels of whole strata are hidden: a rectangle. Only its margins can then be
    worked out, and none of those is small, so any cell in it could as well be large.
    """
    hidden = np.zeros(persons.shape, bool)
    hidden[rare := with_cover(is_small(persons[:, 0]), persons[:, 0])] = True
    for family in families:
        counts = persons[:, family]
        levels, strata = _rectangle(np.vstack([counts[~rare], counts[rare].sum(axis=0)]))
        hidden[np.ix_(np.flatnonzero(~rare)[levels[:-1]], family[strata])] = True
    return hidden


def _rectangle(counts: Array) -> tuple[Array, Array]:
    small = is_small(counts)
    sides, grown = (np.asarray(small.any(axis=1)), np.asarray(small.any(axis=0))), True
    while grown:
        grown = _widened(counts, *sides) | _widened(counts.T, *sides[::-1])
    return sides


def _widened(counts: Array, rows: Array, columns: Array) -> bool:
    """Adds the smallest column that helps, if one of the rows has a small sum over the columns."""
    lacking = rows & is_small(counts[:, columns].sum(axis=1))
    helps = np.flatnonzero(~columns & counts[lacking].any(axis=0))
    if len(helps):
        columns[helps[counts[:, helps].sum(axis=0).argmin()]] = True
    return bool(len(helps))
