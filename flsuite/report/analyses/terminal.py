"""The estimates in 80 columns. All text is a `Text`, so that none is read as markup."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from flsuite.outcomes.tables import Analysed, Curves, Fit, Summary, Term
from flsuite.report.analyses import findings, methods, numbers, regression, survival, table_one
from flsuite.report.analyses.files import FOLDER
from flsuite.report.outputs import blocks
from flsuite.report.wording.formatting import UNMEASURED, counted, printable, shorten, uncoloured
from flsuite.store.records import RunRecord

_MOST_TERMS, _MOST_LINES = 25, 12  # of a regression, and of any other table
_NAMES, _WIDTH = 18, 80  # characters: the least for the first column, and those of a line


def closing(record: RunRecord, folder: Path) -> RenderableType:
    if record.status == "failed":
        lines = uncoloured(record.error or "").splitlines()
        return Text("\n".join(["", "The run failed:", *map(printable, lines)]), "red")
    # A run has told of the data that it can read before it began.
    warnings = findings.of_the_data(record) if record.settings["data"].get("remote") else []
    warnings += findings.of_the_analyses(record) + findings.of_the_run(record)
    closing_lines = [Text(shorten(line, 600), "yellow") for line in warnings]
    closing_lines += [Text(said)] if (said := methods.guarantee(record)) else []
    name = f"{record.analyses[0].name}.csv" if len(record.analyses) == 1 else "*.csv"
    files = Text(f"Estimates: {folder / FOLDER / name}", no_wrap=True, overflow="ignore")
    parts: list[Sequence[RenderableType]] = [
        *(list(_analysis(own, record)) for own in record.analyses),
        closing_lines,
        [files],
    ]
    return Group(*[line for part in parts if part for line in (Text(), *part)])


def _analysis(own: Analysed, record: RunRecord) -> Iterator[RenderableType]:
    yield Text.assemble((own.name, "bold"), f": {shorten(own.formula, 220)}")
    yield Text(findings.basis(own, record), "dim")
    match own.table:
        case Fit():
            yield from _drawn(_estimates(own.table), _MOST_TERMS)
            for test in own.table.proportionality[-1:]:
                yield Text(f"Test of proportional hazards: {regression.chi_square(test)}.")
        case Summary():
            yield from _drawn(_table_one(own.table, noisy=bool(record.privacy)), _MOST_LINES)
        case Curves():
            yield from _drawn(survival.medians(own.table), _MOST_LINES)
            yield from map(Text, filter(None, [survival.log_rank(own.table)]))
    earlier = record.analyses[: record.analyses.index(own)]
    told = {line for other in earlier for line in other.table.notes}
    yield from (Text(findings.sentence(n), "dim") for n in own.table.notes if n not in told)


def _estimates(fit: Fit) -> blocks.Table:
    """A fault stands in place of a missing interval, and I² only where the sites differ."""

    def name(term: Term) -> str:
        return term.name + (f" (vs {regression.against(term)})" if term.reference else "")

    def interval(pair: regression.Effect) -> str:
        shown = regression.printed(fit, pair[1])[1]
        return pair[0].fault or shown if shown == UNMEASURED else shown

    columns: blocks.Columns = {
        "Term": lambda pair: name(pair[0]),
        regression.MEASURES[fit.model]: lambda pair: regression.printed(fit, pair[1])[0],
        "95% interval": interval,
        "p": lambda pair: numbers.p_value(pair[1].p_value),
    }
    pairs = regression.effects(fit)
    if not any(regression.differs(term) for term, _ in pairs[:_MOST_TERMS]):
        return blocks.Table.of(pairs, columns)
    columns["I²"] = lambda pair: regression.i_squared(pair[0]) * regression.differs(pair[0])
    return blocks.Table.of(pairs, columns).noted(
        "I² is shown where the sites' own estimates differ (Cochran's Q, p < 0.05)."
    )


def _table_one(summary: Summary, *, noisy: bool) -> blocks.Table:
    """With the groups, if they all fit."""
    table = table_one.brief(summary, table_one.places(summary, "all", "group"), noisy=noisy)
    return table if _fits(table, _MOST_LINES) else table_one.brief(summary, [0], noisy=noisy)


def _fits(table: blocks.Table, most: int) -> bool:
    _, *columns = zip(table.head, *table.rows[:most], strict=True)
    needed = sum(2 + max(len(line) for cell in own for line in _lines(cell)) for own in columns)
    return _NAMES + needed <= _WIDTH


def _lines(cell: str | blocks.Cell) -> list[str]:
    below = [cell.small] if isinstance(cell, blocks.Cell) and cell.small else []
    return [shorten(str(cell), 120), *below]


def _drawn(found: blocks.Table, most: int) -> Iterator[RenderableType]:
    table = Table(box=None, pad_edge=False, header_style="underline")
    first, *others = (Text("\n".join(_lines(cell))) for cell in found.head)
    table.add_column(first, overflow="fold")
    for head in others:
        table.add_column(head, justify="right", no_wrap=_fits(found, most), overflow="fold")
    for row in found.rows[:most]:
        table.add_row(*(Text("\n".join(_lines(cell))) for cell in row))
    yield table
    more = len(found.rows[most:])
    if said := found.noted(f"The report has {counted(more, 'line')} more." * bool(more)).note:
        yield Text(said, "dim")
