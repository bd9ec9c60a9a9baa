"""The page and the closing table, as their reader gets them."""

import io

from bs4 import BeautifulSoup
from rich.console import Console

from flsuite.report import closing_table, write_report


def page(study):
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
