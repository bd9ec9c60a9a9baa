"""Stored results, presented: the CSV files, the pages and the terminal's closing lines."""

import gc
from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file
from flsuite.report.analyses import record_of
from flsuite.report.analyses.files import write_analyses
from flsuite.report.analyses.terminal import closing
from flsuite.report.outputs import terminal
from flsuite.report.outputs.csv_files import OF_SCORES, summary_csv, summary_rows
from flsuite.report.statistics.arms import arms_of
from flsuite.store.results import Results, load_results

__all__ = [
    "arms_of",
    "closing_table",
    "load_results",
    "summary_rows",
    "write_report",
]


def closing_table(results: Results) -> RenderableType:
    record = record_of(results)
    return closing(record, results.folder) if record else terminal.closing_table(results)


def write_report(results: Results) -> None:
    """Write the files into the results folder, each whole or not at all. A stale one is removed."""
    collecting = gc.isenabled()
    gc.disable()  # each collection would walk all records: a quarter of the time
    try:
        write_analyses(results)
        for path, text in _files(results):
            _write(path, text)
    finally:
        if collecting:
            gc.enable()


def _files(results: Results) -> Iterator[tuple[Path, str | None]]:
    yield results.folder / "summary.csv", summary_csv(results)
    record = record_of(results)
    for name, text_of in OF_SCORES.items():
        yield results.folder / f"{name}.csv", None if record else text_of(results)
    # Here, so that only a command that draws pays for matplotlib and its font cache.
    from flsuite.report.analyses import page
    from flsuite.report.officer import officer_pages
    from flsuite.report.outputs.page import page_html

    html = page.page_html(results, record) if record else page_html(results)
    yield results.folder / "report.html", html
    yield from officer_pages(results)


def _write(path: Path, text: str | None) -> None:
    try:
        if text is None:
            path.unlink(missing_ok=True)
            return
        content = text.encode(errors="backslashreplace")
        if path.is_file() and path.read_bytes() == content:  # reading is quicker than syncing
            return
        write_file(path, content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
