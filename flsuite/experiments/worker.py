"""A process that carries out runs, one after another. A crash loses only the run that it hits.

Each job is a line of JSON on standard input. After a run the worker says "ready" and the run's
status, unless it is no longer as good as a fresh one. Then it ends, with that status.
"""

import gc
import json
import logging
import os
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.resolve import data_digest
from flclassificationdata.storage.orphans import end_with_parent
from flsuite.data.loading import share_datasets
from flsuite.experiments.launch import execute, execute_app
from flsuite.flower import apps
from flsuite.protocol.proposals import edition_of
from flsuite.resolve import flatten, parse
from flsuite.resolve.app import AppSettings
from flsuite.store import identity
from flsuite.system import user_code
from flsuite.system.processes import metering
from flsuite.system.processes.children import exit_on_sigterm

_LONG_S = 30.0  # beside such a run a fresh process costs little, and its heap may have grown
_THREADS_END_S = 0.1


def main() -> int:
    # Neither pipe stays where a user's code would meet it. Jobs are read between runs only: on
    # Windows, a thread that waits on a pipe keeps SciPy from loading.
    jobs, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    end_with_parent(int(sys.argv[1]))
    gc.set_threshold(10_000)
    for library in sys.argv[2:]:
        import_module(library)
    own_threads = set(threading.enumerate())
    gc.freeze()  # or each collection would walk the libraries
    share_datasets()
    status = 0
    for number, job in enumerate(map(json.loads, jobs)):
        start = time.monotonic()
        if job["measured"]:
            share_datasets()
        if number:
            metering.begin_another_run(measured=job["measured"])
        _log_to(job["log"])
        try:
            _carry_out(job)
            status = 0
        except (RunError, InputError) as error:  # in a sweep of rates, some diverge
            print(error, file=sys.stderr)
            status = 1
        is_short = time.monotonic() < start + _LONG_S
        is_clean = job["settings"]["engine"] == "inprocess" and "app" not in job["settings"]
        if not (is_short and is_clean and _only(own_threads)) or (status and _has_used_gpu()):
            break
        apps.forget_nodes()
        user_code.forget_modules()
        _log_to(os.devnull)
        if job["measured"] or status:  # it may have imported more, or left files open
            gc.collect()
            gc.freeze()
        replies.write(b"ready %d\n" % status)
    return status


def _has_used_gpu() -> bool:
    """An error there lasts as long as the process."""
    return "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()


def _carry_out(job: dict[str, Any]) -> None:
    folder, os.environ["LOKY_MAX_CPU_COUNT"] = Path(job["log"]).parent, str(job["cores"])
    if "app" in job["settings"]:
        execute_app(AppSettings.model_validate(job["settings"]), folder, job["cores"])
        return
    settings = parse(flatten(job["settings"]))
    if settings.engine == "inprocess":  # a run that goes well then leaves no log
        logging.getLogger("flwr").setLevel(logging.WARNING)
    elif settings.engine == "docker":  # its containers would outlive it
        exit_on_sigterm()
    rows = data_digest(settings.data) + edition_of(job["marks"] or {})
    if identity.run_name(settings, rows) != folder.name:
        raise RunError("the code or the data changed while the study ran: run it again")
    execute(settings, folder.parents[1], job["cores"], job["marks"])


def _log_to(path: str) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    with Path(path).open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _only(threads: set[threading.Thread]) -> bool:
    """Whether no other is left: that of a site which hangs, or of a pool of processes."""
    last_call = time.monotonic() + _THREADS_END_S
    while set(threading.enumerate()) - threads and time.monotonic() < last_call:
        time.sleep(0.001)
    return set(threading.enumerate()) <= threads


if __name__ == "__main__":
    sys.exit(main())
