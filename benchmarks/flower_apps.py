"""Unchanged Flower apps of ten clients, under Flower's own simulation and as a study's `app`.

    flsuite offline python benchmarks/flower_apps.py [ROUNDS] [REPEATS]

Each app in quickstarts/ writes its own metrics and its own clock at each round to a file, so both
sides are timed by the same code. A round's time is the median without the first round, which holds
the imports. Flower gets a worker for each core, twice its default, and flsuite one core.
"""

import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import flsuite
from flsuite.experiments.launch import OFFLINE
from flsuite.system.processes.metering import cores, hardware

CLIENTS = 10
APPS = Path(__file__).resolve().with_name("quickstarts")
SIMULATE = """if True:
    import json, pathlib, sys
    from flsuite.flower.engines.simulation import run_simulation
    run_simulation(pathlib.Path(sys.argv[1]), *json.loads(sys.argv[2]), None)
"""


def under_flower(app: Path, config: dict[str, object], folder: Path) -> list[dict[str, float]]:
    """`flwr run` on the app's own folder."""
    command = [
        *OFFLINE,
        sys.executable,
        "-c",
        SIMULATE,
        app,
        json.dumps([config, CLIENTS, cores()]),
    ]
    subprocess.run(command, check=True, capture_output=True, cwd=folder)
    return json.loads(Path(str(config["results"])).read_text())["metrics"]


def under_flsuite(app: Path, config: dict[str, object], folder: Path) -> list[dict[str, float]]:
    flsuite.run({"app": app, "data.clients": CLIENTS, "app_config": config}, folder / "out")
    with (folder / "out" / "rounds.csv").open() as file:
        return list(csv.DictReader(file))


def main(rounds: int = 30, repeats: int = 3) -> None:
    print(hardware())
    print(f"{CLIENTS} clients, {rounds} rounds, medians of {repeats} runs")
    print(f"{'':16}{'ms a round':^27}{'s a whole run':^18}{'metrics':>9}{'largest':>12}")
    print(
        f"{'app':16}" + f"{'Flower':>9}{'flsuite':>9}{'times':>9}{'Flower':>9}{'flsuite':>9}",
        end="",
    )
    print(f"{'compared':>9}{'difference':>12}")
    for app in sorted(APPS.iterdir()):
        paces, wholes, metrics = [], [], []
        for run in (under_flower, under_flsuite) * repeats:
            with tempfile.TemporaryDirectory() as name:
                file, start = Path(name, "results.json"), time.perf_counter()
                config = {"num-server-rounds": rounds, "results": str(file)}
                metrics.append(run(app, config, Path(name)))
                wholes.append(time.perf_counter() - start)
                paces.append(1000 * np.median(np.diff(json.loads(file.read_text())["clock"][1:])))
        gaps = [
            abs(float(ours[name]) - value)
            for pair in zip(metrics[::2], metrics[1::2], strict=True)
            for theirs, ours in zip(*pair, strict=True)
            for name, value in theirs.items()
        ]
        slow, fast = median(paces[::2]), median(paces[1::2])
        figures = slow, fast, slow / fast, median(wholes[::2]), median(wholes[1::2])
        shown = "".join(f"{figure:9.1f}" for figure in figures)
        print(f"{app.name:16}{shown}{len(gaps):9}{max(gaps):12.1e}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
