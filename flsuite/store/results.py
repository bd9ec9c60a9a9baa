"""A results folder: `study.json`, which lists a study's runs, and a folder for each run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import full_disk_named, write_file
from flsuite.store import ledgers, records
from flsuite.store.records import RunRecord, run_folder

FORMAT = 1
INDEX = "study.json"
STUDY = "study.toml"  # where `flsuite compare` has written one


class Trial(BaseModel):
    """One choice of values for the keys in `tune`."""

    values: dict[str, Any]
    metric: str
    score: float | None  # on validation rows. One that failed has none
    seeds: list[int]  # whose runs the score is the mean of: all that have the same test rows
    chosen: bool = False
    error: str | None = None


class Label(BaseModel):
    """A run's place in a study. It is kept apart from the run, so renaming an arm redoes none."""

    run: str
    arm: str
    sweep: dict[str, Any]  # the value of each key that the arm sweeps, by dotted name
    metric: str | None = None  # the study's `metric`, which changes no run
    trials: list[Trial] = []  # with `tune`: those that this run's values were chosen from
    untuned: list[str] = []  # keys that other arms tune, and that have one value in this one


class Index(BaseModel):
    format: int = FORMAT
    title: str
    runs: list[Label]
    final_fits: list[Label] = []  # trained on the held-out rows too, so no report scores them
    left_out: list[Label] = []  # each is scored at one site, which it never saw


@dataclass(frozen=True)
class LabelledRun:
    label: Label
    record: RunRecord


@dataclass(frozen=True)
class Results:
    folder: Path
    title: str
    entries: list[LabelledRun]  # in the study's order
    pending: int  # runs of the study that have no record yet
    superseded: int  # stored runs that the study, as last run, does not ask for
    final_fits: list[LabelledRun] = field(default_factory=list)
    left_out: list[LabelledRun] = field(default_factory=list)

    @property
    def scored(self) -> list[LabelledRun]:
        """All runs that are scored on rows which they did not train on."""
        return [*self.entries, *self.left_out]

    @property
    def complete(self) -> bool:
        entries = [*self.scored, *self.final_fits]
        return not self.pending and all(e.record.status == "complete" for e in entries)


def write_index(folder: Path, index: Index) -> None:
    write_file(folder / INDEX, index.model_dump_json(indent=1).encode())


def load_results(folder: Path) -> Results:
    """The runs that the index lists, or all runs where plain `flwr run` left no index."""
    stored = {path.parent.name for path in folder.glob(f"runs/*/{records.FILE_NAME}")}
    if not stored and (folder / INDEX).exists():
        raise InputError(f"no run in {folder} has finished: run its study again to go on")
    if not stored:
        raise InputError(f"{folder} holds no runs: name the folder that `flsuite run` wrote")
    if (folder / INDEX).exists():
        index = records.read_versioned(folder / INDEX, FORMAT, Index)
    else:
        labels = [Label(run=run, arm=run, sweep={}) for run in sorted(stored)]
        index = Index(title=folder.resolve().name, runs=labels)

    def loaded(labels: list[Label]) -> list[LabelledRun]:
        found = (own for own in labels if own.run in stored)
        return [LabelledRun(own, RunRecord.load(run_folder(folder, own.run))) for own in found]

    scored, final_fits = loaded([*index.runs, *index.left_out]), loaded(index.final_fits)
    asked = [label.run for label in [*index.runs, *index.final_fits, *index.left_out]]
    pending, superseded = len(asked) - len(scored) - len(final_fits), len(stored - {*asked})
    # By their settings, since `flwr run` tells no index.
    entries = [own for own in scored if not own.record.settings.get("leave_site_out")]
    left_out = [own for own in scored if own.record.settings.get("leave_site_out")]
    return Results(folder, index.title, entries, pending, superseded, final_fits, left_out)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep every other flsuite command from writing to the folder, and name it if it is full."""
    lock = FileLock(folder / ".lock")
    try:
        with full_disk_named(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another flsuite command is writing to {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        with full_disk_named(folder):
            ledgers.tidy(folder)
            yield
    finally:
        lock.release()
