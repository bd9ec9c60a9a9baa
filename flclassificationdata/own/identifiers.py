"""Columns that tell rows or persons apart, and measure nothing."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from flclassificationdata.names import header_key
from flclassificationdata.rows import Array

_WHO = r"patient|subject|participant|person|record|respondent|customer|client|user|member|case"
_PERSON_NAME = re.compile(
    rf"(.*[\W_])?(({_WHO}|pat|subj|study)[\W_]?(id|nbr|no|nr|num|number|key|code|name)\.?|mrn|ssn)"
    rf"|{_WHO}|id|pid|u?subjid|seqn"
)
_PLACE_NAME = re.compile(
    r"(study[\W_]?)?(site|cent(er|re)|hosp(ital)?|clinic|practice|ward|school|branch|region|"
    r"country|county|city|store|office)([\W_]?(id|nbr|no|nr|num|number|code|name))?"
)
_TIME_NAME = re.compile(r"time|trend|period|wave|year|quarter|month|week|day|hour")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|nbr)\.?$|^id[\W_])|[a-z]I[dD]$")
_INDEX_NAME = re.compile(r"(?i:(^|[\W_])(key|no|nr|index)\.?$|^row$)")
_SAVED_INDEX_NAME = re.compile(r"unnamed: 0(\.\d)?|level_0|index|\.\.\.1|__index_level_0__")

_LEAST_ROWS = 20  # before the values alone can tell
_LEAST_PERSONS = 10
_LARGEST_SHARE = 0.15  # of all rows, for one person
_UNLIKELY = 10  # so many expected ties fail to appear once in 20,000 columns
_CHANCE = 1e-7
_MOST_PAIRS = 2_000


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.search(name) or is_named_as_person(name))


def is_named_as_index(name: str) -> bool:
    """A weaker sign: a body mass index is a measurement."""
    return bool(_INDEX_NAME.search(name))


def is_named_as_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(header_key(name)))


def is_named_as_place(name: str) -> bool:
    return bool(_PLACE_NAME.fullmatch(header_key(name)))


def is_named_as_time(name: str) -> bool:
    """The years of a panel come in runs and fix other columns, as persons do."""
    return bool(_TIME_NAME.fullmatch(header_key(name)))


def counts_rows(name: str, numbers: Array) -> bool:
    """Whether whole numbers are a saved index: also one that was filtered, shuffled or stacked."""
    if len(numbers) < _LEAST_ROWS:
        return False
    values, steps = np.unique(numbers), np.diff(numbers)
    if _SAVED_INDEX_NAME.fullmatch(header_key(name)) and 4 * len(values) > len(numbers):
        return True
    if len(values) < _LEAST_ROWS:
        return False
    if (steps == steps[0]).all() or len(numbers) == len(values) == np.ptp(values) + 1:
        return True
    if _ties_expected(values) >= _UNLIKELY * (1 + len(numbers) - len(values)):
        return True
    starts = np.r_[0, np.flatnonzero(steps <= 0) + 1]
    lengths = np.diff(np.r_[starts, len(numbers)])
    is_cycle = len(starts) > 10 and np.ptp(lengths[1:-1]) == 0  # as the hours of each day
    from_the_top = np.median(numbers[starts]) <= values[0] + 2 * np.median(steps) + 1
    return bool(
        lengths.mean() >= _LEAST_ROWS and np.median(steps) <= 3 and from_the_top and not is_cycle
    )


def could_be_persons(sizes: Array) -> bool:
    """Whether groups of rows with these sizes are many, and none of them is large."""
    return len(sizes) >= _LEAST_PERSONS and bool(sizes.max() <= _LARGEST_SHARE * sizes.sum())


def look_issued(cells: Array) -> bool:
    """Whether the filled cells are serial numbers, long numbers of one width, or like "P-017"."""
    values = pd.unique(cells)
    if any(isinstance(value, str) for value in values):
        shapes = {re.sub(r"\d+", "0", str(value)) for value in values}
        is_hash = len({len(str(value)) for value in values}) == 1 and len(str(values[0])) >= 8
        return is_hash or (len(shapes) <= _LEAST_PERSONS and all("0" in s for s in shapes))
    values = np.sort(values.astype(np.float64))
    is_long = values[0] >= 1e5 and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    is_serial = len(values) >= _LEAST_PERSONS and np.ptp(np.diff(values)) == 0
    return bool(
        is_serial or _ties_expected(values) >= _UNLIKELY or (is_long and (values % 10).any())
    )


def are_visits(cells: Array) -> bool:
    """Whether the filled cells come in runs of one length, as the visits of a protocol do."""
    codes = pd.factorize(cells)[0]
    sizes = np.bincount(codes)
    in_runs = np.count_nonzero(np.diff(codes)) == len(sizes) - 1
    return bool(in_runs and len(sizes) >= _LEAST_ROWS and sizes[0] > 1 and np.ptp(sizes) == 0)


def fixes_a_trait(cells: Array, others: Iterable[Array]) -> bool:
    """Whether another column is constant among the rows of each value, as a person's sex is.

    It must go up and down from one value to the next: an age also fixes an age group.
    """
    rows = np.flatnonzero(~pd.isna(cells))
    codes = _ranks(cells[rows])
    order = np.argsort(codes, kind="stable")
    rows, same = rows[order], np.diff(codes[order]) == 0
    within, between = (np.flatnonzero(p) for p in (same, ~same))
    if min(len(within), len(between) + 1) < _LEAST_PERSONS:
        return False
    within, between = (p[:: len(p) // _MOST_PAIRS + 1] for p in (within, between))
    for other in others:
        first, second = _pairs(other, rows[within], rows[within + 1])
        if len(first) < _LEAST_PERSONS or np.mean(first == second) < 0.98:
            continue
        ranks = _ranks(np.concatenate(_pairs(other, rows[between], rows[between + 1])))
        steps = np.diff(ranks.reshape(2, -1), axis=0)[0]
        if len(steps) < _LEAST_PERSONS - 1 or np.mean(steps == 0) ** len(first) > _CHANCE:
            continue
        is_wording = other.dtype == object and ranks.max() >= len(steps)  # a code's description
        if min(np.mean(steps > 0), np.mean(steps < 0)) > 0.1 and not is_wording:
            return True
    return False


def _pairs(cells: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """The cells of those pairs of rows in which both are filled."""
    known = ~(pd.isna(cells[first]) | pd.isna(cells[second]))
    return cells[first[known]], cells[second[known]]


def _ranks(cells: Array) -> Array:
    places, values = pd.factorize(cells)
    ranks = pd.factorize(values.astype(str) if cells.dtype == object else values, sort=True)[0]
    return np.asarray(ranks[places])


def _ties_expected(values: Array) -> float:
    """Among as many measurements as these ascending, distinct numbers, lying as close together."""
    if len(values) < 2:
        return 0
    gap = min(np.ptp(values) / len(values), np.median(np.diff(values)) / np.log(2))
    return float(len(values) / 2 / gap)
