"""A table in memory, whatever file it came from."""

import datetime
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TypeAlias

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, value_key

Cell: TypeAlias = float | int | str | None
Record: TypeAlias = tuple[int, list[Cell]]  # the line it begins on, and its cells


@dataclass(frozen=True)
class Table:
    source: str
    columns: list[str]
    rows: list[list[Cell]]
    lines: list[int]  # where each row begins in the file, from 1
    skipped: dict[str, int] = field(default_factory=dict)  # how many were left out, by reason
    notes: list[str] = field(default_factory=list)  # what had to be inferred, for the user
    # The words, such as "none", that were read as empty among numbers: by column and by line.
    blanked: dict[int, dict[int, str]] = field(default_factory=dict, compare=False)

    def column(self, name: str) -> list[Cell]:
        """The cells of the column that a model reads under this name."""
        position = self._position(name)
        return [row[position] for row in self.rows]

    def filled(self) -> "Table":
        """Refuses a table that is only a header."""
        if not self.rows:
            raise InputError(f"{self.source}: no rows below the header.")
        return self

    def keeping(self, name: str, words: Sequence[str]) -> "Table":
        """With these words back in that column, where they are labels or categories, not gaps."""
        position, keys = self._position(name), set(map(value_key, words))
        blanked = self.blanked.get(position, {})
        back = {line: word for line, word in blanked.items() if value_key(word) in keys}
        if not back:
            return self
        rows = [
            [*row[:position], back[line], *row[position + 1 :]] if line in back else row
            for line, row in zip(self.lines, self.rows, strict=True)
        ]
        return replace(self, rows=rows)

    def _position(self, name: str) -> int:
        found = [i for i, own in enumerate(self.columns) if header_key(own) == header_key(name)]
        if not found:
            raise InputError(f"{self.source} lacks the model's column '{name}'.")
        if len(found) > 1:
            raise InputError(f"{self.source} has more than one column '{name}'.")
        return found[0]


def check_distinct(columns: Sequence[str], where: str) -> None:
    seen: dict[str, int] = {}
    for position, name in enumerate(columns, 1):
        if (first := seen.setdefault(header_key(name), position)) != position:
            raise InputError(
                f"{where}: columns {first} and {position} are both named {quoted(name)}. "
                "Rename one."
            )


def to_cell(value: object) -> Cell:
    """A typed value from a workbook or Parquet file, as the same table would hold it in CSV."""
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case None | int():
            return value
        case float() | Decimal():
            if math.isnan(value):
                return None
            return number(float(value)) if math.isfinite(value) else str(float(value))
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case _:
            return text_cell(str(value))


def text_cell(text: str) -> str | None:
    """Text that looks the same compares equal: macOS writes an accent apart from its letter."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip() or None


def number(value: float) -> float:
    """12.0 as 12: how a program happened to write a class label should not change it."""
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def quoted(cell: Cell) -> str:
    """A value, short enough for a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "...")
