"""A table's outcome where that is no class: a number, a count, or the time to an event."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column, outcome_range
from flclassificationdata.names import distinct, listed, places_in
from flclassificationdata.outcomes import event_levels
from flclassificationdata.own.checks import Findings, is_as_is, named
from flclassificationdata.own.checks.outcomes import codes_in_outcome
from flclassificationdata.own.labels import relabelled
from flclassificationdata.readers.tables import Table
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

_ADVICE = " Or list it in data.missing."


def read_outcome(
    table: Table,
    label: str,
    duration: str | None,
    settings: DataSettings,
    codes: Mapping[str, list[str]],
    dropped: Counter[str],
) -> tuple[Table, Array, Findings]:
    """The rows that have the whole outcome, and their `Rows.y`. Each row comes with a label."""
    name = duration or label
    column = Column(name, missing=codes.get(name, []), reads_limits=True)
    values, found = column.values(table, _ADVICE, np.float64), Findings()
    if not is_as_is(name, settings.as_is):
        bounds = None if duration else outcome_range(settings)
        empty, found = codes_in_outcome(name, values, bounds, is_time=bool(duration))
        values[np.isin(values, empty)] = np.nan
    if not len(kept := np.flatnonzero(~np.isnan(values))):
        raise InputError(f"{table.source}: the column '{name}' is empty.")
    if len(kept) < len(table):
        dropped["no follow-up time" if duration else "no label"] += len(table) - len(kept)
        table, values = table.take(kept), values[kept]
    if not found.doubts:
        _check(table, name, values, settings)
    if not duration:
        return table, values, found
    events, note = _events(table, label, settings)
    found.notes.append(note)
    return table, np.column_stack([values, events]), found


def strata(outcomes: Array) -> Array:
    """What a split spreads evenly, as it does classes: the events. Numbers are all of one kind."""
    return np.asarray(outcomes[:, 1] if outcomes.ndim == 2 else 0 * outcomes, np.int64)


def unfit_outcomes(values: Array, outcome: str | None) -> tuple[Array, str]:
    """Which of a label's numbers or follow-up times cannot be, and what is needed."""
    if outcome == "count":
        return (values < 0) | (values % 1 > 0), "a count: a whole number from 0"
    return (values < 0) & (outcome == "survival"), "a follow-up time from 0"


def _check(table: Table, name: str, values: Array, settings: DataSettings) -> None:
    wrong, needed = unfit_outcomes(values, settings.outcome)
    if wrong.any():
        row = int(wrong.argmax())
        other = ' Any number goes with data.outcome = "number".' * (settings.outcome == "count")
        raise InputError(
            f"{table.where(table.lines[row])}: the column '{name}' holds {values[row]:.10g}, where "
            f"it needs {needed}. Correct or empty the cell.{_ADVICE}{other}"
        )
    if not np.ptp(values):
        raise InputError(
            f"{table.source}: the column '{name}' is {values[0]:.10g} in every row, so there is "
            "nothing to predict."
        )


def _events(table: Table, label: str, settings: DataSettings) -> tuple[Array, str]:
    """And a note on which labels count as the event."""
    cells = relabelled(table.source, table.column(label), settings)
    levels = event_levels(settings, label, distinct(cells))
    events = np.array([*levels.values()])[places_in([*levels], cells)]
    marks, others = ([named(k) for k, own in levels.items() if own == side] for side in (1, 0))
    if not events.any():
        raise InputError(
            f"{table.source}: no row of '{label}' has the event. Its labels are "
            f"{listed(others)}, and data.positive names the one that marks it."
        )
    censored = f" Rows with {listed(others)} are censored." if others else ""
    return events, (
        f"In {named(label)}, {listed(marks)} marks the event, in {events.sum():,} of "
        f"{len(events):,} rows.{censored}"
    )
