"""Wall and CPU seconds of whole commands whose runs are small. Linux only.

python benchmarks/study_startup.py [--release CHECKOUT] [--repeats N]

CPU is that of the whole process tree. Each checkout has a cache of its own, which a first command
fills, untimed; it also compiles the checkout's modules. Every timed command starts with no results.
"""

import argparse
import csv
import ctypes
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from flsuite.system.processes.metering import hardware

STUDY = """\
seeds = [0, 1, 2]
rounds = 10
model.name = "logistic"
data.name = "breast-cancer"
data.clients = 5

[[arms]]
name = "local"
mode = "local"

[[arms]]
name = "central"
mode = "central"

[[arms]]
name = "federated"
"""
PR_SET_CHILD_SUBREAPER = 36


def measure(checkout: Path, home: Path, arguments: list[str]) -> tuple[float, float, float, int]:
    """Wall seconds, CPU seconds, the runs' median peak memory in MB, and their count."""
    out = Path(tempfile.mkdtemp(dir=home))
    command = [sys.executable, "-P", "-m", "flsuite", *arguments, "--out", str(out)]
    env = os.environ | {"PYTHONPATH": str(checkout), "FLSUITE_CACHE": str(home / "cache")}
    cpu_s, start = children_cpu_s(), time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    wall_s = time.perf_counter() - start
    with suppress(ChildProcessError):  # orphans count too
        while True:
            os.wait()
    with (out / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        peaks = [float(row["peak_rss_mb"]) for row in csv.DictReader(file)]
    return wall_s, children_cpu_s() - cpu_s, median(peaks), len(peaks)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    checkouts = {"this": Path(__file__).resolve().parent.parent}
    if options.release:
        checkouts["release"] = options.release.resolve()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    print(hardware())

    with tempfile.TemporaryDirectory() as scratch:
        study = Path(scratch, "small.toml")
        study.write_text(STUDY)
        homes = {name: Path(tempfile.mkdtemp(dir=scratch)) for name in checkouts}
        for name, checkout in checkouts.items():
            for data in ("breast-cancer", "digits"):
                keys = ["seeds=[0]", "mode=central", f"data.name={data}"]
                measure(checkout, homes[name], ["run", str(study), *(f"--set={k}" for k in keys)])

        for title, arguments in {"small study": ["run", str(study)], "demo": ["demo"]}.items():
            taken = [  # in turns, so that a busy spell falls on both
                [measure(checkout, homes[name], arguments) for name, checkout in checkouts.items()]
                for _ in range(options.repeats)
            ]
            rows = [[median(f) for f in zip(*own, strict=True)] for own in zip(*taken, strict=True)]
            for name, (wall_s, cpu_s, peak_mb, runs) in zip(checkouts, rows, strict=True):
                print(
                    f"{title:<12}{name:<8}{runs:3.0f} runs {wall_s:7.1f} s wall {cpu_s:7.1f} s CPU "
                    f"{peak_mb:5.0f} MB a run",
                    flush=True,
                )
            if options.release:
                wall, cpu = (rows[0][k] / rows[1][k] for k in range(2))
                print(f"{title:<12}{wall:.2f} of the release's wall time, {cpu:.2f} of its CPU")


if __name__ == "__main__":
    main()
