"""Rows of means, totals and the like, which people put below, above or between a table's rows.

A word alone marks none: Max is a name, SD a state, and Total a kind of hip replacement. So the
row's numbers are computed again from the other rows, and its place and shape count too.
"""

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from flclassificationdata.readers.tables.numbers import is_missing, read_number
from flclassificationdata.readers.tables.table import Cell, Table, cell_counts, each_cell
from flclassificationdata.rows import Array

SUMMARY = "row of totals, means or the like"
_MOST_MISSES = 20  # after so many words that were data, only the table's end is looked at
_LONGEST_BLOCK = 20
_MOST_NUMBERS = 20  # of a row's, so many are computed again
_ENOUGH_ROWS = 10  # to tell what a column is like


class _Statistic(NamedTuple):
    clear: str  # its words that are rarely anything else
    doubtful: str
    ways: tuple[Callable[[Array], Any], ...]  # to compute it


_SUM = _Statistic(
    "total|totals|totale|totaal|subtotal|sum|summe|suma|somme|somma|soma|gesamt|insgesamt"
    "|gesamtergebnis|ergebnis|итого|всего|合计|合計|总计|小计",
    "all|overall|som",
    (np.sum, len),
)
_STATISTICS = (
    _SUM,
    _Statistic(
        "mean|means|average|avg|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|среднее"
        "|平均|平均值",
        "m|mw|mittel|media|média",
        (np.mean,),
    ),
    _Statistic(
        "standard deviation|st dev|std dev|std deviation|stdev|stddev|standardabweichung"
        "|écart type|desviación estándar|标准差|標準偏差",
        "sd|s d|std",
        (partial(np.std, ddof=1), np.std),
    ),
    _Statistic("variance|varianz", "var", (partial(np.var, ddof=1), np.var)),
    _Statistic(
        "standard error|std error", "se|sem", (lambda x: np.std(x, ddof=1) / len(x) ** 0.5,)
    ),
    _Statistic("", "median|médiane|mediana|mediaan", (np.median,)),
    _Statistic("", "min|minimum", (np.min,)),
    _Statistic("", "max|maximum", (np.max,)),
    _Statistic("", "n|count|number of|anzahl", (len, np.count_nonzero)),
    _Statistic("", "range|iqr|q1|q3|25%|50%|75%|%|percent|mode|missing|skewness|kurtosis", ()),
    _Statistic("", "summary|statistics|summary statistics", ()),
)


class _Word(NamedTuple):
    column: int  # -1 for a row that has only its numbers
    cell: Cell
    statistic: _Statistic
    is_clear: bool
    is_alone: bool = True  # in its column


_WORDS = {
    word: (statistic, words is statistic.clear)
    for statistic in _STATISTICS
    for words in (statistic.clear, statistic.doubtful)
    for word in words.split("|")
    if word
}
_CLEAR = "|".join(statistic.clear for statistic in _STATISTICS if statistic.clear)
# As in "Mean (SD)", "north Total" and "Total of all".
_PHRASE = re.compile(rf"^({_CLEAR}|%|number of) | ({_CLEAR})$")
_TWO_NUMBERS = re.compile(r"(.+?) ?(?:\(.*\)|(?:±|\+/-).*)")


def summary_rows(table: Table, after_blank: Container[int]) -> list[int]:
    """Their positions. The lines in `after_blank` follow one. Numbers may still be text."""
    search, end = _Search(table, after_blank), 0
    missed: set[tuple[int, Cell]] = set()  # the words that some sound row holds
    for row, word in sorted(search.words.items()):
        is_data = word[:2] in missed or len(missed) > _MOST_MISSES
        if row < end or (is_data and row < len(table) - _LONGEST_BLOCK):
            continue
        end = search.block_end(row)
        search.found[row:end] = True
        if end == row:
            missed.add(word[:2])
    closing = np.flatnonzero(~search.found).max(initial=-1)
    rows = np.flatnonzero(search.found).tolist()
    return [row for row in rows if row > closing or search.words[row][:2] not in missed]


@dataclass(frozen=True)
class _Number:
    """A cell's value under each decimal mark, and how far rounding may have moved it."""

    values: tuple[float, ...]
    slack: float

    def is_near(self, other: float) -> bool:
        return any(abs(own - other) <= self.slack + 1e-9 * abs(own) for own in self.values)

    def is_fraction(self, others: Array) -> bool:
        """Among whole numbers."""
        return all(value % 1 for value in self.values) and not np.any(others % 1)

    def dwarfs(self, others: Array) -> bool:
        return bool(min(map(abs, self.values)) > 2 * np.abs(others).max(initial=0) > 0)


