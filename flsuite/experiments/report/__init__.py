"""Stored results, presented: `summary.csv`, `report.html` and the terminal's closing table."""

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write
from flsuite.experiments.report.page import page_html
from flsuite.experiments.report.summary import summary_csv, summary_rows
from flsuite.experiments.report.terminal import closing_table
from flsuite.experiments.store import Results

__all__ = ["closing_table", "summary_rows", "write_report"]


def write_report(results: Results) -> None:
    """Write `summary.csv` and `report.html` into the results folder, each whole or not at all."""
    for name, render in (("summary.csv", summary_csv), ("report.html", page_html)):
        path, text = results.folder / name, render(results)
        try:
            with atomic_write(path) as file:
                file.write(text.encode(errors="backslashreplace"))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error
