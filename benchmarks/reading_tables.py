"""CPU time and peak memory of reading a CSV file of numbers, beside pandas.read_csv.

    python benchmarks/reading_tables.py [CHECKOUT]

CHECKOUT is the folder of an earlier release, which is then measured too. Each figure comes from a
fresh process with an empty cache. `prepare` is all that a study does from the file to its cached
arrays: reading, hashing, typing the columns, splitting and encoding. The time is that of the call,
after one on a tiny file has imported the libraries. Peak memory is that of the whole process.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from flsuite.system.processes.metering import hardware

SHAPES = [(300_000, 20), (200, 5_000)]
REPEATS = 3  # the median counts; an earlier release is measured once
AT_ONCE = 3  # processes; CPU time does not count their waiting

# The second name of each import is that of the first release.
JOBS = {
    "read_csv": ("from pandas import read_csv", "read_csv(path)"),
    "read_table": (
        "read_table = first('readers.tables', 'tables').read_table",
        "read_table(path)",
    ),
    "prepare": (
        "prepare = first('prepared.simulated', 'prepare').prepare\n"
        "DataSettings = first('settings').DataSettings",
        "prepare(DataSettings(path=str(path)), 0, sequences=False)",
    ),
}
CHILD = """
import importlib, pathlib, sys, time
def first(*names):
    for name in names:
        if pathlib.Path("flclassificationdata", name.split(".")[0]).exists() or name == names[-1]:
            return importlib.import_module("flclassificationdata." + name)
{0}
for path in map(pathlib.Path, sys.argv[1:]):
    start = time.process_time()
    {1}
seconds = time.process_time() - start
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print([seconds, int(status["VmHWM"].split()[0]) / 1024])
"""


def write_table(path: Path, rows: int, columns: int) -> None:
    """Normal numbers with four decimals, and a label."""
    random = np.random.default_rng(0)
    cells = np.column_stack([random.normal(size=(rows, columns)), random.integers(2, size=rows)])
    header = ",".join([*(f"x{number}" for number in range(columns)), "label"])
    np.savetxt(path, cells, ["%.4f"] * columns + ["%d"], ",", header=header, comments="")


def measure(checkout: Path, job: str, path: Path) -> list[float]:
    """CPU seconds, and peak RSS in MiB."""
    with tempfile.TemporaryDirectory() as cache:
        write_table(tiny := Path(cache, "tiny.csv"), 100, 2)
        output = subprocess.check_output(
            [sys.executable, "-c", CHILD.format(*JOBS[job]), tiny, path],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout), "FLSUITE_CACHE": cache},
        )
    return json.loads(output)


def main(earlier: Path | None) -> None:
    here = Path(__file__).resolve().parents[1]
    cases = [("pandas", here, "read_csv", REPEATS)]
    for job in ("read_table", "prepare"):
        cases.append(("this version", here, job, REPEATS))
        if earlier:
            cases.append(("earlier release", earlier, job, 1))
    print(hardware())
    for rows, columns in SHAPES:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(AT_ONCE) as pool:
            write_table(path := Path(folder, "numbers.csv"), rows, columns)
            runs = [
                [pool.submit(measure, checkout, job, path) for _ in range(repeats)]
                for _, checkout, job, repeats in cases
            ]
            medians = [np.median([run.result() for run in own], axis=0) for own in runs]
            print(f"\n{rows:,} rows x {columns:,} columns, {path.stat().st_size / 2**20:.0f} MiB")
        print(f"{'':<28}{'CPU s':>8}{'x pandas':>10}{'peak MiB':>10}")
        for (name, _, job, _), (seconds, peak) in zip(cases, medians, strict=True):
            print(f"{job:<12}{name:<16}{seconds:8.2f}{seconds / medians[0][0]:10.1f}{peak:10.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else None)
