"""`latest/` in a results folder: each arm's model for use, at a path that no setting changes."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.storage.files import atomic_write
from flclassificationdata.storage.windows import no_device
from flsuite.resolve.start import unpinned
from flsuite.store import counted, operating_points, records
from flsuite.store.model_archive import FILE_NAME, model_path
from flsuite.store.records import RunRecord, run_folder
from flsuite.store.results import LabelledRun, Results
from flsuite.store.saved_model import ModelFile
from flsuite.store.succession import kept_aside
from flsuite.system.user_code import shown

FOLDER = "latest"
_MOST_LETTERS = 100


@dataclass(frozen=True)
class Candidate:
    """The model that a study has for one folder of `latest/`."""

    name: str
    scored: RunRecord
    final: RunRecord | None  # the final fit of that run

    @property
    def run(self) -> str:
        return (self.final or self.scored).run


def publish(results: Results) -> None:
    """An arm whose runs all failed keeps the model that it had. So does one whose update is not
    shown to be no worse, and if it had none, it gets the model that the update started from.
    """
    for own in candidates(results):
        folder, target = run_folder(results.folder, own.run), results.folder / FOLDER / own.name
        if own.final and own.final.lineage and own.final.lineage.rows:  # a release's stays as it is
            _lend_cuts(run_folder(results.folder, own.scored.run), folder, own.final)
        if not kept_aside(own.scored):
            _copy(folder / FILE_NAME, target)
        elif not _holds_sound_model(target):
            _copy(model_path(unpinned(own.scored.settings["start_from"])[0]), target)


def candidates(results: Results) -> list[Candidate]:
    """For each arm, sweep point and site that trains alone: its first complete run."""
    names = _names([*results.final_fits, *results.entries])
    scored, final = (_first(some, names) for some in (results.entries, results.final_fits))
    twins = {n: r for n, r in final.items() if n in scored and _seed(r) == _seed(scored[n])}
    return [Candidate(name, record, twins.get(name)) for name, record in scored.items()]


def _seed(record: RunRecord) -> int:
    return int(record.settings["seed"])


def _first(
    entries: Iterable[LabelledRun], names: dict[tuple[str, ...], str]
) -> dict[str, RunRecord]:
    chosen: dict[str, RunRecord] = {}
    for entry in entries:
        if entry.record.model_file and entry.record.status == "complete":
            chosen.setdefault(names[_words(entry)], entry.record)
    return chosen


def _words(entry: LabelledRun) -> tuple[str, ...]:
    label, site = entry.label, entry.record.settings.get("site")
    return label.arm, *(f"{key}={value}" for key, value in label.sweep.items()), site or ""


def _names(entries: Iterable[LabelledRun]) -> dict[tuple[str, ...], str]:
    names: dict[tuple[str, ...], str] = {}
    for words in dict.fromkeys(map(_words, entries)):
        short = (f"{k}{s}{shown(value)}" for k, s, value in (w.partition("=") for w in words))
        name = re.sub(r"[^\w=.+-]+", "-", " ".join(short))[:_MOST_LETTERS].strip("-.") or "arm"
        name = os.fsdecode(no_device(name).encode())  # the same bytes in every locale
        while name.casefold() in map(str.casefold, names.values()):
            name += "+"
        names[words] = name
    return names


def _holds_sound_model(folder: Path) -> bool:
    """Earlier releases put every update there."""
    if not (folder / FILE_NAME).is_file():
        return False
    return not ((folder / records.FILE_NAME).is_file() and kept_aside(RunRecord.load(folder)))


def _lend_cuts(twin: Path, folder: Path, record: RunRecord) -> None:
    """The record and the counted rows know their model by its bytes, and so follow it."""
    model = folder / FILE_NAME
    rows = counted.Counted.beside(model)
    if operating_points.lend(twin / FILE_NAME, model) and record.totals:
        record.totals.model_file_bytes = model.stat().st_size
        record.save(folder)
        if rows:
            rows.save(model)
    elif record.cuts is None and "cuts" not in (header := ModelFile.read(twin).header):
        record.cuts = operating_points.exact_cuts(twin / FILE_NAME, header)
        record.save(folder)


def _copy(model: Path, target: Path) -> None:
    """The record goes last: beside another run's model, it is ignored."""
    if (source := model.parent).resolve() == target.resolve():
        return
    beside = [*source.glob("code/*"), *source.glob("part-*.npz"), source / counted.FILE_NAME]
    files = {file: file.relative_to(source) for file in beside} | {model: Path(FILE_NAME)}
    for file, name in (files | {source / records.FILE_NAME: Path(records.FILE_NAME)}).items():
        if not file.is_file():
            (target / name).unlink(missing_ok=True)
            continue
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as original, atomic_write(target / name) as written:
            shutil.copyfileobj(original, written)
