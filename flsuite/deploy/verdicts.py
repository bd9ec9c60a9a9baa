"""Has a running site train alone between runs, in a process of its own.

What that costs depends on the rows, so it gives way to any run, whose replies it might delay.
"""

import multiprocessing
import os
import subprocess
import threading
import time
from pathlib import Path

from flsuite.site.received import models
from flsuite.system.processes.children import PYTHON

_IDLE_S, _WORKING_S = 0.5, 0.05


def watch(state: Path) -> None:
    """A job that kills its process is tried again only after another run, or a restart."""

    def work() -> None:
        tried: set[models.ReceivedModel] = set()
        while True:
            if not _in_a_run() and (jobs := set(models.entries(state, ".job"))) - tried:
                tried = jobs if _train_alone(state) else set()
            time.sleep(_IDLE_S)

    threading.Thread(target=work, daemon=True).start()


def _train_alone(state: Path) -> bool:
    """False if a run cut it short."""
    command = [*PYTHON, "flsuite.deploy.alone", str(state), str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if _in_a_run():
                process.kill()
                return False
            time.sleep(_WORKING_S)
    return True


def _in_a_run() -> bool:
    """Each run's app is a child of the SuperNode."""
    return bool(multiprocessing.active_children())
