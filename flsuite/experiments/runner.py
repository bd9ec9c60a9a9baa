"""Carry out the runs of a study that are missing, sharing the cores without crowding them."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from rich.progress import Progress

from flclassificationdata import catalog, parties
from flsuite import records
from flsuite.classifier import family
from flsuite.experiments import engines, store
from flsuite.experiments.report import write_report
from flsuite.experiments.study import Planned
from flsuite.holdings import at_server
from flsuite.identity import run_name
from flsuite.job import PROGRESS_FILE
from flsuite.processes import PYTHON
from flsuite.server import new_record
from flsuite.settings import Settings

_LOG_FILE = "log.txt"
_RUN_BYTES = 1e9  # about what a run with PyTorch needs
_POLL_S = 0.05


def name_runs(plan: list[Planned]) -> list[str]:
    """Each run's name. This reads the data's files, so it also finds out what they lack."""
    digests: dict[str, str] = {}
    for run in plan:
        data, vertical = run.settings.data, family(run.settings.model.name).vertical
        if (key := data.model_dump_json()) not in digests:
            # Resolving the settings has checked any other table, but not the parties'.
            digests[key] = parties.describe(data).digest if vertical else catalog.digest(data)
    return [run_name(run.settings, digests[run.settings.data.model_dump_json()]) for run in plan]


def carry_out(
    plan: list[Planned], title: str, out: Path, cores: int, progress: Progress
) -> store.Results:
    """Do what is missing, then write the report."""
    names = name_runs(plan)
    labels = [
        store.Label(run=name, arm=run.arm, sweep=run.sweep)
        for name, run in zip(names, plan, strict=True)
    ]
    with store.exclusive(out):
        missing = {
            name: run
            for name, run in zip(names, plan, strict=True)
            if not records.is_done(records.run_folder(out, name))
        }
        for need in {(run.settings.engine, run.settings.model.name) for run in missing.values()}:
            engines.check(*need)
        _prepare([run.settings for run in missing.values()], cores, progress)
        store.write_index(out, store.Index(title=title, runs=labels))
        if done := len(set(names)) - len(missing):
            progress.console.print(f"{done} of {len(set(names))} runs are complete already")
        _schedule(missing, out, cores, progress)
        results = store.load_results(out)
        write_report(results)
    return results


def caption(run: Planned) -> str:
    sweep = [f"{key}={value}" for key, value in run.sweep.items()]
    return ", ".join(
        filter(None, [run.arm, *sweep, run.settings.site, f"seed {run.settings.seed}"])
    )


def _prepare(runs: list[Settings], cores: int, progress: Progress) -> None:
    """Fill the cache first, so that bad data stops the study early and no run pays for it."""
    runs = [run for run in runs if not run.data.remote]
    distinct = {run.model_dump_json(include={"data", "model", "seed"}): run for run in runs}
    task = progress.add_task("preparing data", total=len(distinct))

    def prepare(settings: Settings) -> None:
        at_server(settings, None, lambda step: progress.update(task, description=step))
        progress.advance(task)

    pool = ThreadPoolExecutor(cores)
    try:
        list(pool.map(prepare, distinct.values()))
    finally:
        pool.shutdown(cancel_futures=True)
        progress.remove_task(task)


def _schedule(missing: dict[str, Planned], out: Path, cores: int, progress: Progress) -> None:
    """Give each run the cores that it can use, to itself, so that its wall time means something."""
    at_once = max(1, int(psutil.virtual_memory().available / _RUN_BYTES))
    overall = progress.add_task("all runs", total=len(missing))
    waiting = dict(missing)
    running: list[_Worker] = []
    try:
        while waiting or running:
            for name, run in list(waiting.items()):
                need = _cores_for(run.settings, cores)
                if need <= cores - sum(w.cores for w in running) and len(running) < at_once:
                    running.append(_Worker(waiting.pop(name), name, out, need, progress))
            time.sleep(_POLL_S)
            for worker in [worker for worker in running if worker.poll()]:
                running.remove(worker)
                progress.advance(overall)
    finally:
        for worker in running:
            worker.stop()


def _cores_for(settings: Settings, cores: int) -> int:
    if settings.engine != "inprocess":
        return cores
    if settings.mode != "federated":
        return 1
    if family(settings.model.name).vertical:  # each party spreads its cryptography over all
        return cores
    return min(cores, len(settings.data.sites or catalog.site_names(settings.data)))


class _Worker:
    """A run's process, and its progress bar."""

    def __init__(self, run: Planned, name: str, out: Path, cores: int, progress: Progress) -> None:
        self.run, self.cores, self.progress = run, cores, progress
        self.folder = records.run_folder(out, name)
        self.folder.mkdir(parents=True, exist_ok=True)
        for stale in (records.FILE_NAME, PROGRESS_FILE):  # of an earlier try that failed
            (self.folder / stale).unlink(missing_ok=True)
        self.task = progress.add_task(caption(run), total=None)

        command = [*PYTHON, "flsuite.experiments.worker"]
        if run.settings.engine == "simulation":
            command = [*engines.OFFLINE, *command]
        job: dict[str, object] = {"run": name, "settings": run.settings.model_dump()}
        job |= {"out": str(out.absolute()), "cores": cores}
        env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        env["LOKY_MAX_CPU_COUNT"] = str(cores)
        reader, self.lifeline = os.pipe()
        with (self.folder / _LOG_FILE).open("wb") as log:
            # In a group of its own, so that Ctrl-C reaches only this process, which then ends it.
            self.process = subprocess.Popen(
                command, stdin=reader, stdout=log, stderr=log, env=env, process_group=0
            )
        os.close(reader)
        os.write(self.lifeline, json.dumps(job).encode() + b"\n")

    def poll(self) -> bool:
        """Move the bar on. Once the run has ended, say how, and return True."""
        with suppress(FileNotFoundError, ValueError):  # not there yet, or half written
            done, total = map(int, (self.folder / PROGRESS_FILE).read_text().split())
            self.progress.update(self.task, completed=done, total=total)
        if self.process.poll() is None:
            return False
        self.stop()
        record = self._record()
        if record.scores:
            verdict = f"F1 {record.scores.f1:.4f}"
        else:
            verdict = f"FAILED: {record.error} (see {self.folder / _LOG_FILE})"
        self.progress.console.print(f"{caption(self.run)}: {verdict}", soft_wrap=True)
        return True

    def stop(self) -> None:
        os.close(self.lifeline)  # the worker ends when its input does
        self.process.wait()
        self.progress.remove_task(self.task)
        (self.folder / PROGRESS_FILE).unlink(missing_ok=True)

    def _record(self) -> records.RunRecord:
        """The run's record. A process that died before it wrote one gets one here."""
        if not (self.folder / records.FILE_NAME).exists():
            record = new_record(self.run.settings, self.folder)
            lines = (self.folder / _LOG_FILE).read_text(errors="replace").strip().splitlines()
            record.error = f"its process ended with status {self.process.returncode}"
            record.error += f", after: {lines[-1]}" if lines else ""
            record.save(self.folder)
        return records.RunRecord.load(self.folder)
