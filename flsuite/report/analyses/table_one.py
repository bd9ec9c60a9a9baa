"""Table 1, as journals print it."""

import math
from collections.abc import Callable, Iterator, Sequence

from flsuite.analyses.sums import LEAST
from flsuite.outcomes import tables
from flsuite.outcomes.tables import Described, Line, Stratum, Summary
from flsuite.report.analyses import numbers
from flsuite.report.outputs.blocks import Cell, Row, Table
from flsuite.report.wording.formatting import UNMEASURED, counted, printable

INDENT = "\N{EM SPACE}"  # before the lines of a variable. `printable` takes it out of a name
HIDDEN = "*"
_MOST_COLUMNS = 5  # of strata, as fit a printed page


def places(summary: Summary, *kinds: str) -> list[int]:
    return [k for k, own in enumerate(summary.strata) if own.kind in kinds]


def by_group(summary: Summary, *, noisy: bool) -> list[Table]:
    found = _tables(summary, places(summary, "all", "group"), lambda own: own.between_groups)
    return [_footnoted(table, noisy=noisy) for table in found]


def by_site(summary: Summary) -> list[Table]:
    """With noise, there is none."""
    found = _tables(summary, places(summary, "site"), lambda own: own.between_sites)
    return [_footnoted(table, noisy=False) for table in found]


def brief(summary: Summary, strata: Sequence[int], *, noisy: bool) -> Table:
    """A line for each number, level and kind of gap. Of two levels, the second says it all."""
    rows: list[Row] = []
    for own in summary.variables:
        is_pair = sum(line.kind == "level" for line in own.lines) == 2
        for line in (line for line in own.lines[is_pair:] if line.cells):
            ends = {"number": ", mean (SD)", "gap": " missing, n (%)"}
            name = own.name + ends.get(line.kind, f" = {line.level}, n (%)")
            rows.append([name, *(_first(line, line.cells[k]) for k in strata)])
    head: Row = ["Characteristic", *(_head(summary.strata[k]) for k in strata)]
    return _footnoted(Table(head, rows), noisy=noisy)


def basis(summary: Summary) -> str:
    said = counted(summary.strata[0].rows, "row")
    if places(summary, "group"):
        said += f", by {summary.by}"
    if summary.dropped:
        said += f"; {summary.dropped:,} dropped for an empty “{summary.by}”"
    return f"{said}."


def _tables(
    summary: Summary, strata: Sequence[int], difference: Callable[[Described], float | None]
) -> list[Table]:
    """Cut evenly. The last has the standardised differences, which are of all these strata."""
    count, found = math.ceil(len(strata) / _MOST_COLUMNS), []
    for part in range(count):
        some = strata[part * len(strata) // count : (part + 1) * len(strata) // count]
        compares = part == count - 1 and any(difference(v) is not None for v in summary.variables)
        head: Row = ["Characteristic", *(_head(summary.strata[k]) for k in some)]
        head = [*head, *["SMD"] * compares]
        rows: list[Row] = []
        for own in summary.variables:
            smd = UNMEASURED if (value := difference(own)) is None else f"{value:.2f}"
            for number, row in enumerate(_rows(own, some)):
                rows.append([*row, *[smd * (not number)] * compares])
        found.append(Table(head, rows, scrolls=True))
    return found


def _head(stratum: Stratum) -> Cell:
    name = "Overall" if stratum.kind == "all" else stratum.name
    return Cell(printable(name), f"n = {stratum.rows:,}")


def _rows(own: Described, strata: Sequence[int]) -> Iterator[Row]:
    name = printable(own.name)
    if not any(line.kind == "number" and line.cells for line in own.lines):
        yield [f"{name}, n (%)", *("" for _ in strata)]
    for line in (line for line in own.lines if line.cells):
        cells = [line.cells[k] for k in strata]
        if line.kind != "number":
            level = "Missing" if line.kind == "gap" else printable(line.level)
            yield [INDENT + level, *(_first(line, cell) for cell in cells)]
            continue
        yield [f"{name}, mean (SD)", *(_first(line, cell) for cell in cells)]
        if any(cell.quartiles for cell in line.cells):
            yield [f"{INDENT}median [IQR]", *(_quartiles(line, cell) for cell in cells)]


def _first(line: Line, cell: tables.Cell) -> Cell:
    """With noise, its 95% interval stands below."""
    if line.kind == "number":
        if cell.mean is None:
            return Cell(_absent(cell))
        text = _like(line, cell.mean) + ("" if cell.sd is None else f" ({_like(line, cell.sd)})")
        return Cell(text, " to ".join(_like(line, end) for end in cell.interval or ()))
    if cell.count is None or cell.share is None:
        return Cell(HIDDEN)
    ends = " to ".join(f"{100 * end:.1f}" for end in cell.interval or ())
    return Cell(f"{cell.count:,} ({100 * cell.share:.1f})", ends)


def _quartiles(line: Line, cell: tables.Cell) -> str:
    if cell.quartiles is None:
        return _absent(cell)
    first, median, third = (_like(line, value) for value in cell.quartiles)
    return f"{median} [{first}; {third}]"


def _like(line: Line, value: float) -> str:
    """All figures of a number have the digits that its overall spread calls for."""
    return numbers.number(value, 3 * (line.cells[0].sd or 0) or line.cells[0].mean)


def _absent(cell: tables.Cell) -> str:
    return UNMEASURED if cell.count == 0 else HIDDEN


def _footnoted(table: Table, *, noisy: bool) -> Table:
    cells = [cell for row in table.rows for cell in row[1:]]
    said = []
    if any(isinstance(cell, Cell) and cell.small for cell in cells):
        said.append("Below a mean or a percentage is its 95% interval.")
    if any(row[0] == f"{INDENT}Missing" for row in table.rows):
        said.append("Percentages are of all rows of the column, with those that lack a value.")
    if table.head[-1] == "SMD":
        said.append("SMD: standardised mean difference; of many columns, the mean over pairs.")
    if HIDDEN in map(str, cells):
        suppressed = f"Suppressed, so that no figure or difference shows under {LEAST} persons."
        said.append(
            f"{HIDDEN} {'Not given, since the noise would rule it.' if noisy else suppressed}"
        )
    return table.noted(*said)
