"""The page and the closing table, as their reader gets them."""

import io
from contextlib import nullcontext
from unittest.mock import patch

from bs4 import BeautifulSoup
from rich.console import Console

from flsuite.report import closing_table, write_report


def page(study, *, drawn=False):
    """Unless the plots are `drawn`, their places stay empty, which is three times as quick."""
    with nullcontext() if drawn else patch("flsuite.report.charts.canvas.svg", return_value=""):
        write_report(study)
    return BeautifulSoup((study.folder / "report.html").read_bytes(), "html.parser")


def cells(table):
    """A table's text by row name and column heading."""
    head, *rows = (
        [" ".join(cell.text.split()) for cell in row(["th", "td"])] for row in table("tr")
    )
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def printed(study):
    console = Console(width=80, file=io.StringIO())
    console.print(closing_table(study), crop=False)
    return console.file.getvalue()
