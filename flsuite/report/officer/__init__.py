"""`runs/RUN/privacy.html`: a private run, explained to a data-protection officer."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from flsuite.report import rendering
from flsuite.report.officer import budget, messages, parties, promise
from flsuite.report.officer.case import Case
from flsuite.report.wording import formatting
from flsuite.store.records import RunRecord, run_folder
from flsuite.store.results import Results

FILE_NAME = "privacy.html"


def link(record: RunRecord) -> str:
    """From the report."""
    return quote((run_folder(Path(), record.run) / FILE_NAME).as_posix())


def officer_pages(results: Results) -> Iterator[tuple[Path, str]]:
    """The path and the text of a page for each run that has a guarantee, also if it failed."""
    entries = {own.record.run: own for own in results.scored if own.record.privacy}
    if not entries:
        return
    template, spent = rendering.template("officer.html.j2"), budget.of(results)
    for run, entry in entries.items():
        case = Case.of(entry.record)
        page = template.render(
            text=formatting,
            results=results,
            arm=entry.label.arm,
            case=case,
            spent=spent[run],
            promise=promise,
            messages=messages,
            parties=parties.who_learns(case, spent[run]),
        )
        yield run_folder(results.folder, entry.label.run) / FILE_NAME, page
