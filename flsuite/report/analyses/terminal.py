"""The estimates in 80 columns."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.outcomes.tables import Fit
from flsuite.report.analyses import regression
from flsuite.report.wording.formatting import printable
from flsuite.store.records import RunRecord


def closing(record: RunRecord) -> RenderableType:
    """All text is a `Text`, so that none is read as markup."""
    parts: list[RenderableType] = []
    for own in record.analyses:
        parts.append(Text(printable(f"{own.name}: {own.formula}"), "bold"))
        if isinstance(own.table, Fit):
            found = regression.estimates(own.table)
            parts.append(table := Table(*map(str, found.head), box=None, pad_edge=False))
            for row in found.rows:
                table.add_row(*(Text(printable(str(cell))) for cell in row))
        parts += (Text(printable(line), "yellow") for line in own.table.warnings)
    if record.error:
        parts.append(Text(printable(record.error), "red"))
    return Group(*parts)
