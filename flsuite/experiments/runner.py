"""Carry out the runs of a study that are missing, sharing the cores without crowding them."""

import errno
import os
import shutil
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

import psutil
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from flclassificationdata.errors import InputError
from flclassificationdata.prepared import vertical
from flclassificationdata.resolve import data_digest, site_names
from flsuite.classifier import family
from flsuite.data.loading import at_server
from flsuite.experiments import launch
from flsuite.experiments.data_checks import Teller, everything
from flsuite.experiments.progress import RunCounter, progress_bars
from flsuite.experiments.proposals import proposed
from flsuite.experiments.spawning import LOG_FILE, Process, Spawner
from flsuite.experiments.study import StudyRun
from flsuite.outcomes.metrics import METRICS
from flsuite.protocol.proposals import edition_of
from flsuite.server.run import PROGRESS_FILE, WAITING_FILE, new_record, remove_progress
from flsuite.server.warm_start import first_state
from flsuite.settings import Settings
from flsuite.store import latest, records
from flsuite.store.identity import run_name
from flsuite.store.results import Index, Label, Results, exclusive, load_results, write_index
from flsuite.store.start import read_start
from flsuite.store.succession import kept_aside

_RUN_BYTES = 1e9  # about what a run with PyTorch needs
_FULL_BYTES = 1e6  # a failed write gives a little space back
_PROGRESS_S = 0.1


def name_runs(plan: list[StudyRun]) -> list[str]:
    """Each run's name. This reads the data's files, so it also finds out what they lack."""
    digests: dict[str, str] = {}
    for run in plan:
        data, is_vertical = run.settings.data, family(run.settings.model.name).vertical
        if (key := data.model_dump_json()) not in digests:
            # Resolving the settings has checked any other table, but not the parties'.
            digests[key] = vertical.describe(data).digest if is_vertical else data_digest(data)
    rows = (
        digests[run.settings.data.model_dump_json()] + edition_of(run.marks or {}) for run in plan
    )
    return list(map(run_name, (run.settings for run in plan), rows))


def check_cores(cores: int | None) -> None:
    if cores is not None and cores < 1:
        raise InputError("--cores must be at least 1")


def run_plan(
    plan: list[StudyRun], title: str, out: Path, cores: int | None, tell: Teller = everything
) -> Results:
    from joblib import cpu_count  # it heeds a container's quota

    check_cores(cores)
    with progress_bars(MofNCompleteColumn(), TimeElapsedColumn()) as progress:
        return carry_out(plan, title, out, cores or cpu_count(), progress, tell)


def carry_out(
    plan: list[StudyRun],
    title: str,
    out: Path,
    cores: int,
    progress: Progress,
    tell: Teller = everything,
) -> Results:
    """Do what is missing, then write the report. `tell` has what to say of the data first."""

    def redo(damage: str) -> None:
        progress.console.print(f"{damage}, so its run is done again", soft_wrap=True)

    names = name_runs(plan)
    with exclusive(out), proposed(plan, title, out) as approved, closing(Spawner(out)) as spawner:
        if at_sites := approved is not plan:
            plan, names = approved, name_runs(approved)
        labels = [
            Label(run=name, arm=run.arm, sweep=run.sweep, metric=run.settings.metric)
            for name, run in zip(names, plan, strict=True)
        ]
        missing = {
            name: run
            for name, run in dict(zip(names, plan, strict=True)).items()
            if not records.is_done(records.run_folder(out, name), redo)
        }
        wanted = [run.settings for run in missing.values()]
        for need in {(own.engine, own.model.name, own.ray.address) for own in wanted}:
            launch.check(*need)
        spawner.expect(wanted)
        _prepare(wanted, cores, progress)
        for line in tell(plan):
            progress.console.print(line, soft_wrap=True)
        from flsuite.report import write_report  # here, while the fork servers are importing too

        pairs = list(zip(labels, plan, strict=True))
        final = [label for label, run in pairs if run.settings.final_fit]
        scored = [label for label, run in pairs if not run.settings.final_fit]
        write_index(out, Index(title=title, runs=scored, final_fits=final))
        if done := len(set(names)) - len(missing):
            state = (
                "stand, since the sites that answered have no new rows"
                if at_sites
                else "are complete already"
            )
            progress.console.print(f"{done} of {len(set(names))} runs {state}")
        _schedule(missing, out, cores, spawner, progress)
        results = load_results(out)
        latest.publish(results)
        write_report(results)
    return results


def caption(run: StudyRun) -> str:
    sweep = [f"{key}={value}" for key, value in run.sweep.items()]
    return ", ".join(
        filter(None, [run.arm, *sweep, run.settings.site, f"seed {run.settings.seed}"])
    )


def _prepare(runs: list[Settings], cores: int, progress: Progress) -> None:
    """Fill the cache first, so that bad data stops the study early and no run pays for it."""
    runs = [run for run in runs if run.start_from or not run.data.remote]
    keys = {"data", "model", "seed", "start_from"}
    distinct = {run.model_dump_json(include=keys): run for run in runs}
    task = progress.add_task("preparing data", total=len(distinct))

    def prepare(settings: Settings) -> None:
        data = at_server(settings, None, lambda step: progress.update(task, description=step))
        if start := read_start(settings):
            kind = family(settings.model.name)
            first_state(kind.build(settings, data.schema, data.trainers), data, start)
        progress.advance(task)

    pool = ThreadPoolExecutor(cores)
    try:
        list(pool.map(prepare, distinct.values()))
    finally:
        pool.shutdown(cancel_futures=True)
        progress.remove_task(task)


