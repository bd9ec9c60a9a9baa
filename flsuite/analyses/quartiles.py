"""Quartiles of the pooled rows from counts alone, by narrowing an interval around each.

A quartile lies between two of the sorted values, as in R and pandas, so six are looked for.
"""

import math

import numpy as np

from flclassificationdata.rows import Array

SHARES = np.repeat([0.25, 0.5, 0.75], 2)
BINS, EXCHANGES = 32, 8  # so an interval ends 2**-40 as wide as it began
_REACH = 3  # standard deviations: by Cantelli's inequality, each of the six lies within


def first_intervals(means: Array, spreads: Array) -> Array:
    """(..., 6, 2): a low end that is no part of it, and a high end."""
    ends = means[..., None] + _REACH * spreads[..., None] * [-1, 1]
    return np.repeat(ends[..., None, :], len(SHARES), axis=-2)


def edges(intervals: Array) -> Array:
    return np.linspace(intervals[..., 0], intervals[..., 1], BINS + 1, axis=-1)


def counted(values: Array, intervals: Array) -> Array:
    """(6, bins + 1): the values at or below each edge."""
    return np.searchsorted(np.sort(values), edges(intervals), side="right")


def narrowed(intervals: Array, counts: Array, rows: Array) -> tuple[Array, Array]:
    """The bin that holds each of the six, and the rows in it."""
    ranks = np.floor((rows[..., None] - 1) * SHARES) + np.tile([0, 1], 3)
    first = np.clip((counts <= ranks[..., None]).sum(axis=-1) - 1, 0, BINS - 1)
    ends = first[..., None] + [0, 1]
    inside = np.diff(np.take_along_axis(counts, ends, -1))[..., 0]
    return np.take_along_axis(edges(intervals), ends, -1), inside


def quartiles(intervals: Array, rows: int) -> tuple[float, float, float]:
    below, above = np.array([_roundest(*own) for own in intervals.tolist()]).reshape(3, 2).T
    first, second, third = (below + (rows - 1) * SHARES[::2] % 1 * (above - below)).tolist()
    return first, second, third


def _roundest(low: float, high: float) -> float:
    """A measured value has few digits, so this is the very value."""
    start = -math.ceil(math.log10(max(abs(low), abs(high), 1e-300))) - 1
    rounded = (round((low + high) / 2, digits) + 0.0 for digits in range(start, start + 19))
    return next((value for value in rounded if low <= value <= high), high)
