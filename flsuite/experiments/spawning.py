"""Start each run's process, so that a study pays for its imports once."""

import json
import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from flsuite.experiments import launch
from flsuite.experiments.study import StudyRun
from flsuite.resolve import flatten
from flsuite.settings import Settings
from flsuite.system.processes import forkserver
from flsuite.system.processes.children import PYTHON
from flsuite.system.processes.forkserver import Call, Forked, ForkServers

LOG_FILE = "log.txt"

Process: TypeAlias = Forked | subprocess.Popen[bytes]

_WORKER = "flsuite.experiments.worker"
_IMPORT = "flsuite.system.processes.forkserver:import_all"
_COMMON = (_WORKER, "flsuite.flower.apps", "flsuite.flower.engines.inprocess")
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows' `process_group`


class Spawner:
    """A run is forked from a server that holds the libraries that it needs, and no others."""

    def __init__(self, out: Path) -> None:
        self._out = out.absolute()
        self._env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self._env["PYTHONIOENCODING"] = "utf-8:backslashreplace"  # of the log
        self._servers = ForkServers(self._env)
        self._fresh: list[subprocess.Popen[bytes]] = []
        self._late_imports: dict[str, list[str]] = {}  # by kind of run

    def expect(self, runs: Iterable[Settings]) -> None:
        """Begin the imports, which then go on beside whatever the caller does next."""
        for settings in filter(_can_fork, runs):
            self._servers.prepare(_preparation(settings))

    def start(self, run: StudyRun, folder: Path, cores: int, *, fork: bool = True) -> Process:
        settings = run.settings
        job = {"run": folder.name, "settings": settings.model_dump(), "out": str(self._out)}
        text = json.dumps(job | {"cores": cores, "study": os.getpid(), "marks": run.marks})
        with (folder / LOG_FILE).open("wb") as log:
            if fork and _can_fork(settings):
                calls = _preparation(settings)
                if late := self._late_imports.get(_kind(settings)):
                    calls += ((_IMPORT, *late),)
                return self._servers.start(calls, (f"{_WORKER}:work", text), log)
            command = [*PYTHON, _WORKER]
            if settings.engine == "simulation":
                command = [*launch.OFFLINE, *command]
            # In a group of its own, so that Ctrl-C reaches only this process, which then ends it.
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=self._env,
                process_group=0,
                creationflags=_OWN_GROUP,
            )
        self._fresh.append(process)
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:  # its exit status will tell
            process.stdin.write(text.encode())
        return process

    def learn(self, settings: Settings, process: Process) -> None:
        """What a run imported on its way, later runs of its kind find imported."""
        if isinstance(process, Forked):
            self._late_imports.setdefault(_kind(settings), process.imported)

    def close(self) -> None:
        """End all that still runs."""
        self._servers.close()
        for process in self._fresh:
            process.terminate()
        for process in self._fresh:
            process.wait()


def _can_fork(settings: Settings) -> bool:
    """The other engines spend their time on processes of their own."""
    return forkserver.AVAILABLE and settings.engine == "inprocess"


def _preparation(settings: Settings) -> tuple[Call, ...]:
    return (_IMPORT, *_COMMON), (f"{_WORKER}:preload", settings.model.name)


def _kind(settings: Settings) -> str:
    """Names and switches decide what a run imports. Numbers, and its site, do not."""
    keys = flatten(settings.model_dump(exclude={"site", "mode"}))
    return repr({key: value for key, value in keys.items() if isinstance(value, str | bool)})
