"""The mail study's federated arms, in this checkout and in an earlier release's.

python benchmarks/mail_study.py CHECKOUT

One seed, and five rounds of the LSTM. Each checkout prepares the data for itself.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from flsuite.system.processes.metering import hardware

STUDY = """\
data.name = "enron"
arms = [
    { name = "lstm", model.name = "lstm", rounds = 5, device = "cpu" },
    { name = "naive-bayes", model.name = "naive-bayes" },
    { name = "forest", model.name = "forest", model.depth = 16 },
]
"""


def main() -> None:
    print(hardware())
    for name, checkout in {"this": Path(__file__).parents[1], "release": Path(sys.argv[1])}.items():
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "study.toml").write_text(STUDY)
            env = os.environ | {"PYTHONPATH": str(checkout.resolve()), "FLSUITE_CACHE": "cache"}
            command = [sys.executable, "-P", "-m", "flsuite", "run", "study.toml", "--out", "out"]
            if (checkout / "fl_forest" / "shrinkage.py").exists():  # so that the forests are equal
                command += ["--set", "forest:model.shrinkage=0"]
            before = os.times()
            subprocess.run(command, env=env, cwd=scratch, check=True, capture_output=True)
            wall_s = os.times().elapsed - before.elapsed
            with Path(scratch, "out", "summary.csv").open(newline="") as file:
                for row in csv.DictReader(file):
                    f1, cpu_s, peak = (float(row[k]) for k in ("f1", "train_cpu_s", "peak_rss_mb"))
                    print(
                        f"{name:<8}{row['arm']:<12} F1 {f1:.6f} {cpu_s:6.2f} s of training CPU "
                        f"{peak:5.0f} MB {row['bytes_sent']:>8} bytes sent"
                    )
            print(f"{name:<8}{wall_s:.0f} s in all, with the data's preparation", flush=True)


if __name__ == "__main__":
    main()
