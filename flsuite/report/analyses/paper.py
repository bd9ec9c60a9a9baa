"""For `flsuite report --paper`: the analyses as LaTeX that needs no package, and as PDF files."""

import io
import re
from collections.abc import Iterator

from matplotlib.figure import Figure

from flsuite.outcomes.tables import Analysed, Curves, Fit, Summary
from flsuite.report.analyses import findings, methods, plots, regression, survival, table_one
from flsuite.report.charts import canvas
from flsuite.report.outputs.blocks import Cell, Row, Table
from flsuite.report.outputs.latex import RULES, escaped
from flsuite.report.palette import LINES
from flsuite.store.records import RunRecord

_MOST_ROWS = 40  # of a table that fits a page


def table_tex(record: RunRecord) -> str:
    """What the report warns of stands above the tables, as comments."""
    warnings = findings.of_the_data(record) + findings.of_the_analyses(record)
    lines = [f"% {line}" for line in warnings] + RULES
    for own in record.analyses:
        for subject, table in _tables(own, noisy=bool(record.privacy)):
            said = [f"{own.name}: {subject}.", findings.basis(own, record), table.note]
            lines += _floats(" ".join([*said, methods.guarantee(record) or ""]), table)
    return "\n".join([*lines, ""])


def figure_files(record: RunRecord) -> dict[str, bytes]:
    """By their place among the figures."""
    files = {}
    for name, figure in (pair for own in record.analyses for pair in _figures(own)):
        if figure:
            canvas.save(figure, content := io.BytesIO(), "pdf")
            files[f"{name}.pdf"] = content.getvalue()
    return files


def _tables(own: Analysed, *, noisy: bool) -> Iterator[tuple[str, Table]]:
    match found := own.table:
        case Fit():
            yield own.formula, regression.estimates(found).noted(*regression.footnotes(found))
            yield "test of proportional hazards", regression.proportionality(found)
        case Summary():
            yield from (
                ("characteristics", table) for table in table_one.by_group(found, noisy=noisy)
            )
            yield from (("characteristics by site", table) for table in table_one.by_site(found))
        case Curves():
            yield own.formula, survival.medians(found).noted(survival.log_rank(found) or "")


def _figures(own: Analysed) -> Iterator[tuple[str, Figure | None]]:
    """An analysis may have any name, so its further figures go into folders."""
    if isinstance(found := own.table, Fit):
        yield own.name, plots.of_terms([(found, LINES[0], "")])
        for number, term in enumerate((term for term in found.terms if term.own), 1):
            words = "-".join(re.findall("[A-Za-z0-9]+", f"{number} {term.name}"))[:60]
            yield f"sites/{own.name}/{words}", plots.of_sites(found, term)
    elif isinstance(found, Curves):
        for number, figure in enumerate(plots.of_curves(found), 1):
            yield f"groups/{own.name}/{number}" if number > 1 else own.name, figure


def _floats(caption: str, table: Table) -> Iterator[str]:
    columns = "".join("l" if prose else "r" for prose in table.prose)
    size = "small" if table.room < 36 else "scriptsize"
    for start in range(0, len(table.rows), _MOST_ROWS):
        said = escaped("Continued. " * bool(start) + caption)
        yield from (r"\begin{table}", rf"\centering\{size}", rf"\caption{{{said}}}")
        yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", *_lines(table.head))
        yield r"\midrule"
        yield from (line for row in table.rows[start:][:_MOST_ROWS] for line in _lines(row))
        yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _lines(row: Row) -> Iterator[str]:
    """What the page has below a cell takes a line of its own."""
    indent = r"\quad " * str(row[0]).startswith(table_one.INDENT)
    yield indent + " & ".join(escaped(str(cell)) for cell in row) + r" \\"
    if any(below := [cell.small if isinstance(cell, Cell) else "" for cell in row]):
        yield " & ".join(map(escaped, below)) + r" \\"
