"""One run in a process of its own, so that its memory figure is its own and a crash is too.

Standard input gives the job as one line of JSON. It then stays open while the parent lives.
"""

import json
import os
import sys
import threading
from pathlib import Path

from flsuite.flower.engines import execute
from flsuite.resolve import flatten, parse


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    execute(parse(flatten(job["settings"])), Path(job["out"]), job["cores"])


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
