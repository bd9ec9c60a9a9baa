"""One run in a process of its own, so that its memory figure is its own and a crash is too.

Standard input gives the job as one line of JSON. It then stays open while the parent lives.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from flclassificationdata import catalog
from flclassificationdata.errors import InputError
from flsuite.experiments.engines import execute
from flsuite.identity import run_name
from flsuite.processes import exit_on_sigterm
from flsuite.protocol import RunError
from flsuite.resolve import flatten, parse


def main() -> None:
    job = json.loads(sys.stdin.readline())
    settings = parse(flatten(job["settings"]))
    tidily = settings.engine == "docker"  # its containers would outlive it
    exit_on_sigterm()
    threading.Thread(target=_end_with_parent, args=[tidily], daemon=True).start()
    if run_name(settings, catalog.digest(settings.data)) != job["run"]:
        sys.exit("the code or the data changed while the study ran: run it again")
    try:
        execute(settings, Path(job["out"]), job["cores"])
    except (RunError, InputError) as error:
        sys.exit(str(error))


def _end_with_parent(tidily: bool) -> None:
    os.read(sys.stdin.fileno(), 1)
    if tidily:
        os.kill(os.getpid(), signal.SIGTERM)
    else:
        os._exit(1)


if __name__ == "__main__":
    main()
