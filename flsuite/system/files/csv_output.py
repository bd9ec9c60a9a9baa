"""Users' text in CSV files."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

# A label such as -1 is harmless, and must come back as it was given.
_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAY_RUN = re.compile(r"\0[\s=+@-]")
_HELD = 1 << 18  # characters, so that a small job that fails has written nothing
# Its quote is never closed, so a program that reads the CSV fails too.
INCOMPLETE = '\n"INCOMPLETE: flsuite stopped before the end of its input\n'


def write_predictions(blocks: Iterable[Mapping[str, Sequence[Any]]], file: TextIO) -> None:
    """As they come. Each block has the same columns: the model's as floats, and others as text.

    Until the last has come, the file ends within a row: even a process that is killed leaves
    nothing that looks complete.
    """
    held, has_begun = "", False
    try:
        for columns in blocks:
            held += _lines([[name] for name in columns]) if not held else ""
            held += _lines(_numbers(name, cells) for name, cells in columns.items())
            if len(held) > _HELD:
                cut, has_begun = held.rfind("\n", 0, -1) + 2, True
                file.write(held[:cut])
                file.flush()
                held = held[cut:]
    except BaseException:
        file.write(INCOMPLETE * has_begun)
        raise
    file.write(held)


def _numbers(name: str, cells: Sequence[Any]) -> Sequence[Any]:
    """A predicted number may be in any unit, so it keeps its digits and not its decimals."""
    is_number = name == "prediction" and cells and isinstance(cells[0], float)
    return [f"{cell:z.10g}" for cell in cells] if is_number else cells


def _lines(columns: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*map(_texts, columns), strict=True))
    return text.getvalue()


def _texts(cells: Sequence[Any]) -> Iterable[str]:
    if cells and isinstance(cells[0], float):
        return map("{:.6f}".format, cells)
    return map(as_text, cells) if _MAY_RUN.search("\0" + "\0".join(cells)) else cells


def as_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not _NUMBER.fullmatch(value) else value
