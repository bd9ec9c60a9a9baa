"""What each column of a user's table is: numbers, categories, or nothing to learn from."""

import re
from collections import Counter

from flclassificationdata.columns import Column
from flclassificationdata.names import distinct, header_key
from flclassificationdata.tables import Cell
from flclassificationdata.tables.numbers import is_missing

MOST_CATEGORIES = 100
_FEW = 5  # so many values are categories in a table of any size
_LEAST_COUNTED_ROWS = 20

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|no|nr|index)\.?$|^id[\W_]|^row$)|[a-z]I[dD]$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?(\d\d){1,2}|\d{4}-\d\d"
    rf"|(\w+, )?(\d\d?\.?[ -])?{_MONTH}[ -](\d\d?,? )?(\d\d){{1,2}})([ t,]+\d\d?:\d\d.*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d|\d\d?:\d\d(:\d\d)?( ?[ap]m)?"
)


def survey(name: str, cells: list[Cell]) -> tuple[Column, str | None]:
    """The column, and why it is no feature, if it is none."""
    filled = [cell for cell in cells if not is_missing(cell)]
    counts = Counter(filled)
    if not filled:
        return Column(name), "is empty"
    dates = sum(n for cell, n in counts.items() if _DATE.fullmatch(header_key(str(cell)[:80])))
    doubt = "holds dates or times" if 2 * dates > len(filled) else None
    numbers = [cell for cell in filled if isinstance(cell, int | float)]
    if 2 * len(numbers) > len(filled):
        return Column(name), "looks like an id" if _is_id(name, numbers) else doubt
    categories = distinct(cell for cell in cells if cell is not None)
    if not doubt and _are_many(len(categories), len(filled)):
        doubt = f"looks like ids or free text ({len(categories):,} different values)"
    return Column(name, categories), doubt


def _are_many(values: int, rows: int) -> bool:
    return values > min(MOST_CATEGORIES, max(rows / 2, _FEW))


def _is_id(name: str, numbers: list[float]) -> bool:
    if not all(isinstance(number, int) for number in numbers):
        return False
    values = len(set(numbers))
    counts_rows = _LEAST_COUNTED_ROWS <= len(numbers) == values == max(numbers) - min(numbers) + 1
    return counts_rows or bool(_ID_NAME.search(name) and _are_many(values, len(numbers)))
