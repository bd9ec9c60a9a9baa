"""What the checks before training say of the data of a study's runs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from flclassificationdata import own
from flclassificationdata.prepared import vertical
from flclassificationdata.resolve import data_kind
from flsuite.data.advice import privacy_notes
from flsuite.data.loading import at_server
from flsuite.experiments.study import StudyRun
from flsuite.report.wording.formatting import printable
from flsuite.resolve.app import FLOWERS_NODES
from flsuite.settings import PrivacySettings, Settings

Teller = Callable[[Sequence[StudyRun]], list[str]]


def everything(plan: Sequence[StudyRun]) -> list[str]:
    """The lines that a study prints before it trains."""
    notes = [*_reading_notes(plan), *privacy_advice(plan)]
    if any(run.app and not run.app.data.clients for run in plan):
        notes.append(
            f"the app gets {FLOWERS_NODES} nodes, as in Flower. Set data.clients for more."
        )
    return [*(f"Note: {note}" for note in notes), *only_warnings(plan)]


def only_warnings(plan: Sequence[StudyRun]) -> list[str]:
    """For a command that has said already how the files were read."""
    return [f"Warning: {text}" for text in data_warnings(plan)]


def data_warnings(plan: Sequence[StudyRun]) -> list[str]:
    """Each warning once, fit for a terminal. They come from the cache."""
    warnings = []
    for data in (settings.data for settings in _by_data(plan)):
        if data.path:
            warnings += own.read(Path(data.path), data).meta["warnings"]
        elif data.parties:
            warnings += vertical.describe(data).warnings
    return list(dict.fromkeys(map(printable, warnings)))


def data_notes(plan: Sequence[StudyRun]) -> list[str]:
    """How the data were read, and what was left out."""
    notes = []
    for settings in _by_data(plan):
        plain = settings.model_copy(update={"privacy": PrivacySettings()})  # which withholds none
        data = at_server(plain if settings.data.path else settings, None, lambda step: None)
        notes += [*data.notes, *_skipped(data.dropped)]
    return list(dict.fromkeys(map(printable, [*notes, *privacy_advice(plan)])))


def _reading_notes(plan: Sequence[StudyRun]) -> list[str]:
    """Of a user's own files. A private run does not store them."""
    notes = []
    for data in (settings.data for settings in _by_data(plan)):
        if data.path:
            meta = own.read(Path(data.path), data).meta
            notes += [*meta["notes"], *_skipped(meta["dropped"])]
        elif data.parties:
            notes += vertical.describe(data).notes
    return list(dict.fromkeys(map(printable, notes)))


def _skipped(dropped: Mapping[str, int]) -> list[str]:
    return [f"Skipped {n:,}: {why}" for why, n in dropped.items() if n]


def privacy_advice(plan: Sequence[StudyRun]) -> list[str]:
    """On tables, by each `[data]` table's least epsilon."""
    private = [run for run in plan if run.settings.privacy.record_level]
    private.sort(key=lambda run: run.settings.privacy.value("epsilon"))
    notes = (
        printable(note)
        for settings in _by_data(private)
        if data_kind(settings.data) == "table"
        for note in privacy_notes(settings, at_server(settings, None, lambda step: None))
    )
    return list(dict.fromkeys(notes))


def _by_data(plan: Sequence[StudyRun]) -> list[Settings]:
    """The first run with each `[data]` table."""
    first: dict[str, Settings] = {}
    for run in (run for run in plan if not run.settings.unseen_site):
        first.setdefault(run.settings.data.model_dump_json(), run.settings)
    return list(first.values())