class _Search:
    """A block is a run of rows that name statistics, and its scope the rows that it sums up."""

    def __init__(self, table: Table, after_blank: Container[int]) -> None:
        self.table, self.after_blank = table, after_blank
        self.found = np.zeros(len(table), bool)
        self.numbers = cache(lambda column: _numbers(table.arrays[column]))
        self.words = dict(_words(table))
        if _ends_with_large_number(table):  # sums often have no word
            self.words.setdefault(len(table) - 1, _Word(-1, None, _SUM, is_clear=False))
        self.plain = np.delete(np.arange(len(table)), list(self.words))

    def block_end(self, first: int) -> int:
        """Where the summary that begins with this row ends. `first` itself, if none does."""

        def goes_on(row: int) -> bool:
            return row in self.words and self.words[row].column == self.words[first].column

        rows = list(takewhile(goes_on, range(first, first + _LONGEST_BLOCK)))
        since = int(np.flatnonzero(self.found[:first]).max(initial=-1)) + 1
        scopes = [np.arange(since, first)]
        if first == 0 or since:  # it stands above the rows, or may sum up several groups
            scopes.append(np.setdiff1d(np.flatnonzero(~self.found), rows, assume_unique=True))
        for scope in scopes:
            block = list(takewhile(partial(self._is_bare, scope=scope), rows))
            if len(scope) > 1 and block and self._is_summary(block, scope):
                # Where the table goes on, its next row may hold such a word too.
                while len(block) > 1 and not self._closes(block[-1], scope):
                    block.pop()
                return block[-1] + 1
        return first

    def _is_summary(self, block: list[int], scope: Array) -> bool:
        """Two signs are enough beside a clear word that no other row has, and else three."""
        first, word = block[0], self.words[block[0]]
        agreement, oddities = self._agreement(first, scope), self._oddities(first)
        others = (row for row in block[1:] if self.words[row].statistic != word.statistic)
        company = max((self._agreement(r, scope) or self._is_clear(r) for r in others), default=0)
        signs = agreement + company + self._is_apart(first) + len(oddities)
        if agreement == 2 or company == 2:
            return signs >= (2 if self._is_clear(first) else 3)
        # Its numbers prove little: they are out of date, or like a minimum those of some row.
        if word.column < 0 or block[-1] + 1 < len(self.table) or len(scope) < _ENOUGH_ROWS:
            return False
        return signs >= 2 if self._is_clear(first) else agreement > 0 and signs >= 3

    def _closes(self, row: int, scope: Array) -> bool:
        is_last = row + 1 == len(self.table) or self._is_apart(row + 1)
        return is_last or bool(self._agreement(row, scope) or self._oddities(row))

    def _is_clear(self, row: int) -> bool:
        word = self.words[row]
        return word.is_clear and word.is_alone

    def _is_apart(self, row: int) -> bool:
        return self.table.lines[row] in self.after_blank

    def _is_bare(self, row: int, scope: Array) -> bool:
        """Whether the row has no words but its own, and those that all of its group have."""
        for column, array in enumerate(self.table.arrays):
            cell = array[row]
            if not isinstance(cell, str) or column == self.words[row].column or is_missing(cell):
                continue
            is_word = re.search(r"[^\W\d]", cell) and cell[0] != "#" and not _number(cell)
            if is_word and not _statistic(cell) and (array[scope] != cell).any():
                return False
        return True

    def _own_numbers(self, row: int, scope: Array) -> Iterator[tuple[_Number, Array]]:
        """The row's first numbers, each with those of its column within `scope`."""
        cells = (_number(array[row]) for array in self.table.arrays)
        own = ((column, number) for column, number in enumerate(cells) if number)
        for column, number in islice(own, _MOST_NUMBERS):
            others = self.numbers(column)[scope]
            if len(others := others[~np.isnan(others)]) > 1:
                yield number, others

    def _agreement(self, row: int, scope: Array) -> int:
        """1 if most of the row's numbers are what it calls them, and 2 if that is hardly chance."""
        statistic, votes, weight = self.words[row].statistic, 0, 0
        for number, others in self._own_numbers(row, scope):
            with np.errstate(all="ignore"):
                agrees = any(number.is_near(way(others)) for way in statistic.ways)
            votes += 1 if agrees else -1
            if not agrees or weight >= 3 or statistic.ways[0] in (np.min, np.max, np.median):
                continue
            if np.isin(number.values, np.append(others, others[-1] + 1)).any():
                continue  # as in another row, or the next id
            is_exact = statistic is _SUM or number.slack < 0.01 or number.is_fraction(others)
            weight += 3 if is_exact else len(others) >= _ENOUGH_ROWS
        return 1 + (weight >= 3) if votes > 0 else 0

    def _oddities(self, row: int) -> set[str]:
        """The ways in which the row is unlike all that name no statistic."""
        found, word, plain = set(), self.words[row], self.plain
        if any(pd.isna(a[row]) and not pd.isna(a[plain]).any() for a in self.table.arrays):
            found.add("an empty cell")
        if len(plain) < _ENOUGH_ROWS:
            return found
        if sum(not pd.isna(array[row]) for array in self.table.arrays) == 1 and found:
            found.add("nothing but its word")
        if word.column >= 0 and not np.isnan(self.numbers(word.column)[plain]).any():
            found.add("a word among numbers")
        for number, others in self._own_numbers(row, plain):
            if number.is_fraction(others):
                found.add("a fraction")
            if number.dwarfs(others):
                found.add("a large number")
        return found


