"""Hand a study's runs to the workers, sharing the cores without crowding them."""

import errno
import os
import shutil
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import psutil
from rich.progress import Progress, TaskID

from flclassificationdata.names import counted
from flclassificationdata.resolve import site_names
from flsuite.classifier import family
from flsuite.experiments.pool import LOG_FILE, Pool, Worker
from flsuite.experiments.progress import RunCounter
from flsuite.experiments.study import StudyRun
from flsuite.outcomes.metrics import METRICS, in_any_unit
from flsuite.report.wording.formatting import printable
from flsuite.resolve.app import AppSettings
from flsuite.server.run import PROGRESS_FILE, WAITING_FILE, new_record, remove_progress
from flsuite.settings import Settings
from flsuite.store import app_runs, records
from flsuite.store.succession import kept_aside
from flsuite.system.processes.threads import BRIEF_S
from flsuite.system.user_code import shown

_RUN_BYTES = 1e9  # about what a run with PyTorch needs
_FULL_BYTES = 1e6  # a failed write gives a little space back
_PROGRESS_S = 0.25
_LEAST_GAIN = 1.1  # cores that a run must keep training, on average, to be worth several
_OF_A_TRY = (records.FILE_NAME, app_runs.FILE_NAME, PROGRESS_FILE, WAITING_FILE, LOG_FILE)


@dataclass(eq=False)
class _Turn:
    """A run from its place in the queue to its end."""

    run: StudyRun
    folder: Path
    cores: int
    repeat: int  # the runs before it that differ only in their seed
    measured: bool  # whether its peak memory is wanted
    progress: Progress
    share = 0.0  # of its work
    _first: tuple[int, float] | None = None  # the rounds and the cost when it first told of any
    _start = 0.0
    _waiting = ""
    _bar: TaskID | None = None

    def begin(self, pool: Pool) -> Worker:
        self.folder.mkdir(parents=True, exist_ok=True)
        for stale in _OF_A_TRY:
            (self.folder / stale).unlink(missing_ok=True)
        self._start = time.monotonic()
        return pool.take(self.run.settings, measured=self.measured)

    @property
    def cost(self) -> float:
        return (time.monotonic() - self._start) * self.cores

    def show_progress(self) -> None:
        """A small run has ended before it would get a bar."""
        with suppress(OSError, ValueError):  # not there yet, half written, or being removed
            done, total = map(int, (self.folder / PROGRESS_FILE).read_text().split())
            if self._bar is None:
                self._bar = self.progress.add_task(caption(self.run), total=None, unit="rounds")
            self.progress.update(self._bar, completed=done, total=total or None)
            # The pace of its rounds says what is left. What came before them is no guide.
            before, then = self._first = self._first or (done, self.cost)
            if total and done > before:
                left = (total - done) * (self.cost - then) / (done - before)
                self.share = self.cost / (self.cost + left)
        said, self._waiting = self._waiting, ""
        with suppress(OSError):
            self._waiting = (self.folder / WAITING_FILE).read_text("utf-8")
        if self._waiting and self._waiting != said:
            self.say(self._waiting)

    def say(self, text: str) -> None:
        self.progress.console.print(f"{caption(self.run)}: {text}", soft_wrap=True)

    def clear_progress(self) -> None:
        if self._bar is not None:
            self.progress.remove_task(self._bar)
        remove_progress(self.folder)

    def end(self, status: int, *, quietly: bool, silently: bool) -> None:
        """A full disk ends the study, since no other run could be kept."""
        self.clear_progress()
        log = self.folder / LOG_FILE
        if status and shutil.disk_usage(self.folder).free < _FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if not (self.folder / records.FILE_NAME).exists():  # its process died before it wrote one
            if self.run.app:
                record = app_runs.new_record(self.run.app, self.folder)
            else:
                record = new_record(self.run.settings, self.folder)
            lines = log.read_text("utf-8", "replace").strip().splitlines()
            record.error = f"its process ended with status {status}"
            record.error += f", after: {lines[-1]}" if lines else ""
            record.save(self.folder)
        elif not log.stat().st_size:
            log.unlink()
        if silently or (quietly and not status and self.run.settings.engine == "inprocess"):
            return  # its record is read with all others
        if self.record.status != "complete":
            # An app's tracebacks close the study, each once.
            error = str(self.record.error).partition("\n")[0] if self.run.app else self.record.error
            self.say(f"FAILED: {error} (see {log})")
        elif self.run.app and not quietly:
            self.say(_metrics_said(app_runs.AppRun.load(self.folder)))
        elif not quietly:
            self.say(_score_said(self.record, self.run.settings))

    @cached_property
    def record(self) -> records.RunRecord:
        return records.RunRecord.load(self.folder)


