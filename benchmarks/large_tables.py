"""A large table of numbers from the file to the report, beside pandas and scikit-learn.

    python benchmarks/large_tables.py

Each figure is of a whole command with all its processes, their imports included, and each run of
flsuite begins with an empty cache. The packages are compiled to bytecode first, as pip does.
Memory is the peak of the sum over the processes. The commands take turns, and the median counts.
"""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from flsuite.system.processes.metering import hardware

COLUMNS = 20
REPEATS = {300_000: 5, 1_000_000: 1}  # by rows
STUDY = 'seeds = [0]\ndata.path = "table.csv"\nmodel.name = "logistic"\n'
SCRIPT = """
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

x = pd.read_csv("table.csv")
y = x.pop("label")
x, held_x, y, held_y = train_test_split(x, y, test_size=0.2, random_state=0)
print(roc_auc_score(held_y, LogisticRegression().fit(x, y).predict_proba(held_x)[:, 1]))
"""
READ = "import pathlib; from flclassificationdata.readers.tables import read_table as read"
COMMANDS = {
    "pandas and scikit-learn": ["-c", SCRIPT],
    "flsuite run": ["-m", "flsuite", "run", "study.toml", "--out", "{}/out", "--cores", "1"],
    "flsuite predict": ["-m", "flsuite", "predict", "{}/out/latest/federated", "table.csv"],
    "reading, by pyarrow": ["-c", "import pyarrow.csv as c; c.read_csv('table.csv').to_pandas()"],
    "reading, by flsuite": ["-c", f"{READ}; read(pathlib.Path('table.csv'))"],
}


def write_table(path: Path, rows: int) -> None:
    """Normal numbers with four decimals, and a label that follows a logistic model."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, COLUMNS))
    labels = x @ random.normal(size=COLUMNS) / 3 + random.logistic(size=rows) > 0
    header = ",".join([*(f"x{number}" for number in range(COLUMNS)), "label"])
    np.savetxt(path, np.c_[x, labels], ["%.4f"] * COLUMNS + ["%d"], ",", header=header, comments="")


def measure(arguments: list[str], folder: str, scratch: str) -> list[float]:
    """CPU seconds, wall seconds, and peak memory in MB."""
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, *(own.replace("{}", scratch) for own in arguments)],
        cwd=folder,
        env=os.environ | {"FLSUITE_CACHE": f"{scratch}/cache", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(own.memory_info().rss for own in family))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{arguments} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [cpu, time.perf_counter() - start, peak / 1e6]


def main() -> None:
    for package in Path(__file__).resolve().parents[1].glob("fl*"):
        compileall.compile_dir(package, quiet=1)
    print(hardware())
    for rows, repeats in REPEATS.items():
        figures = []
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "table.csv"), rows)
            Path(folder, "study.toml").write_text(STUDY)
            for _ in range(repeats):
                with tempfile.TemporaryDirectory() as scratch:
                    figures.append([measure(own, folder, scratch) for own in COMMANDS.values()])
        medians = np.median(figures, axis=0)
        print(f"\n{f'{rows:,} rows':<26}   CPU s  x script   wall s  x script  peak MB")
        for name, (cpu, wall, peak) in zip(COMMANDS, medians, strict=True):
            ratios = cpu / medians[0][0], wall / medians[0][1]
            print(f"{name:<26}{cpu:8.2f}{ratios[0]:10.1f}{wall:9.2f}{ratios[1]:10.1f}{peak:9.0f}")


if __name__ == "__main__":
    main()
