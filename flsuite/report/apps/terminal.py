"""The app's final metrics in 80 columns. All text is a `Text`, so that none is read as markup."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.report.apps import tables
from flsuite.report.apps.study import Study
from flsuite.report.wording.formatting import counted, shorten

_MOST_ROWS, _MOST_METRICS, _MOST_FAILURES = 12, 2, 3


def closing(study: Study) -> RenderableType:
    parts: list[RenderableType] = []
    found = tables.scores(study, list(study.metrics)[:_MOST_METRICS])
    if found.rows:
        first, *others = (Text(shorten(str(cell), 21)) for cell in found.head)
        table = Table(box=None, pad_edge=False, header_style="underline")
        table.add_column(first, overflow="fold")
        for head in others:
            table.add_column(head, justify="right", no_wrap=True)
        for row in found.rows[:_MOST_ROWS]:
            table.add_row(*(Text(str(cell)) for cell in row))
        more = len(found.rows[_MOST_ROWS:])
        note = found.noted(f"The report has {counted(more, 'arm')} more." * bool(more)).note
        parts += [Text(), table, Text(note, "dim")]
    parts += (Text(line, "yellow") for line in tables.warnings(study))
    for where, why in list(tables.failures(study))[:_MOST_FAILURES]:
        # Unbroken, so that an editor can open the traceback's paths.
        parts += [Text(), Text(where, "bold red"), Text(why, no_wrap=True, overflow="ignore")]
    return Group(*parts)
