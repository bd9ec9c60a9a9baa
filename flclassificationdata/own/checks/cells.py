"""Checks on one column: extreme cells, and a copy of the label."""

import numpy as np

from flclassificationdata.rows import Array

_LEAST_VALUES = 10  # different ones, in a measurement
_LEAST_ROWS = 20
_MOST_EXTREMES, _TAIL = 5, 20
_FAR = 10  # times as far from the median as the next value
_SWAMPING = 0.75
_LEAST_ERRORS = 15  # of the trivial model, below which a perfect column may be luck
_ERRORS_LEFT = 0.03
_MOST_COMPARED = 2000  # rows, for the order of two columns
_LEAST_LEVELS = 5  # different values in each


def extreme_rows(values: Array) -> Array:
    """The rows of a few values that lie far beyond the column's own tail, the farthest first.

    A skewed column has wide gaps among its largest values. Hill's estimate says how wide.
    """
    rows = np.flatnonzero(np.abs(values) > 0)  # zeros may be most of a column
    if len(own := values[rows]) < _LEAST_ROWS:
        return rows[:0]
    distances = np.abs(own.astype(np.float64) - np.median(own))
    farthest = np.sort(np.partition(distances, -_MOST_EXTREMES - 1)[-_MOST_EXTREMES - 1 :])[::-1]
    counts = np.flatnonzero(-np.diff(np.log(farthest[farthest > 0])) > np.log(_FAR)) + 1
    if not len(counts) or len(np.unique(own)) < _LEAST_VALUES:
        return rows[:0]
    order = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances)]
    logs = np.log(distances[order])
    for count in counts[::-1]:
        rest = logs[count:]
        tail = rest[: min(_TAIL, len(rest) // 2) + 1]
        is_light = rest[0] - np.median(rest) < np.log(6) and len(rest) >= 2 * _TAIL
        if len(tail) > 5 and (
            is_light or logs[count - 1] - rest[0] > 14 * np.mean(tail - tail[-1])
        ):
            extremes: Array = rows[order[:count]]
            return extremes
    return rows[:0]


def swamp(values: Array, rows: Array) -> bool:
    """Whether these rows hold most of the column's variance, so that scaling hides the others."""
    squares = (values.astype(np.float64) - np.nanmedian(values)) ** 2
    return bool(squares[rows].sum() > _SWAMPING * np.nansum(squares))


def restates_label(values: Array, labels: Array) -> bool:
    """Whether a class has one fixed value or none, as no measurement would."""
    return any(
        len(own := values[labels == label]) >= _LEAST_ERRORS
        and np.unique(own, return_counts=True)[1].max() >= 0.97 * len(own)
        for label in np.unique(labels)
    )


def keeps_order(values: Array, outcomes: Array) -> bool:
    """Whether the column rises or falls with a number or a time, as only a copy of it would.

    A copy may be in another unit or on another scale, and it may be rounded.
    """
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: len(rows) // _MOST_COMPARED + 1]
    own, others = values[rows], outcomes.reshape(len(outcomes), -1)[rows, 0]
    if len(rows) < _LEAST_ROWS or min(len(np.unique(own)), len(np.unique(others))) < _LEAST_LEVELS:
        return False
    order = np.lexsort((own, others)), np.lexsort((-own, others))
    against = np.mean(np.diff(own[order[0]]) < 0), np.mean(np.diff(own[order[1]]) > 0)
    steps = (len(np.unique(others)) - 1) / (len(rows) - 1)  # ties among the outcomes prove nothing
    return bool(min(against) <= _ERRORS_LEFT * steps and abs(np.corrcoef(own, others)[0, 1]) > 0.5)


def gives_label_away(values: Array, labels: Array, *, ordered: bool) -> bool:
    """Whether a rule on this column alone leaves next to none of the trivial model's errors."""
    sizes = np.bincount(labels)
    if (errors := len(labels) - sizes.max()) < _LEAST_ERRORS:
        return False
    values = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)  # a gap is a value
    # What the rule gets wrong among the middle values is nearly always too much already.
    some = np.sort(values[:: len(values) // 1000 + 1])
    low, high = some[2 * len(some) // 5], some[3 * len(some) // 5]
    return all(
        _errors_left(values[rows], labels[rows], sizes, ordered=ordered) <= _ERRORS_LEFT * errors
        for rows in (np.flatnonzero((low <= values) & (values <= high)), slice(None))
    )


def _errors_left(values: Array, labels: Array, sizes: Array, *, ordered: bool) -> int:
    """Of the rule that gives each float32 its commonest label. `sizes` are those of the classes."""
    bits, classes = values.view(np.int32).astype(np.int64), len(sizes)
    ranks = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # in the order of the numbers
    pairs, counts = np.unique(ranks * classes + labels, return_counts=True)
    firsts = np.append(0, 1 + np.flatnonzero(np.diff(pairs // classes)))
    best = np.maximum.reduceat(counts * classes + pairs % classes, firsts)
    unproven = int(np.sum(np.add.reduceat(counts, firsts) == 1))  # one row agrees with any label
    if ordered:
        turns = np.count_nonzero(np.diff(best % classes))
        unproven = min(unproven, max(int(turns - np.count_nonzero(sizes)), 0) // 2)
    return int(len(labels) - np.sum(best // classes) + unproven)
