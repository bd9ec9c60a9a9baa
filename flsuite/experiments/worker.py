"""One run in a process of its own, so that its memory figure is its own and a crash is too.

Standard input gives the job as one line of JSON. It then stays open while the parent lives.
"""

import json
import os
import sys
import threading
from pathlib import Path

from flclassificationdata import catalog
from flsuite.flower.engines import execute
from flsuite.identity import run_name
from flsuite.resolve import flatten, parse


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    settings = parse(flatten(job["settings"]))
    if run_name(settings, catalog.digest(settings.data)) != job["run"]:
        sys.exit("the code or the data changed while the study ran: run it again")
    execute(settings, Path(job["out"]), job["cores"])


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
