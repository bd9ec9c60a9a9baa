"""What secure aggregation and shared noise cost at 100 sites, in an in-process run on one core.

The run is Naive Bayes on `credit`. With `--tfidf ROUNDS` it is private logistic regression on the
tf-idf of `enron`. "With messages", each site masks for itself and draws its own share of the noise,
as a real one does, which the engine otherwise spares it (docs/guides/engines.md).
"""

import argparse
import gc
import logging
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from flsuite.experiments.launch import execute
from flsuite.resolve import parse, resolve
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import hardware

BAYES = {"data.name": "credit", "data.clients": 100, "model.name": "naive-bayes"}
TFIDF = {"data.name": "enron", "data.clients": 100, "data.features": "tfidf"}
SHARED = {"model.name": "logistic", "privacy.epsilon": 1.0, "privacy.noise": "shared"}
MESSAGES = ", with messages"
MASKS = {"unmasked": False, "pairwise": "pairwise", f"pairwise{MESSAGES}": "pairwise"}


def measure(name: str, study: dict[str, Any]) -> tuple[float, float, float, float]:
    """The run's wall time as it reports it, the CPU time with its start, that of its sites, F1."""
    settings = resolve(parse(study))
    messages = patch("flsuite.flower.engines.direct.is_direct", return_value=False)
    with tempfile.TemporaryDirectory() as out, messages if MESSAGES in name else nullcontext():
        start = time.process_time()
        execute(settings, Path(out), 1)
        seconds, record = time.process_time() - start, RunRecord.load(*Path(out).glob("runs/*"))
    return record.totals.wall_s, seconds, record.totals.train_cpu_s, record.scores.f1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tfidf", type=int, metavar="ROUNDS")
    rounds, repeats = parser.parse_args().tfidf, 3
    studies = {name: BAYES | {"secagg": own} for name, own in (MASKS | {"SecAgg+": True}).items()}
    if rounds:
        names, repeats = ["shared noise", f"shared noise{MESSAGES}"], 1
        studies = dict.fromkeys(names, TFIDF | SHARED | {"rounds": rounds})
    logging.disable(logging.INFO)
    measure("", next(iter(studies.values())) | {"rounds": 1})  # imports and the data's cache
    gc.freeze()  # as the worker of a study does
    print(hardware())
    print(f"{'':30}wall s          CPU s          sites' CPU s   F1")
    first = None
    for name, study in studies.items():
        runs = [measure(name, study) for _ in range(repeats)]
        wall, cpu, sites, f1 = map(median, zip(*runs, strict=True))
        first = first or (wall, cpu)
        print(
            f"{name:<29}{wall:7.2f}{wall / first[0]:6.1f} x{cpu:7.2f}{cpu / first[1]:6.1f} x"
            f"{sites:13.2f}{f1:9.4f}"
        )


if __name__ == "__main__":
    main()
