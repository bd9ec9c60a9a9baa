"""What a round costs when there is next to nothing to compute: in-process beside Flower on Ray.

Both engines run the same apps: six sites, each with logistic regression on four rows.
"""

import tempfile
from pathlib import Path
from statistics import median

from flsuite.cli.parser import main as flsuite
from flsuite.store.results import load_results
from flsuite.system.processes.metering import hardware

STUDY = """
rounds = 60
engine = ["inprocess", "simulation"]
data = {name = "breast-cancer", clients = 6, fraction = 0.05}
model = {name = "logistic"}
strategy = "fedavg"
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        study = Path(name, "overhead.toml")
        study.write_text(STUDY)
        if flsuite(["run", str(study), "--out", name]):
            raise SystemExit("a run failed")
        seconds = {
            entry.record.settings["engine"]: median(r.wall_s for r in entry.record.rounds[5:])
            for entry in load_results(Path(name)).entries
        }
    print(hardware())
    for engine, wall in seconds.items():
        print(f"{engine:<12}{1000 * wall:8.1f} ms a round {wall / seconds['inprocess']:7.1f} x")


if __name__ == "__main__":
    main()
