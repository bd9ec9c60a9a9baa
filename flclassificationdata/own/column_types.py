"""What each column of a user's table is: numbers, categories, or nothing to learn from."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from flclassificationdata.features.cells import LIMIT, as_numbers, units_among
from flclassificationdata.features.columns import Column
from flclassificationdata.names import distinct, header_key
from flclassificationdata.own import identifiers
from flclassificationdata.readers.tables.numbers import is_missing, is_number
from flclassificationdata.readers.tables.table import Cell, are_whole, cell_counts, coded, to_cells
from flclassificationdata.rows import Array

MOST_CATEGORIES = 100
AN_ID, AN_INDEX = "looks like an id", "looks like an id or a saved row number"
_FEW = 5  # so many values are categories in a table of any size
_COMMON = 10  # rows of one code

_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|code|icd\d*|zip)$|(zip|post)code$)|[a-z](I[dD]|Code)$")
_CODE = re.compile(r"[A-Za-z]{1,2}\d[\d.]*[A-Za-z]?|\d+[A-Z]\d*")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d){1,2}|\d{4}-\d\d"
    rf"|(\w+, )?(\d\d?\.?[ -])?{_MONTH}[ -](\d\d?,? )?(\d\d){{1,2}})([ t,]+\d\d?:\d\d.*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|\d\d?:\d\d(:\d\d)?( ?[ap]m)?"
)
_DATE_NAME = re.compile(r"(.*[\W_])?(date|dob|\w*datum|fecha)([\W_].*)?|(birth|visit)date")
_SERIAL_DAYS = (3_000, 60_000)  # as a spreadsheet counts them, for the years 1908 to 2064
_UNIX_TIMES = (9.4e8, 2.2e9)  # seconds, for the years 2000 to 2039


def infer_column(
    name: str, cells: Array, beside: Sequence[Array] = ()
) -> tuple[Column, str | None]:
    """The column, and why it is no feature, if it is none. The columns `beside` it show ids up."""
    numbers, words, counts = _numbers_and_words(cells)
    if not (filled := len(numbers) + words.total()):
        return Column(name), "is empty"
    like_dates = Counter(to_cells(numbers[(numbers >= 19000000) & (numbers < 21000000)])) + words
    dates = sum(n for cell, n in like_dates.items() if _DATE.fullmatch(header_key(str(cell)[:80])))
    doubt = "holds dates or times" if 2 * dates > filled else None
    has_limits = any(map(LIMIT.match, words)) and as_numbers(cells, limits=True) is not None
    if has_limits and len(set(numbers)) + sum(map(is_number, words)) > _FEW:
        return Column(name, reads_limits=True), None
    if len(words) > 2 * _FEW and units_among(words) - set("%$€£¥"):
        return Column(name, reads_limits=True), None  # as 62.5 kg; a few doses are categories
    has_codes = len(words) > 1 and all(map(_CODE.fullmatch, words))  # 250.83 beside V55
    if 2 * len(numbers) > filled and not (has_limits or has_codes):
        doubt = _doubt_of_numbers(name, numbers, cells, beside) or doubt
        if doubt or words or not _CODE_NAME.search(name) or len(pd.unique(numbers)) < 3:
            return Column(name), doubt
    counts = counts or cell_counts(cells)
    column, sizes = _categorical(name, counts), np.array(list(counts.values()))
    are_rare = column.has_other and 4 * sizes[sizes >= _COMMON].sum() < filled
    if not doubt and (are_rare or _names_persons(name, sizes, cells, beside)):
        doubt = f"looks like ids or free text ({len(column.categories or []):,} different values)"
    return column, doubt


def speaks_of_ids(doubt: str | None) -> bool:
    """Whether a column that `infer_column` doubts in this way may name persons."""
    return doubt == AN_ID or "ids" in (doubt or "")


def categorical(name: str, cells: Array) -> Column:
    """With every value as a category. Of many, the training rows will choose the commonest."""
    return _categorical(name, cell_counts(cells))


def _categorical(name: str, counts: Counter[Cell]) -> Column:
    categories = distinct(counts)
    if not _are_many(len(categories), sum(n for c, n in counts.items() if not is_missing(c))):
        return Column(name, categories)
    return Column(name, [c for c in categories if not is_missing(c)], has_other=True)


def _numbers_and_words(cells: Array) -> tuple[Array, Counter[str], Counter[Cell]]:
    """And the counts of all filled cells, unless the column holds only numbers."""
    if cells.dtype != object:
        return cells[~np.isnan(cells)], Counter(), Counter()
    places, found = coded(cells)
    counts = Counter(dict(zip(found[:-1], np.bincount(places).tolist(), strict=False)))
    numbers = cells[np.array([isinstance(cell, int | float) for cell in found])[places]]
    words = {
        cell: n for cell, n in counts.items() if isinstance(cell, str) and not is_missing(cell)
    }
    return numbers, Counter(words), counts


def _are_many(values: int, rows: int) -> bool:
    return values > min(MOST_CATEGORIES, max(rows / 2, _FEW))


def _doubt_of_numbers(
    name: str, numbers: Array, cells: Array, beside: Sequence[Array]
) -> str | None:
    low, high = numbers.min(), numbers.max()
    are_times = any(
        _UNIX_TIMES[0] < low / k < high / k < _UNIX_TIMES[1] for k in (1, 1e3, 1e6, 1e9)
    )
    if _DATE_NAME.fullmatch(header_key(name)) and _SERIAL_DAYS[0] < low < high < _SERIAL_DAYS[1]:
        return "holds dates or times"
    if are_whole(numbers).all():
        if identifiers.counts_rows(name, numbers):
            return AN_INDEX
        is_named = identifiers.is_named_as_id(name) or identifiers.is_named_as_index(name)
        sizes = np.bincount(pd.factorize(numbers)[0])
        if is_named and _are_many(len(sizes), len(numbers)):
            return AN_ID
        if not are_times and _names_persons(name, sizes, cells, beside, numbers):
            return AN_ID
    return "holds dates or times" if are_times else None


def _names_persons(
    name: str, sizes: Array, cells: Array, beside: Sequence[Array], present: Array | None = None
) -> bool:
    """Of the cells that are `present`, by default all filled ones. `sizes` counts each value."""
    if identifiers.is_named_as_time(name) or not identifiers.could_be_persons(sizes):
        return False
    present = cells[~pd.isna(cells)] if present is None else present
    if identifiers.is_named_as_id(name):
        return True
    return identifiers.look_issued(present) and (
        identifiers.are_visits(present) or identifiers.fixes_a_trait(cells, beside)
    )
