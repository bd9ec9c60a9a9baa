"""Codes for an empty cell that the study does not list, such as -99."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flclassificationdata.features.columns import Column
from flclassificationdata.own.checks import is_as_is, named, sites, some
from flclassificationdata.readers.tables.numbers import NEGATIVE_NINES, NINES
from flclassificationdata.rows import Array

_CODE = re.compile(r"9|-[1789]|-?(9+[6789]|77+|88+)")
_ENDS = 3  # so many of the lowest and of the highest values may be codes
_HEAP, _HEAP_SHARE, _NEIGHBOURS = 5, 0.02, 6  # times its neighbours' rows, and of all rows
_ALL_NINES = re.compile(r"-9+|-?99+[6-9]?")
_LEAST_VALUES = 10  # different ones, in a measurement
_LEAST_GAP = 10  # below a code: an oxygen saturation of 99 is none


@dataclass
class Gaps:
    columns: list[Column] = field(default_factory=list)  # with the codes that were found
    codes: dict[str, dict[str, int]] = field(default_factory=dict)  # rows, by column and code
    notes: list[str] = field(default_factory=list)


def empty_gap_codes(
    columns: Sequence[Column], values: Array, rows: Mapping[str, Array], as_is: Sequence[str] | None
) -> Gaps:
    """Puts NaN for them in the (rows, columns) `values`. `rows` is by site."""
    gaps = Gaps()
    for column, own in zip(columns, values.T, strict=True):
        is_open = column.categories is None and not is_as_is(column.name, as_is)
        codes = _codes(column, own, rows) if is_open else []
        gaps.columns.append(replace(column, missing=[*column.missing, *map(str, codes)]))
        if codes:
            gaps.codes[column.name] = {str(code): int(np.sum(own == code)) for code in codes}
            own[is_code := np.isin(own, codes)] = np.nan
            gaps.notes.append(
                f"In {named(column.name)}, {some(list(map(str, codes)), ' or ')} means an empty "
                f"cell, in {is_code.sum():,} of {len(own):,} rows. data.as_is would keep it."
            )
    return gaps


def _codes(column: Column, values: Array, rows: Mapping[str, Array]) -> list[int]:
    """A declared range vouches for what lies in it."""
    codes = codes_among(values)
    codes += [0] if len(rows) > 1 and sites.only_zeros(values, rows) else []
    low, high = column.bounds or (np.inf, -np.inf)
    return [code for code in codes if not low <= code <= high]


def codes_beside_range(own: Array, inside: Array) -> tuple[list[int], list[int]]:
    """The numbers that are codes for a gap, and those that may be. `inside` is a declared range.

    A range vouches for what lies in it, unless that is a heap of nines far from all else.
    """
    if not (codes := codes_among(own)):
        return [], []
    highest = np.nanmax(own[~np.isin(own, codes)])

    def is_odd(code: int) -> bool:
        is_heap = np.count_nonzero(own == code) > 2 and not 0 < code <= 2 * highest
        return bool(is_heap and _ALL_NINES.fullmatch(str(code)))

    vouched = [code for code in codes if inside[own == code].all()]
    return [code for code in codes if code not in vouched], list(filter(is_odd, vouched))


def codes_among(values: Array) -> list[int]:
    """Numbers such as -99 and 999 that can only stand for a gap."""
    values = values[~np.isnan(values)]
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
    values = values[~np.isnan(values)]
    if (top := values.max(initial=0)) not in (99, *NINES):
        return None
    counts = np.unique(values, return_counts=True)[1]
    is_measured = len(counts) >= 2 * _LEAST_VALUES
    is_lone = is_measured and _is_heap(counts[-1] / 2, counts[-2::-1], len(values) // 2)
    return int(top) if is_lone else None


def _is_heap(count: float, others: Array, rows: int) -> bool:
    """`others` has the counts of the other values, the nearest first."""
    return bool(count >= max(_HEAP_SHARE * rows, _HEAP * others[:_NEIGHBOURS].mean()))
