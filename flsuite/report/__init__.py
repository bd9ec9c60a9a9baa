"""Stored results, presented: the CSV files, the pages and the terminal's closing lines."""

import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file
from flsuite.report.analyses import record_of
from flsuite.report.analyses.files import write_analyses
from flsuite.report.analyses.terminal import closing
from flsuite.report.apps import csv_files as app_files
from flsuite.report.apps import is_of_apps
from flsuite.report.apps import terminal as app_terminal
from flsuite.report.apps.study import Study
from flsuite.report.outputs import csv_files, terminal
from flsuite.report.outputs.csv_files import OF_SCORES, summary_csv
from flsuite.report.statistics.arms import arms_of
from flsuite.store.results import Results, load_results

__all__ = [
    "arms_of",
    "closing_table",
    "load_results",
    "summary_rows",
    "write_paper",
    "write_report",
]


def summary_rows(results: Results) -> list[dict[str, Any]]:
    """The rows of `summary.csv` as Python values; `None` where a figure was not measured."""
    if is_of_apps(results):
        return app_files.summary_rows(Study(results))
    return csv_files.summary_rows(results)


def closing_table(results: Results) -> RenderableType:
    if is_of_apps(results):
        return app_terminal.closing(Study(results))
    record = record_of(results)
    return closing(record, results.folder) if record else terminal.closing_table(results)


def write_paper(results: Results, *, sd: bool = False) -> None:
    from flsuite.report.apps import paper as of_apps
    from flsuite.report.outputs import paper

    if is_of_apps(results):
        of_apps.write_paper(Study(results), sd=sd)
    else:
        paper.write_paper(results, sd=sd)


def write_report(results: Results) -> None:
    """Write the files into the results folder, each whole or not at all. A stale one is removed."""
    collecting = gc.isenabled()
    gc.disable()  # each collection would walk all records: a quarter of the time
    try:
        write_analyses(results)
        for path, text in _of_apps(Study(results)) if is_of_apps(results) else _files(results):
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


def _of_apps(study: Study) -> Iterator[tuple[Path, str | None]]:
    for name in dict.fromkeys((*app_files.FILES, *OF_SCORES)):
        text_of = app_files.FILES.get(name)
        yield study.results.folder / f"{name}.csv", text_of(study) if text_of else None
    from flsuite.report.apps.page import page_html

    yield study.results.folder / "report.html", page_html(study)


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
