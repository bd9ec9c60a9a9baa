"""A number written as text, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from typing import NamedTuple

from flclassificationdata.readers.tables.table import Cell, number

# Only in a column of numbers: elsewhere "NA" may be Namibia.
GAP_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "none", "?", "-", "--", "–", "—", ".", ".."}
    | {"null", "(null)", "<null>", "[null]", "#null!", "\\n"}
)
# The numbers that people write for a gap. Whether one is meant so rests on the rest of its column.
NINES, NEGATIVE_NINES = (999, 9999, 99999, 999999), (-99, -999, -9999, -99999)
NULLS = frozenset({"#NULL!", "\\N"})  # SPSS's and SQL's, which are empty in any column
_SIGNS = str.maketrans({"−": "-", "’": "'"})
_LONGEST = 400  # characters; a longer cell is no number
_PLAIN = re.compile(r"-?(?:0|[1-9]\d{0,17})(\.(?:\d\d?|\d{4,}))?", re.ASCII)
_DRESSED = re.compile(r"([+-]?) ?([$€£¥]?) ?([+-]?)([\d.,][\d.,' eE+-]*?) ?([$€£¥%]?)")
_MEASURE = re.compile(
    r"(?i)(.{0,40}\d)(?: |(?-i:(?![A-Z]$)))"  # but 12M is a code
    r"([kmµμun]?g|lbs?|oz|[kcm]?m|in|ft|[mdµμ]?l|[mµμup]?mol|meq|i?u|mmhg|kpa|bpm"
    r"|kcal|°[cf]|m?s|sec|min|h|hours?|days?|weeks?|months?|years?|yrs?|eur|usd|gbp|chf)"
    r"((?:/\w{1,4}){0,2}[²³]?)"
)


def _grammar(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<by>[{other} '])\d{{3}}(?:(?P=by)\d{{3}})*"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if other == "," else ""
    digits = rf"(?:(?:\d+|{grouped}{lakhs})(?:[{mark}]\d*)?|[{mark}]\d+)"
    return re.compile(digits + r"(?:[eE][+-]?\d{1,3})?", re.ASCII)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


class Numeral(NamedTuple):
    """A text's value if the decimal mark is a point, and if it is a comma."""

    point: float | None
    comma: float | None
    unit: str = ""


def is_number(cell: Cell) -> bool:
    return read_number(cell) is not None if isinstance(cell, str) else cell is not None


def is_missing(cell: Cell) -> bool:
    """Whether the cell would be empty in a column of numbers."""
    return cell is None or (isinstance(cell, str) and cell.casefold() in GAP_WORDS)


def read_number(text: str) -> Numeral | None:
    if plain := _PLAIN.fullmatch(text):
        return Numeral(number(float(text)), None) if plain[1] else Numeral(int(text), int(text))
    if len(text) > _LONGEST:
        return None
    if not text.isascii():  # full-width digits and thin spaces, but m² is not m2
        text = re.sub(
            r"[\s\uff01-\uff5e]", lambda char: unicodedata.normalize("NFKC", char[0]), text
        )
        text = text.translate(_SIGNS)
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    elif text.endswith("-"):  # SAP's
        text = "-" + text[:-1]
    if not (match := _DRESSED.fullmatch(text)):
        return None
    sign, before, inner_sign, digits, after = match.groups()
    if (sign and inner_sign) or (before and after):
        return None
    point, comma = (_value(sign + inner_sign, digits, mark, after == "%") for mark in ".,")
    return None if point is None and comma is None else Numeral(point, comma, before + after)


def read_measure(text: str) -> Numeral | None:
    """As `read_number`, but the unit may be a word, as in "62.5 kg"."""
    if not (match := _MEASURE.fullmatch(text)):
        return read_number(text)
    reading = read_number(match[1])
    if reading is None or reading.unit:
        return None
    return reading._replace(unit=(match[2] + match[3]).lower())


def _value(sign: str, digits: str, mark: str, percent: bool) -> float | None:
    if not _GRAMMARS[mark].fullmatch(digits):
        return None
    digits = re.sub(r"[ ',]" if mark == "." else r"[ '.]", "", digits).replace(",", ".")
    if percent:  # by the exponent, since 1.1 / 100 is not 0.011
        digits, _, exponent = digits.lower().partition("e")
        digits += f"e{int(exponent or 0) - 2}"
    if not math.isfinite(float(digits)):
        return None
    return int(sign + digits) if digits.isdigit() else number(float(sign + digits))
