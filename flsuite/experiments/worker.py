"""One run in a process of its own, so that its memory figure is its own and a crash is too.

The process is a fork of a server that has done the run's imports. Where that cannot be, it is
this module, which reads the job from standard input.
"""

import json
import os
import sys
from pathlib import Path

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.resolve import data_digest
from flclassificationdata.storage.cache import code_digest
from flclassificationdata.storage.orphans import end_with_parent
from flsuite.classifier import family
from flsuite.experiments.launch import execute
from flsuite.flower import projects
from flsuite.protocol.proposals import edition_of
from flsuite.resolve import flatten, parse
from flsuite.store import identity
from flsuite.system.processes.children import exit_on_sigterm
from flsuite.system.processes.forkserver import import_all


def preload(model_name: str) -> None:
    """In a fork server: what every run of the classifier would do before it sees any data."""
    classifier = family(model_name).classifier.partition(":")[0]
    projects.apps(projects.package_of(model_name))
    import_all(classifier)
    identity.versions(model_name)
    code_digest()


def work(text: str) -> int:
    """Carry out a job, given as JSON, and return the exit status."""
    job = json.loads(text)
    settings = parse(flatten(job["settings"]))
    os.environ["LOKY_MAX_CPU_COUNT"] = str(job["cores"])
    if settings.engine == "docker":  # its containers would outlive it
        exit_on_sigterm()
    end_with_parent(job["study"])
    try:
        rows = data_digest(settings.data) + edition_of(job["marks"] or {})
        if identity.run_name(settings, rows) != job["run"]:
            raise RunError("the code or the data changed while the study ran: run it again")
        execute(settings, Path(job["out"]), job["cores"], job["marks"])
    except (RunError, InputError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    # Read whole, and first: on Windows, a thread that waits on the pipe keeps SciPy from loading.
    sys.exit(work(sys.stdin.read()))
