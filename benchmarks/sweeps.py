"""The share of a sweep of small networks that is no training, from a cold cache, with `--cores 1`.

    python benchmarks/sweeps.py [--release CHECKOUT] [--main-table] [--repeats N]

The whole command is timed by the clock, and its training is the sum of the runs' `train_cpu_s`.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from small_runs import HERE, flsuite

from flsuite.system.processes.metering import hardware

NETWORK = """\
from torch import nn

def Network(shape, classes):
    return nn.Sequential(nn.Linear(shape[0], 16), nn.ReLU(), nn.Linear(16, classes))
"""
SWEEP = """\
seeds = [0, 1, 2]
rounds = 20
data.clients = 5
model.name = "torch"
model.module = "network.py:Network"
model.learning_rate = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3]
"""


def timed(checkout: Path, study: Path | str) -> tuple[int, float, float]:
    """The runs of a study or of the sweep on a data set, the seconds in all, and their training."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        if isinstance(study, str):
            (home / "network.py").write_text(NETWORK)
            (home / "sweep.toml").write_text(f'data.name = "{study}"\n{SWEEP}')
            study = home / "sweep.toml"
        wall_s, _ = flsuite(checkout, home, "run", study)
        runs = [json.loads(path.read_bytes()) for path in home.glob("out/**/runs/*/run.json")]
    return len(runs), wall_s, sum((run["totals"] or {}).get("train_cpu_s", 0) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    parser.add_argument("--main-table", action="store_true", help="that scenario too, once")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = {data: (HERE.parent, data, options.repeats) for data in ("breast-cancer", "digits")}
    if options.release:
        cases |= {f"{name}, release": (options.release, *own[1:]) for name, own in cases.items()}
    if options.main_table:
        cases["main-table"] = HERE.parent, HERE.parent / "scenarios/main-table.toml", 1
    print(hardware())
    for name, (checkout, study, repeats) in cases.items():
        turns = [timed(checkout, study) for _ in range(repeats)]
        runs, wall_s, training_s = map(median, zip(*turns, strict=True))
        print(
            f"{name:<24}{runs:4.0f} runs {wall_s:7.1f} s, of which {training_s:6.1f} s train: "
            f"{1 - training_s / wall_s:.0%} is outside",
            flush=True,
        )


if __name__ == "__main__":
    main()
