"""From the names that rows carry to numbered classes and sites."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_CLASSES, MOST_CLIENTS, check_limit
from flclassificationdata.names import distinct, listed, places_in, tidy_header, value_key
from flclassificationdata.own.checks import Findings, is_as_is, stop_at
from flclassificationdata.own.checks.labels import label_doubts, label_warnings
from flclassificationdata.own.checks.sites import MOST_VALUES, count_by_site
from flclassificationdata.own.checks.spellings import without_stray_marks
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings


def number_rows(
    source: str, labels: Sequence[object], sites: Sequence[object] | None, settings: DataSettings
) -> tuple[dict[str, Any], Array, Array]:
    """As `numbered`, with the `warnings` and `notes` in the meta. A doubt stops the study."""
    meta, classes, homes, found = numbered(source, labels, sites, settings)
    stop_at(found.doubts, source, settings)
    return meta | {"warnings": found.warnings, "notes": found.notes}, classes, homes


def numbered(
    source: str,
    labels: Sequence[object],
    sites: Sequence[object] | None,
    settings: DataSettings,
    columns: tuple[str | None, str | None] = (None, None),
) -> tuple[dict[str, Any], Array, Array, Findings]:
    """The names of `classes` and `sites`, and each row's position in both, (rows,) int64.

    `columns` are those of a table's labels and sites.
    """
    if not labels:
        raise InputError(f"{source} holds nothing with a label.")
    labels = relabelled(source, labels, settings)
    found = Findings()
    is_settled = bool(columns[0] and is_as_is(columns[0], settings.as_is))
    classes = settings.classes or distinct(labels)
    if not (is_settled := is_settled or bool(settings.classes)):
        classes, found.notes = without_stray_marks(classes, "the labels")
    check_limit(source, len(classes), "classes", MOST_CLASSES, "Group them into fewer.")
    places = places_in(classes, labels)
    if -1 in places:
        raise InputError(
            f"{source}: the label '{labels[places.index(-1)]!s:.40}' is not among data.classes: "
            f"{listed(classes)}."
        )
    if len(classes) < 2:
        raise InputError(
            f"{source}: everything has the label '{classes[0]:.40}', and a classifier needs two."
        )
    names, homes, notes = numbered_sites(source, len(labels), sites, settings, columns[1])
    found.notes += notes
    numbers = np.array(places, np.int64), homes
    if len(classes) <= MOST_VALUES and len(names) > 1:
        counts = count_by_site(*numbers, len(classes), len(names))
        found.doubts = [] if is_settled else label_doubts(counts, classes, names, columns[0])
        found.warnings = label_warnings(counts, classes, names)
    return {"classes": classes, "sites": names}, *numbers, found


def numbered_sites(
    source: str,
    rows: int,
    sites: Sequence[object] | None,
    settings: DataSettings,
    column: str | None,
) -> tuple[list[str], Array, list[str]]:
    """The sites' names, each row's position among them, and notes."""
    names, notes = distinct(sites) if sites else [], list[str]()
    if column and not is_as_is(column, settings.as_is):
        names, notes = without_stray_marks(names, "the sites")
    check_limit(source, len(names), "sites", MOST_CLIENTS, "Group them into fewer.")
    return names, np.array(places_in(names, sites) if sites else [0] * rows, np.int64), notes


def relabelled(source: str, labels: Sequence[Any], settings: DataSettings) -> Sequence[Any]:
    """The labels after `data.relabel`. Those that it does not name stay as they are."""
    if not settings.relabel:
        return labels
    keys = {label: value_key(label) for label in set(labels)}
    found, classes = set(keys.values()), dict[str, str]()
    for entry in settings.relabel:
        known = [(old, new) for old, new in relabel_readings(entry) if old in found]
        if known and classes.setdefault(*known[-1]) != known[-1][1]:
            raise InputError(f"data.relabel names the label '{known[-1][0]}' more than once.")
        if not known and not settings.remote:  # one real site may lack a label
            raise InputError(
                f"data.relabel: '{entry}' names no label of {source}. "
                f"The labels are: {listed(distinct(labels))}."
            )
    return [classes.get(keys[label], label) for label in labels]


def relabel_readings(entry: str) -> list[tuple[str, str]]:
    """The label's key and its class in "LABEL=CLASS", at each "=", since either may hold one."""
    cuts = [place for place, char in enumerate(entry) if char == "="]
    pairs = [(value_key(entry[:cut]), tidy_header(entry[cut + 1 :])) for cut in cuts]
    if not (readings := [pair for pair in pairs if all(pair)]):
        raise InputError(f"data.relabel: '{entry}' is not LABEL=CLASS.")
    return readings
