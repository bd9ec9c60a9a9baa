"""Users' text in CSV files."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

# A label such as -1 is harmless, and must come back as it was given.
_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def write_predictions(predictions: Sequence[Mapping[str, Any]], file: TextIO) -> None:
    """Each holds the same columns: probabilities as floats, and all else as text."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, predictions[0]))
    writer.writerows(
        [f"{cell:.6f}" if isinstance(cell, float) else as_text(cell) for cell in row.values()]
        for row in predictions
    )


def as_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not _NUMBER.fullmatch(value) else value