def _schedule(
    missing: dict[str, StudyRun], out: Path, cores: int, spawner: Spawner, progress: Progress
) -> None:
    """Give each run the cores that it can use, to itself, so that its wall time means something."""
    at_once = max(1, int(psutil.virtual_memory().available / _RUN_BYTES))
    tally = RunCounter(progress, len(missing))
    waiting = {name: _cores_for(run.settings, cores) for name, run in missing.items()}
    running: dict[Future[int | None], _Worker] = {}
    waiters = ThreadPoolExecutor(cores)
    try:
        while waiting or running:
            free = cores - sum(worker.cores for worker in running.values())
            for name, need in list(waiting.items()):
                if need <= free and len(running) < at_once:
                    free -= waiting.pop(name)
                    worker = _Worker(missing[name], records.run_folder(out, name), need, progress)
                    running[waiters.submit(worker.start(spawner).wait)] = worker
            for end in wait(running, _PROGRESS_S, FIRST_COMPLETED).done:
                worker = running.pop(end)
                if (status := end.result()) is None:  # its fork server has died
                    running[waiters.submit(worker.start(spawner, fork=False).wait)] = worker
                    continue
                if status == 0:
                    spawner.learn(worker.run.settings, worker.process)
                record = worker.finish(status)
                tally.count(worker.verdict(record), failed=not record.scores)
                if worker.cores > 1 and _gains_nothing_from_cores(worker.run.settings, record):
                    kin = (name for name in waiting if _same_but_seed(missing[name], worker.run))
                    waiting |= dict.fromkeys(kin, 1)
            for worker in running.values():
                worker.show_progress()
    finally:
        spawner.close()
        waiters.shutdown()
        for worker in running.values():
            worker.clear_progress()


def _cores_for(settings: Settings, cores: int) -> int:
    if settings.engine != "inprocess":
        return cores
    if settings.mode != "federated":
        return 1
    if family(settings.model.name).vertical:  # each party spreads its cryptography over all
        return cores
    return min(cores, len(settings.data.sites or site_names(settings.data)))


def _gains_nothing_from_cores(settings: Settings, record: records.RunRecord) -> bool:
    """Only the sites' training is spread over cores. A small run's time goes to messages."""
    if settings.engine != "inprocess" or family(settings.model.name).vertical or not record.totals:
        return False
    return (record.totals.train_cpu_s or 0) < record.totals.wall_s / 2


def _same_but_seed(run: StudyRun, other: StudyRun) -> bool:
    return (run.arm, run.sweep) == (other.arm, other.sweep)


class _Worker:
    """A run's process, and its progress bar."""

    process: Process
    _waiting = ""

    def __init__(self, run: StudyRun, folder: Path, cores: int, progress: Progress) -> None:
        self.run, self.folder, self.cores, self.progress = run, folder, cores, progress
        self.task = progress.add_task(caption(run), total=None, unit="rounds")

    def start(self, spawner: Spawner, *, fork: bool = True) -> Process:
        self.folder.mkdir(parents=True, exist_ok=True)
        for stale in (records.FILE_NAME, PROGRESS_FILE, WAITING_FILE):  # of a try that failed
            (self.folder / stale).unlink(missing_ok=True)
        self.process = spawner.start(self.run, self.folder, self.cores, fork=fork)
        return self.process

    def show_progress(self) -> None:
        with suppress(OSError, ValueError):  # not there yet, half written, or being removed
            done, total = map(int, (self.folder / PROGRESS_FILE).read_text().split())
            self.progress.update(self.task, completed=done, total=total)
        said, self._waiting = self._waiting, ""
        with suppress(OSError):
            self._waiting = (self.folder / WAITING_FILE).read_text("utf-8")
        if self._waiting and self._waiting != said:
            self.progress.console.print(f"{caption(self.run)}: {self._waiting}", soft_wrap=True)

    def clear_progress(self) -> None:
        self.progress.remove_task(self.task)
        remove_progress(self.folder)

    def finish(self, status: int) -> records.RunRecord:
        """A full disk ends the study, since no other run could be kept."""
        self.clear_progress()
        if status and shutil.disk_usage(self.folder).free < _FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return self._record(status)

    def verdict(self, record: records.RunRecord) -> str:
        if record.scores:
            return f"{caption(self.run)}: {_score_said(record, self.run.settings)}"
        return f"{caption(self.run)}: FAILED: {record.error} (see {self.folder / LOG_FILE})"

    def _record(self, status: int) -> records.RunRecord:
        """The run's record. A process that died before it wrote one gets one here."""
        if not (self.folder / records.FILE_NAME).exists():
            record = new_record(self.run.settings, self.folder)
            lines = (self.folder / LOG_FILE).read_text("utf-8", "replace").strip().splitlines()
            record.error = f"its process ended with status {status}"
            record.error += f", after: {lines[-1]}" if lines else ""
            record.save(self.folder)
        return records.RunRecord.load(self.folder)


def _score_said(record: records.RunRecord, settings: Settings) -> str:
    if settings.final_fit:
        return "fitted on all rows"
    if kept_aside(record):
        return "not shown to be as good as the old model"
    metric = settings.metric or record.headline.key
    if getattr(record.scores, metric) is None:
        metric = "accuracy"
    rows = " on validation rows" if settings.data.validation else ""
    if bounds := record.intervals.get(metric):
        rows += ", by noisy counts (95% interval {:.3f} to {:.3f})".format(*bounds)
    return f"{METRICS[metric].name} {getattr(record.scores, metric):.4f}{rows}"
