"""Memory and record size of client-level DP on Enron, with many clients in cohorts of 200.

Each study is a command of its own. Its memory is the peak of the summed resident sizes of all its
processes, read ten times a second, so shared pages count more than once. The report is included.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from flsuite.store.results import load_results
from flsuite.system.processes.metering import hardware

STUDY = """
data = {{name = "enron", clients = {clients}, features = "hashed"}}
model.name = "logistic"
rounds = 100
cohort = 200
evaluate_every = 10
privacy = {{unit = "client", epsilon = 4.0}}
"""


def peak_mb(command: list[str]) -> float:
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit("a run failed")
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[10_000])
    given = parser.parse_args()
    print(hardware())
    for clients in given.clients:
        with tempfile.TemporaryDirectory() as name:
            study = Path(name, "devices.toml")
            study.write_text(STUDY.format(clients=clients))
            run = ["run", str(study), "--out", name, "--cores", "1"]
            peak = peak_mb([sys.executable, "-m", "flsuite", *run])
            (record,) = (entry.record for entry in load_results(Path(name)).entries)
            size = next(Path(name).glob("runs/*/run.json")).stat().st_size
        print(
            f"{clients:6,} clients: all processes {peak:4.0f} MB, the run's own "
            f"{record.totals.peak_rss_mb:4.0f} MB, run.json {size / 1e3:3.0f} kB, "
            f"F1 {record.scores.f1:.4f} at epsilon {record.privacy.epsilon:g}",
            flush=True,
        )


if __name__ == "__main__":
    main()
