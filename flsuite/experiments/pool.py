"""The processes that carry out runs. Each takes one after another, so imports are paid for once."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from flsuite.classifier import family
from flsuite.experiments import launch
from flsuite.experiments.study import StudyRun
from flsuite.resolve.app import AppSettings
from flsuite.settings import Settings
from flsuite.system.processes.children import PYTHON
from flsuite.system.processes.metering import CAN_RESET_PEAK

LOG_FILE = "log.txt"

_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows' `process_group`
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONIOENCODING": "utf-8:backslashreplace",  # of the log
}


class Worker:
    """A process of `worker.py`. The caller is never forked, so it may hold threads or a GPU."""

    def __init__(self, engine: str, *, pytorch: bool = False) -> None:
        self.engine, self.used, self.holds_pytorch = engine, False, pytorch
        command = [*PYTHON, "flsuite.experiments.worker", str(os.getpid())]
        command += ["torch._dynamo"] * pytorch  # which the first optimiser imports
        # In a group of its own, so that Ctrl-C reaches only the caller, which then ends it.
        self._process = subprocess.Popen(
            [*launch.OFFLINE, *command] if engine == "simulation" else command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | _ENVIRONMENT,
            process_group=0,
            creationflags=_OWN_GROUP,
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def suits(self, settings: Settings, *, measured: bool) -> bool:
        """PyTorch would hide the memory figure of a run that needs none.

        A user's Flower app may change anything in its process, so it gets one to itself.
        """
        if isinstance(settings, AppSettings):
            return self.engine == settings.engine and not (self.used or self.holds_pytorch)
        if self.holds_pytorch and not family(settings.model.name).pytorch:
            return False
        return self.engine == settings.engine and (CAN_RESET_PEAK or not (measured and self.used))

    def carry_out(self, run: StudyRun, folder: Path, cores: int, measured: bool) -> int:
        """Wait for the run's end, and give its status as that of a process."""
        self.used, self.holds_pytorch = True, run.needs_pytorch
        settings = run.app.stated() if run.app else run.settings.model_dump()
        job: dict[str, object] = {"settings": settings, "marks": run.marks}
        job |= {"log": str(folder.absolute() / LOG_FILE), "cores": cores, "measured": measured}
        jobs, replies = self._process.stdin, self._process.stdout
        assert jobs
        assert replies
        with suppress(OSError, ValueError):  # it has ended, and its status will tell
            jobs.write(json.dumps(job).encode() + b"\n")
            jobs.flush()
        said = b""
        for line in replies:
            if ready := re.search(rb"ready (\d)\n", line):
                return int(ready[1])
            said += line
        with (folder / LOG_FILE).open("ab") as log:
            log.write(said)  # it may have failed before it had a log
        return self._process.wait()

    def stop(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        if not self.used:  # its imports need not be waited for
            self.stop()
        with suppress(OSError), self._process:  # closes its input, at which it ends, and waits
            pass


class Pool:
    def __init__(self) -> None:
        self._workers: list[Worker] = []
        self._busy: set[Worker] = set()

    def warm_up(self, *, pytorch: bool) -> None:
        """Begin a worker's imports, which then go on beside whatever the caller does next."""
        if not self._workers:
            self._workers.append(Worker("inprocess", pytorch=pytorch))

    def take(self, settings: Settings, *, measured: bool) -> Worker:
        """An idle worker that suits the run, or else a new one in place of an idle one."""
        idle = [own for own in self._workers if own not in self._busy]
        worker = next((w for w in idle if w.alive and w.suits(settings, measured=measured)), None)
        if worker is None:
            for unfit in idle[:1]:
                self._workers.remove(unfit)
                unfit.close()
            self._workers.append(worker := Worker(settings.engine))
        self._busy.add(worker)
        return worker

    def give_back(self, worker: Worker) -> None:
        self._busy.remove(worker)

    def stop(self) -> None:
        """End the runs that are under way."""
        for worker in self._busy:
            worker.stop()

    def close(self) -> None:
        self.stop()
        for worker in self._workers:
            worker.close()


_pool: ContextVar[Pool | None] = ContextVar("pool", default=None)


@contextmanager
def workers() -> Iterator[Pool]:
    """A pool that lasts as long as the outermost such block, so that studies can share it."""
    if pool := _pool.get():
        yield pool
        return
    token = _pool.set(pool := Pool())
    try:
        yield pool
    finally:
        _pool.reset(token)
        pool.close()
