"""What secure aggregation costs at 100 sites, in CPU seconds of a whole in-process run.

The run is Naive Bayes on `enron`, whose data is prepared beforehand. With the argument `logistic`,
it is 60 rounds of logistic regression on 131,072 hashed words.
"""

import logging
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from flsuite.experiments.launch import execute
from flsuite.resolve import parse, resolve
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import hardware

BAYES = {"data.name": "enron", "data.clients": 100, "model.name": "naive-bayes"}
LOGISTIC = {
    "model.name": "logistic",
    "data.features": "hashed",
    "data.buckets": 2**17,
    "rounds": 60,
}
MASKS = {"unmasked": False, "pairwise": "pairwise", "SecAgg+": True}


def measure(study: dict[str, object]) -> tuple[float, float]:
    """CPU seconds, and F1."""
    settings = resolve(parse(study))
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        execute(settings, Path(out), 1)
        return time.process_time() - start, RunRecord.load(*Path(out).glob("runs/*")).scores.f1


def main() -> None:
    logging.disable(logging.INFO)
    study, names, repeats = BAYES, list(MASKS), 3
    if sys.argv[1:] == ["logistic"]:
        study, names, repeats = BAYES | LOGISTIC, names[:2], 1
    measure(study | {"rounds": 1})  # imports and the data's cache
    print(hardware())
    plain = None
    for name in names:
        runs = [measure(study | {"secagg": MASKS[name]}) for _ in range(repeats)]
        seconds = median(seconds for seconds, _ in runs)
        plain = plain or seconds
        print(f"{name:<10}{seconds:7.2f} CPU s {seconds / plain:6.1f} x   F1 {runs[0][1]:.4f}")


if __name__ == "__main__":
    main()
