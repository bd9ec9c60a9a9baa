"""A study is proposed to its real sites before any of its runs is named or begun."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import cache_dir, private_folder, write_file
from flsuite.experiments.study import StudyRun
from flsuite.flower import projects
from flsuite.flower.config import to_run_config
from flsuite.protocol.roster import digest_of
from flsuite.settings import LinkSettings
from flsuite.store.identity import run_digest
from flsuite.store.ledgers import ledgers_of
from flsuite.store.records import read_versioned

FORMAT = 1
_FILE_NAME = "marks.json"


class _Known(BaseModel):
    """What the sites last said of their rows, by the digest of each run's settings."""

    format: int = FORMAT
    marks: dict[str, dict[str, str]] = {}


@contextmanager
def proposed(plan: list[StudyRun], title: str, out: Path) -> Iterator[list[StudyRun]]:
    """The plan with its real sites' marks. While the block lasts, a second start is turned away."""
    if not (remote := [run.settings for run in plan if run.settings.data.remote]):
        yield plan
        return
    study = digest_of([[run.superlink.address, run_digest(run, "")] for run in remote])
    lock = FileLock(private_folder(cache_dir() / "running") / f"{study[:32]}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError("this study is running already, from another command") from None
    try:
        yield _with_marks(plan, title, ledgers_of(out) / _FILE_NAME)
    finally:
        lock.release()


def _with_marks(plan: list[StudyRun], title: str, file: Path) -> list[StudyRun]:
    from flsuite.flower.engines.superlink import started_on
    from flsuite.flower.proposing import propose

    known = read_versioned(file, FORMAT, _Known) if file.exists() else _Known()
    marked, by_link = list(plan), defaultdict[LinkSettings, list[int]](list)
    for place, run in enumerate(plan):
        if run.settings.data.remote:
            by_link[run.settings.superlink].append(place)
    for link, places in by_link.items():
        runs = [plan[place].settings for place in places]
        package, config = projects.package_of(runs[0].model.name), to_run_config(runs[0], Path())
        names = [run_digest(run, "") for run in runs]
        earlier = [known.marks.get(name, {}) for name in names]
        with started_on(link, package, config) as (grid, _):
            found = propose(grid, title, runs, earlier)
        for place, name, marks in zip(places, names, found, strict=True):
            marked[place], known.marks[name] = replace(plan[place], marks=marks), dict(marks)
    write_file(file, known.model_dump_json().encode(), private=True)
    return marked