def _words(table: Table) -> Iterator[tuple[int, _Word]]:
    """The rows that name a statistic. Of several such cells in a row, the first comes last."""
    for column, array in reversed(list(enumerate(table.arrays))):
        counts = cell_counts(array if array.dtype == object else array[:0])
        named = {cell: own for cell in counts if (own := _statistic(cell))}
        # A doubtful word comes again only beside a clear one, as SD does below each group's mean.
        most = max([1, *(counts[cell] for cell, (_, is_clear) in named.items() if is_clear)])
        named = {cell: own for cell, own in named.items() if counts[cell] <= most}
        for row, cell in enumerate(array if named else []):
            if cell in named:
                yield row, _Word(column, cell, *named[cell], is_alone=counts[cell] == 1)


def _statistic(cell: Cell) -> tuple[_Statistic, bool] | None:
    """The statistic that the cell names, and whether clearly."""
    if not isinstance(cell, str) or len(cell) > 40 or (len(cell) > 2 and cell[-1].isdigit()):
        return None
    key = " ".join(re.findall(r"[\w%]+", cell.casefold()))
    if key in _WORDS:
        return _WORDS[key]
    if phrase := _PHRASE.search(key):
        statistic, is_clear = _WORDS[phrase[1] or phrase[2]]
        return statistic, is_clear and bool(re.search(r"[(±/]|^grand ", cell.lower()))
    return None


def _ends_with_large_number(table: Table) -> bool:
    if len(table) <= _ENOUGH_ROWS:
        return False
    ends = ((_number(array[-1]), array[-50:-1]) for array in table.arrays[:_MOST_NUMBERS])
    return any(last and last.dwarfs(np.nan_to_num(_numbers(above))) for last, above in ends)


def _number(cell: Cell) -> _Number | None:
    """Of "55.0 (17.3)", the first."""
    if isinstance(cell, str):
        pair = _TWO_NUMBERS.fullmatch(cell[:100])
        if not (reading := read_number(cell) or (pair and read_number(pair[1]))):
            return None
        values = [value for value in reading[:2] if isinstance(value, int | float)]
    else:
        values = [] if cell is None or cell != cell else [cell]
    if not (own := tuple(float(value) for value in values if abs(value) < 1e100)):
        return None
    decimals = len(np.format_float_positional(min(own, key=abs), trim="-").partition(".")[2])
    return _Number(own, 0.5 * 10.0**-decimals)


def _numbers(array: Array) -> Array:
    """A column as float64, with NaN for all that is no number."""
    return each_cell(array, _roughly) if array.dtype == object else array


def _roughly(cell: Cell) -> Cell:
    cell = _typed(cell)
    return float(cell) if isinstance(cell, int | float) and abs(cell) < 1e100 else None


def roughly_typed(table: Table) -> Table:
    """With numbers for text, under either decimal mark: enough to tell a row of units by."""
    return replace(table, arrays=[each_cell(array, _typed) for array in table.arrays])


def _typed(cell: Cell) -> Cell:
    if isinstance(cell, str) and (reading := read_number(cell)):
        return reading.comma if reading.point is None else reading.point
    return None if is_missing(cell) else cell
