"""A whole command whose runs are small, from a cold cache and with `--cores 1`.

    python benchmarks/small_runs.py FOLDER [--release CHECKOUT] [--repeats N]

FOLDER holds the four `processed.*.data` files of https://doi.org/10.24432/C52P4X. `compare` on them
is timed beside `compare_in_numpy.py` on the same splits.
CPU is that of the whole process tree.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from flclassificationdata import own
from flsuite.data.loading import load_dataset
from flsuite.experiments.study import read_study
from flsuite.system.processes.metering import hardware

HERE = Path(__file__).resolve().parent
HEART = [
    *("--label=num", "--set=data.positive=ill"),
    "--set=data.header=[age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,num]",
    '--set=data.relabel=["0=well","1=ill","2=ill","3=ill","4=ill"]',
]


def measure(arguments: list[object], env: dict[str, str] | None = None) -> tuple[float, float]:
    """Wall and CPU seconds of a Python process."""
    command = [sys.executable, "-P", *map(str, arguments)]
    cpu_s, start = children_cpu_s(), time.perf_counter()
    subprocess.run(command, env=os.environ | (env or {}), check=True, capture_output=True)
    return time.perf_counter() - start, children_cpu_s() - cpu_s


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def flsuite(checkout: Path, home: Path, *arguments: object) -> tuple[float, float]:
    env = {"PYTHONPATH": checkout, "FLSUITE_CACHE": home / "cache", "XDG_STATE_HOME": home}
    command = ["-m", "flsuite", *arguments, "--cores=1", "--out", home / "out"]
    return measure(command, {name: str(value) for name, value in env.items()})


def save_splits(study: Path, file: Path) -> None:
    runs = [run.settings for run in read_study(study, {}) if run.arm == "federated"]
    rows = own.read(Path(str(runs[0].data.path)), runs[0].data).arrays
    held_out = np.ones((len(runs), len(rows["labels"])), bool)
    for flags, dataset in zip(held_out, map(load_dataset, runs), strict=True):
        flags[dataset.row_numbers(dataset.trainers)] = False
    np.savez(file, x=rows["values"], y=rows["labels"], site=rows["sites"], held_out=held_out)


def one_turn(home: Path, folder: Path, release: Path | None) -> dict[str, tuple[float, float]]:
    times = {"compare": flsuite(HERE.parent, home / "compare", "compare", folder, *HEART)}
    save_splits(home / "compare/out/study.toml", home / "splits.npz")
    times["compare, in NumPy"] = measure([HERE / "compare_in_numpy.py", home / "splits.npz"])
    if release:
        times["compare, release"] = flsuite(release, home / "release", "compare", folder, *HEART)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--repeats", type=int, default=3)
    options, turns = parser.parse_args(), []
    for _ in range(options.repeats):  # in turns, so that a busy spell falls on all
        with tempfile.TemporaryDirectory() as home:
            turns.append(one_turn(Path(home), options.folder, options.release))
    print(hardware())
    medians = {name: [median(turn[name][k] for turn in turns) for k in (0, 1)] for name in turns[0]}
    for name, (wall_s, cpu_s) in medians.items():
        ratio = medians[name.partition(",")[0]][1] / cpu_s
        beside = f"  flsuite takes {ratio:.3g} times this CPU" if "," in name else ""
        print(f"{name:<22}{wall_s:7.2f} s wall {cpu_s:7.2f} s CPU{beside}")


if __name__ == "__main__":
    main()
