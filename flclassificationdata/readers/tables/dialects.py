"""Text that is no CSV: cells between spaces, a database's boxes, and R's row names."""

import re
from collections import Counter
from itertools import islice, pairwise

from flclassificationdata.errors import InputError
from flclassificationdata.readers.tables.grid import CELL_END
from flclassificationdata.readers.tables.numbers import is_missing, is_number

_WORD = re.compile(r'"((?:[^"\\]|\\.|"")*+)"(?!\S)|(\S+)')
_RULE = re.compile(r" *+(?=.*[+|])(?=.*--)[-+|: ]+")
_ROW_COUNT = re.compile(r"\s*(\(\d+ rows?( affected)?\)|\d+ rows? (in set|selected)\b.*)\s*")


def words(line: str) -> list[str]:
    """The cells between spaces. Inside quotes, R writes a quote as \\" and others as ""."""
    if '"' not in line:
        return line.split()
    return [bare or re.sub(r'[\\"]"', '"', inner) for inner, bare in _WORD.findall(line)]


def is_spaced(lines: list[str]) -> bool:
    """Whether spaces cut the first lines into even rows, with a column of numbers or in quotes."""
    sample = list(islice((line for line in lines if line.strip() and line[0] != "#"), 50))
    if len(sample) < 2 or not any(" " in line for line in sample):
        return False
    rows = list(map(words, sample))
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    fits = (i for i in range(len(rows) - 1) if 0 <= width - len(rows[i]) <= 1 < len(rows[i]))
    top = next((i for i in fits if len(rows[i + 1]) == width), None)
    if top is None or re.search(r"[,;|\t]", re.sub(r'"[^"]*"', "", sample[top])):
        return False
    even = [cells for cells in rows[top + 1 :] if len(cells) == width]
    if len(even) < max(0.8 * (len(rows) - top - 1), top):
        return False
    columns = islice(zip(*even, strict=True), 1000)
    return sample[top].startswith('"') or any(map(are_numbers, columns))


def are_numbers(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if cell and not is_missing(cell)]
    return bool(filled) and all(map(is_number, filled))


def without_row_count(lines: list[str]) -> int:
    """Removes the "(60 rows)" with which a database ends its output. Gives the lines removed."""
    last = next((i for i in reversed(range(len(lines))) if lines[i].strip()), 0)
    if not last or not _ROW_COUNT.fullmatch(lines[last]):
        return 0
    del lines[last:]
    return 1


def is_boxed(lines: list[str]) -> bool:
    """Whether a rule stands under the header, as psql, mysql and Markdown draw it."""
    return any("|" in above and _RULE.fullmatch(line) for above, line in pairwise(lines[:6]))


def boxed_rows(lines: list[str], source: str) -> dict[int, str]:
    """The rows by line, without the rules. Nothing in a box is quoted."""
    under = next(i for i in range(1, 6) if "|" in lines[i - 1] and _RULE.fullmatch(lines[i]))
    framed = lines[under].strip()[0] in "+|"
    rules = {line for line in lines[: under + 1] if _RULE.fullmatch(line)}
    rows = {}
    for number, (above, line) in enumerate(pairwise(["", *lines]), 1):
        if line in rules:
            continue
        goes_on = above not in rules and ("+|" in above or above.endswith("+"))
        if goes_on and 0 < sum(bool(c.strip()) for c in line.split("|")) <= above.count("+"):
            raise InputError(
                f"{source}, line {number - 1}: a cell goes on over several lines. Export the "
                "table as CSV, with psql --csv."
            )
        inner = line.strip().removeprefix("|").removesuffix("|") if framed else line
        cells = map(str.strip, inner.split("|"))
        rows[number] = CELL_END.join("" if cell == "NULL" else cell for cell in cells)
    return rows


def has_row_names(rows: list[str], header_line: str, separator: str) -> bool:
    """Whether the header is one short because R's `write.table` begins each row with its name."""
    width = rows[0].count(CELL_END) + 1
    if len(rows) < 2 or any(row.count(CELL_END) != width for row in rows[1:] if row):
        return False
    names = [row.partition(CELL_END)[0] for row in rows[1:] if row]
    if len(set(names)) < len(names) or not any(row[-1:] not in CELL_END for row in rows[1:]):
        return False
    has_numbers = any(map(is_number, rows[1].split(CELL_END)))
    if not has_numbers or (width == 1 and not header_line.startswith('"')):
        return False  # a title, above the header
    # Without R's quotes, the further cell might come from a comma or a space in a value.
    numbered = all(map(str.isdecimal, names)) and not rows[0].lower().startswith(f"id{CELL_END}")
    if header_line.startswith('"'):
        return numbered or (width > 1 and not any(map(is_number, names)))
    return numbered and separator != ","
