"""Users' text in CSV files."""

import csv
from collections.abc import Iterable, Mapping
from typing import Any, TextIO


def write_predictions(predictions: Iterable[Mapping[str, Any]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["source", "label", "confidence"])
    for row in predictions:
        writer.writerow([as_text(row["source"]), as_text(row["label"]), f"{row['confidence']:.6f}"])


def as_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not _is_number(value) else value


def _is_number(value: str) -> bool:
    """A label such as -1 is harmless, and must come back as it was given."""
    return value[1:].replace(".", "", 1).isdecimal() and value[0] in "+-"
