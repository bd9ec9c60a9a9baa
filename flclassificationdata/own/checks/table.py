"""All checks on a table's columns, once their codes for gaps are out."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from flclassificationdata.features.columns import Column
from flclassificationdata.own.checks import (
    Doubt,
    Findings,
    cells,
    grouped,
    is_as_is,
    named,
    sites,
    some,
)
from flclassificationdata.own.checks.outcomes import follow_up_doubt, is_follow_up
from flclassificationdata.own.conversions import recoding, scaling
from flclassificationdata.own.gaps import doubtful_code
from flclassificationdata.readers.tables import Table
from flclassificationdata.rows import Array

_MOST_CODES = 6  # different numbers, in a column that may stand for categories
_MOST_EVENTS = 3  # classes, as in censored, died and transplanted

_WARNINGS = {
    "leak": "One column alone decides the label: {}. The scores hold where it is known at the "
    "time of prediction.",
    "extreme": "Some cells lie far from all others, though they do not swamp their column: {}.",
    "wording": "The sites have no category in common: {}. Each is learnt from its own sites alone.",
}


def column_findings(
    table: Table,
    columns: Sequence[Column],
    values: Array,
    labels: Array | None,
    label: str | None,
    homes: Array | None = None,
    names: Sequence[str] = (),
    *,
    as_is: Sequence[str] | None = None,
    extremes: Mapping[int, Array] | None = None,
    outcomes: Array | None = None,
) -> Findings:
    """`values` is (rows, columns). `homes` has each row's position among the sites' `names`.

    The `extremes` are those of these values, if the caller has found them. `outcomes` are as in
    `Rows.y` where they are no classes, and the `labels` then mark events, if there are any.
    """
    extremes = extreme_cells(columns, values, as_is) if extremes is None else extremes
    homes = np.zeros(len(values), np.int64) if homes is None else homes
    rows, found, warned = sites.largest(homes, names), Findings(), defaultdict(list)
    for place, (column, own) in enumerate(zip(columns, values.T, strict=True)):
        if is_as_is(column.name, as_is):
            continue
        checks = [_of_wording(column, own, homes, names)]
        if labels is not None and label is not None:
            checks.append(_of_outcome(column, own, labels, label, outcomes, len(columns) == 1))
        if column.categories is None:
            checks.append(_of_numbers(table, column, own, rows, extremes[place]))
        for finding in (finding for check in checks for finding in check):
            if isinstance(finding, Doubt):
                found.doubts.append(finding)
            else:
                warned[finding[0]].append(finding[1])
    found.warnings = [text for k, words in _WARNINGS.items() for text in grouped(words, warned[k])]
    limits = [named(column.name) for column in columns if column.reads_limits]
    found.notes = grouped("A cell such as '<5' or '5 kg' counts as its number, in {}.", limits)
    return found


Found = Iterator[Doubt | tuple[str, str]]  # a warning comes with its kind


def _of_outcome(
    column: Column, values: Array, labels: Array, label: str, outcomes: Array | None, alone: bool
) -> Found:
    name, is_number = column.name, column.categories is None
    leak = f"The label {named(label)} can be read from the column {named(name)} alone."
    is_time = is_number and 0 < labels.max() < _MOST_EVENTS and is_follow_up(name, values, label)
    if outcomes is None and is_time:
        yield follow_up_doubt(name, label)
    elif is_time:
        yield _leak_doubt(name, f"{named(name)} looks like follow-up time, as data.duration is.")
    elif outcomes is not None and is_number and cells.keeps_order(values, outcomes):
        finding = leak if outcomes.ndim == 1 else f"{named(name)} restates the follow-up time."
        yield ("leak", named(name)) if alone else _leak_doubt(name, finding)
    elif cells.gives_label_away(values, labels, ordered=is_number):
        is_copy = not alone and cells.restates_label(values, labels)
        yield _leak_doubt(name, leak) if is_copy else ("leak", named(name))


def _leak_doubt(name: str, finding: str) -> Doubt:
    readings = {
        "If it follows from the outcome": {"exclude": [name]},
        "If it is known at the time of prediction": {"as_is": [name]},
    }
    return Doubt(name, finding, readings)


def _of_wording(column: Column, values: Array, homes: Array, names: Sequence[str]) -> Found:
    if len(names) < 2:
        return
    name, filled = column.name, ~np.isnan(values)
    kinds = np.unique(values[filled])
    most = sites.MOST_VALUES if column.categories else _MOST_CODES
    if column.has_other or not 1 < len(kinds) <= most:
        return
    words = [column.categories[int(k)] if column.categories else f"{k:g}" for k in kinds]
    codes = np.searchsorted(kinds, values[filled])
    counts = sites.count_by_site(codes, homes[filled], len(kinds), len(names))
    if not (wording := sites.other_wording(counts, words, names)):
        return
    if wording.is_shifted or (column.categories and (wording.is_plain or wording.are_numbered)):
        readings = {
            "If they mean the same": {"convert": recoding(name, wording.sites, wording.meanings)},
            "If the sites do differ so": {"as_is": [name]},
        }
        yield Doubt(name, f"The column {named(name)} has {wording.usage}.", readings)
    elif column.categories:
        yield "wording", f"{named(name)} has {wording.usage}"


def _of_numbers(
    table: Table, column: Column, values: Array, rows: Mapping[str, Array], far: Array
) -> Found:
    name = column.name
    as_is = {"as_is": [name]}
    if len(rows) > 1 and (units := sites.other_units(name, values, rows)):
        readings = {
            f"If the units differ, with the true FACTOR (the medians suggest {units.ratio:.3g})": {
                "convert": scaling(name, units.sites)
            },
            "If the sites do differ so": as_is,
        }
        yield Doubt(name, f"The column {named(name)} is {units.usage}.", readings)
    elif not column.bounds and (code := doubtful_code(values)):
        heap = np.sum(values == code)
        finding = f"The column {named(name)} ends in a heap of {heap:,} cells at {code}."
        gap = {"missing": [f"{name}={code}"]}
        yield Doubt(name, finding, {"If that means an empty cell": gap, "If it is a value": as_is})
    elif len(far) and not cells.swamp(values, far):
        yield "extreme", _holds(table, name, far)


def extreme_cells(
    columns: Sequence[Column], values: Array, as_is: Sequence[str] | None
) -> dict[int, Array]:
    """The `extreme_rows` of each column of numbers that is open to the checks, by its position."""
    return {
        place: cells.extreme_rows(values[:, place])
        for place, column in enumerate(columns)
        if column.categories is None and not is_as_is(column.name, as_is)
    }


def swamping_cells(
    table: Table, columns: Sequence[Column], values: Array, extremes: Mapping[int, Array]
) -> tuple[list[list[int]], list[str]]:
    """The row and column of each cell that would hide all others once they are scaled, and a note.

    Whether it is a slip or not, a model does better without it. A private run clips it anyway.
    """
    found, findings = [], []
    for place, far in extremes.items():
        column, own = columns[place], values[:, place]
        if column.bounds:
            far = far[(own[far] < column.bounds[0]) | (own[far] > column.bounds[1])]
        if len(far) and cells.swamp(own, far):
            found += [[row, place] for row in far.tolist()]
            findings.append(_holds(table, column.name, far))
    sentence = (
        "A run without noise takes a cell for empty that would swamp its column: {}. "
        "data.as_is would keep it."
    )
    return found, grouped(sentence, findings)


def _holds(table: Table, name: str, rows: Array) -> str:
    pairs = zip(table.take(rows).column(name), rows, strict=True)
    return f"{named(name)} holds {some([f'{named(c)} ({_place(table, r)})' for c, r in pairs])}"


def _place(table: Table, row: int) -> str:
    return Path(table.where(table.lines[row])).name.replace(";", ",")
