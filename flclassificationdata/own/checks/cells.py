"""Checks on one column: codes for an empty cell, extreme cells, and a copy of the label."""

import re

import numpy as np

from flclassificationdata.readers.tables.numbers import NEGATIVE_NINES, NINES
from flclassificationdata.rows import Array

_CODE = re.compile(r"9|-[1789]|-?(9+[6789]|77+|88+)")
_ENDS = 3  # so many of the lowest and of the highest values may be codes
_HEAP, _HEAP_SHARE, _NEIGHBOURS = 5, 0.02, 6  # times its neighbours' rows, and of all rows
_LEAST_VALUES = 10  # different ones, in a measurement
_LEAST_ROWS = 20
_LEAST_GAP = 10  # below a code: an oxygen saturation of 99 is none
_MOST_EXTREMES, _TAIL = 5, 20
_FAR = 10  # times as far from the median as the next value
_SWAMPING = 0.75
_LEAST_ERRORS = 15  # of the trivial model, below which a perfect column may be luck
_ERRORS_LEFT = 0.03


def missing_codes(values: Array) -> list[int]:
    """Numbers such as -99 and 999 that can only stand for a gap. The values hold no NaN."""
    if len(some := np.unique(values[:1000])) > 2 * _ENDS:  # then few values need to be sorted
        outer = (values <= max(some[_ENDS - 1], *NEGATIVE_NINES)) | (values >= some[-_ENDS])
        if not _like_codes(np.unique(values[outer])):
            return []
    distinct, counts = np.unique(values, return_counts=True)
    if not (like := _like_codes(distinct)):
        return []
    rest, sizes = np.delete(distinct, like), np.delete(counts, like)
    if len(rest) < 2:
        return []

    def is_code(code: float, count: int) -> bool:
        beyond = max(code - rest[-1], rest[0] - code)
        is_heap = _is_heap(count, sizes[np.argsort(np.abs(rest - code))], len(values))
        if code == 9:  # beside a few levels, such as 0 and 1
            is_short = rest[0] in (0, 1) and rest[-1] <= 5 and (np.diff(rest) == 1).all()
            return bool(is_short and count >= max(3, _HEAP_SHARE * len(values)))
        if code < 0 <= rest[0]:
            is_scale = len(rest) < _LEAST_VALUES or not (rest[0] > 0 or (rest % 1).any())
            is_plain = code < -1 or (not is_scale and (is_heap or rest[0] > 1))
            return bool(code <= -99 or (count > 1 and is_plain))
        if code in NEGATIVE_NINES and is_heap:
            return True
        if count == 1:
            return code in NEGATIVE_NINES + NINES and abs(code) > 3 * np.abs(rest).max()
        if is_heap and code > 0 and beyond >= 4 * np.median(np.diff(rest[-_NEIGHBOURS:])):
            return len(rest) >= _LEAST_VALUES
        return bool(beyond > max(np.ptp(rest) / (2 if count > 2 else 1), _LEAST_GAP))

    return [int(distinct[k]) for k in like if is_code(distinct[k], counts[k])]


def _like_codes(distinct: Array) -> list[int]:
    """Their positions among the ascending values."""
    ends = {*range(len(distinct))[:_ENDS], *range(len(distinct))[-_ENDS:]}
    ends |= set(np.flatnonzero(np.isin(distinct, NEGATIVE_NINES)).tolist())
    return [k for k in sorted(ends) if _CODE.fullmatch(f"{distinct[k]:.10g}")]


def doubtful_code(values: Array) -> int | None:
    """A heap of 99 or 999 at the top of a measurement, which is a code or else a ceiling."""
    if (top := values.max(initial=0)) not in (99, *NINES):
        return None
    counts = np.unique(values, return_counts=True)[1]
    is_measured = len(counts) >= 2 * _LEAST_VALUES
    is_lone = is_measured and _is_heap(counts[-1] / 2, counts[-2::-1], len(values) // 2)
    return int(top) if is_lone else None


def _is_heap(count: float, others: Array, rows: int) -> bool:
    """`others` has the counts of the other values, the nearest first."""
    return bool(count >= max(_HEAP_SHARE * rows, _HEAP * others[:_NEIGHBOURS].mean()))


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


def gives_label_away(values: Array, labels: Array, *, ordered: bool) -> bool:
    """Whether a rule on this column alone leaves next to none of the trivial model's errors."""
    sizes = np.bincount(labels)
    if (errors := len(labels) - sizes.max()) < _LEAST_ERRORS:
        return False
    values = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)  # a gap is a value
    # What the rule gets wrong among the middle values is nearly always too much already.
    low, high = np.quantile(values[:: len(values) // 1000 + 1], [0.4, 0.6], method="lower")
    return all(
        _errors_left(values[rows], labels[rows], sizes, ordered=ordered) <= _ERRORS_LEFT * errors
        for rows in (np.flatnonzero((low <= values) & (values <= high)), slice(None))
    )


def _errors_left(values: Array, labels: Array, sizes: Array, *, ordered: bool) -> int:
    """Of the rule that gives each float32 its commonest label. `sizes` are those of the classes."""
    bits, classes = values.view(np.int32).astype(np.int64), len(sizes)
    ranks = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits)  # in the order of the numbers
    pairs, counts = np.unique(ranks * classes + labels, return_counts=True)
    firsts = np.flatnonzero(np.r_[True, np.diff(pairs // classes) != 0])
    best = np.maximum.reduceat(counts * classes + pairs % classes, firsts)
    unproven = int(np.sum(np.add.reduceat(counts, firsts) == 1))  # one row agrees with any label
    if ordered:
        turns = np.count_nonzero(np.diff(best % classes))
        unproven = min(unproven, max(int(turns - np.count_nonzero(sizes)), 0) // 2)
    return int(len(labels) - np.sum(best // classes) + unproven)