def schedule(
    runs: Mapping[Path, StudyRun], cores: int, pool: Pool, progress: Progress, *, trials: bool
) -> None:
    """Give each run the cores that it can use, to itself, so that its wall time means something."""
    at_once = max(1, int(psutil.virtual_memory().available / _RUN_BYTES))
    title = "Trials" if trials else "Study"
    counter = RunCounter(progress, title, map(_kind, runs.values()))
    waiting = _queue(runs, cores, progress, trials=trials)
    running: dict[Future[int], tuple[_Turn, Worker]] = {}
    waiters, failing = ThreadPoolExecutor(cores), set[str]()
    try:
        while waiting or running:
            free = cores - sum(turn.cores for turn, _ in running.values())
            while free and len(running) < at_once and (turn := _next(waiting, free)):
                free, worker = free - turn.cores, turn.begin(pool)
                job = turn.run, turn.folder, turn.cores, turn.measured
                running[waiters.submit(worker.carry_out, *job)] = turn, worker
            for end in wait(running, _PROGRESS_S, FIRST_COMPLETED).done:
                turn, worker = running.pop(end)
                pool.give_back(worker)
                counter.count(_kind(turn.run), turn.cost)
                known = trials and turn.run.arm in failing  # a grid may have many that diverge
                turn.end(end.result(), quietly=trials or not counter.names_each, silently=known)
                failing |= {turn.run.arm} if end.result() else set()
                if turn.cores > 1 and _gains_nothing_from_cores(turn.run.settings, turn.record):
                    for other in (own for own in waiting if _kind(own.run) == _kind(turn.run)):
                        other.cores = 1
            for turn, _ in running.values():
                turn.show_progress()
            counter.estimate((_kind(own.run), own.cost, own.share) for own, _ in running.values())
    finally:
        pool.stop()
        waiters.shutdown()
        for turn, _ in running.values():
            turn.clear_progress()


def caption(run: StudyRun) -> str:
    sweep = [f"{key}={shown(value)}" for key, value in run.sweep.items()]
    site = f"without {name}" if (name := run.settings.unseen_site) else run.settings.site
    seed = None if run.settings.analyses_only else f"seed {run.settings.seed}"
    return ", ".join(filter(None, [run.arm, *sweep, site, seed]))


def _queue(
    runs: Mapping[Path, StudyRun], cores: int, progress: Progress, *, trials: bool
) -> list[_Turn]:
    """One seed of every arm comes first, which tells the time left and shows any fault early.

    Libraries stay in a worker, so the runs that need PyTorch or the accountant follow the others.
    """
    seen, turns = Counter[Hashable](), []
    for folder, run in runs.items():
        need, repeat = _cores_for(run.settings, cores), seen[_kind(run)]
        if trials and len(runs) >= cores and run.settings.engine == "inprocess":
            need = 1  # nobody reads a trial's wall time
        turns.append(_Turn(run, folder, need, repeat, not (repeat or trials), progress))
        seen[_kind(run)] += 1

    def place(turn: _Turn) -> tuple[bool, int, bool]:
        return turn.run.needs_pytorch, turn.repeat, bool(turn.run.settings.privacy.mechanism)

    return sorted(turns, key=place)


def _next(waiting: list[_Turn], free: int) -> _Turn | None:
    place = next((place for place, turn in enumerate(waiting) if turn.cores <= free), None)
    return None if place is None else waiting.pop(place)


def _kind(run: StudyRun) -> Hashable:
    """What the runs share that differ only in their seed."""
    return run.arm, repr(run.sweep), run.settings.site


def _cores_for(settings: Settings, cores: int) -> int:
    if settings.engine != "inprocess":
        return cores
    if settings.mode != "federated" or cores == 1 or isinstance(settings, AppSettings):
        return 1
    if family(settings.model.name).vertical:  # each party spreads its cryptography over all
        return cores
    return min(cores, len(settings.data.sites or site_names(settings.data)))


def _gains_nothing_from_cores(settings: Settings, record: records.RunRecord) -> bool:
    """Only the sites' training is spread over cores, and a small network's holds the GIL."""
    if settings.engine != "inprocess" or family(settings.model.name).vertical or not record.totals:
        return False
    training = record.totals.train_cpu_s or 0
    return training < max(_LEAST_GAIN * record.totals.wall_s, BRIEF_S * len(record.rounds))


def _metrics_said(run: app_runs.AppRun) -> str:
    said = [counted(run.last_round, "round")]
    if source := next((source for source, _ in run.final), None):  # another may share its names
        final = ((name, value) for (own, name), value in run.final.items() if own == source)
        said += [f"{printable(name)} {in_any_unit(value)}" for name, value in islice(final, 2)]
    return ", ".join(said)


def _score_said(record: records.RunRecord, settings: Settings) -> str:
    if record.analyses:
        return "finished"
    if settings.final_fit:
        return "fitted on all rows"
    if kept_aside(record):
        return "not shown to be as good as the old model"
    metric = settings.metric or record.headline.key
    if getattr(record.scores, metric) is None:
        if getattr(record.scores, "accuracy", None) is None:
            return f"no {METRICS[metric].name} on these rows"
        metric = "accuracy"
    rows = " on validation rows" if settings.data.validation else ""
    own, score = METRICS[metric], getattr(record.scores, metric)
    if bounds := record.intervals.get(metric):
        ends = (own.number(end) if own.has_unit else f"{end:.3f}" for end in bounds)
        rows += f", by noisy counts (95% interval {' to '.join(ends)})"
    return f"{own.name} {own.number(score) if own.has_unit else f'{score:.4f}'}{rows}"
