"""Survival curves in tables and sentences."""

from collections.abc import Sequence
from itertools import pairwise

from flsuite.analyses.sums import LEAST
from flsuite.outcomes.tables import Curve, Curves, Point
from flsuite.report.analyses import numbers
from flsuite.report.analyses.regression import chi_square
from flsuite.report.outputs.blocks import Cell, Columns, Table
from flsuite.report.wording.formatting import UNMEASURED, counted

NOT_REACHED = "NR"
_MOST_TIMES, _AXIS = 7, 58  # that are marked, and the characters that an axis has room for
_HALF = 0.5 + 1e-12  # as a product of ratios may come out


def group_name(found: Curves, curve: Curve) -> str:
    return curve.group if found.by else "All rows"


def medians(found: Curves) -> Table:
    """Beside each median is the survival at the last time that all curves reach."""
    columns: Columns = {
        "Group": lambda curve: group_name(found, curve),
        "Rows": lambda curve: f"{curve.rows:,}",
        "Events": lambda curve: f"{curve.events:,}",
        "Median (95%)": lambda curve: _median(found, curve),
    }
    reached = [own.points[-1].time for own in found.curves if own.points]
    if time := min(reached, default=0):
        columns[f"Survival at {moment(time)}, %"] = lambda curve: _percent(at(curve, time))
    table = Table.of(found.curves, columns)
    lacks = any(NOT_REACHED in _median(found, curve) for curve in found.curves)
    return table.noted(f"{NOT_REACHED}: not reached while {LEAST} or more were at risk." * lacks)


def over_time(found: Curves) -> Table:
    def cell(point: Point | None) -> str | Cell:
        return Cell(_percent(point), f"{point.at_risk:,} at risk") if point else UNMEASURED

    times = marked_times(found.curves)[1:]
    rows = [[group_name(found, own), *(cell(at(own, t)) for t in times)] for own in found.curves]
    note = f"Survival in percent, with 95% intervals, at these values of “{found.time}”."
    return Table([found.by or "Group", *map(moment, times)], rows * bool(times), note=note)


def marked_times(curves: Sequence[Curve]) -> list[float]:
    """Some of the grid, far enough apart for the numbers at risk to fit below them."""
    grid = sorted({point.time for curve in curves for point in curve.points})
    marked, widest = grid[:1], max(map(len, map(moment, grid)), default=0)
    most = min(_MOST_TIMES, _AXIS / (widest + 3))
    for time in grid[1:]:
        if time - marked[-1] >= grid[-1] / most * (1 + 1e-9):
            marked.append(time)
    return marked


def at(curve: Curve, time: float) -> Point | None:
    return next((point for point in curve.points if point.time == time), None)


def moment(time: float) -> str:
    return f"{time:,.12g}"


def log_rank(found: Curves) -> str | None:
    if found.log_rank is None:
        return None
    return f"Log-rank test{' within sites' * found.stratified}: {chi_square(found.log_rank)}."


def basis(found: Curves) -> str:
    rows, events = (sum(getattr(own, n) for own in found.curves) for n in ("rows", "events"))
    dropped = f"; {found.dropped:,} dropped for an empty cell" * bool(found.dropped)
    by = f", by {found.by}" if found.by else ""
    return f"{counted(rows, 'row')}, {events:,} with “{found.event}”{by}{dropped}."


def _percent(point: Point | None) -> str:
    if point is None:
        return UNMEASURED
    said = f"{100 * point.survival:.1f}"
    if point.low is None or point.high is None:
        return said
    return f"{said} ({100 * point.low:.1f} to {100 * point.high:.1f})"


def _median(found: Curves, curve: Curve) -> str:
    """The ends of its interval are where the edges of the band fall to a half."""
    median, low, high = (_halved(found, curve, name) for name in ("survival", "low", "high"))
    return median if low == NOT_REACHED else f"{median} ({low} to {high})"


def _halved(found: Curves, curve: Curve, height: str) -> str:
    """Between two times of the grid, a life table falls in a straight line."""
    line = [(0.0, 1.0), *((point.time, getattr(point, height)) for point in curve.points)]
    for (start, above), (end, below) in pairwise(line):
        if below is not None and below <= _HALF:
            between = start + (end - start) * (above - 0.5) / (above - below)
            return moment(end) if found.exact else numbers.number(between)
    return NOT_REACHED
