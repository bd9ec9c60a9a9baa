"""A deployed round beside a stock Flower train-and-evaluate round, and under pairwise masks.

All train the default LSTM on Enron's six sites from prepared rows, one thread a site, over TLS
with node authentication on loopback. The stock side is Flower's SuperLink, SuperNodes and FedAvg.
With the argument `masks`, it is left out, and the other two take turns.

With `--release CHECKOUT`, a bare round is timed instead, here and in that checkout in turns:
logistic regression on four rows at each of six sites. `masks` then turns SecAgg+ on.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median, quantiles

import psutil
import tomli_w

from flclassificationdata.prepared import shards
from flsuite.data.loading import load_dataset
from flsuite.deploy import bundles, keys, serving
from flsuite.experiments.launch import execute
from flsuite.flower.engines import superlink
from flsuite.resolve import parse, resolve
from flsuite.store.records import RunRecord
from flsuite.system.processes import children
from flsuite.system.processes.metering import hardware

ROUNDS = 3
STUDY = {"data.name": "enron", "model.name": "lstm", "engine": "deployment", "rounds": ROUNDS}
BARE = """
engine = "deployment"
data = {name = "breast-cancer", clients = 6, fraction = 0.05}
model = {name = "logistic"}
strategy = "fedavg"
"""
BARE_WAYS = {"plain": ["rounds=16"], "masks": ["rounds=8", "secagg=true"]}
WARM_UP = 3  # rounds
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def ours(folder: Path, keys: dict[str, object] | None = None) -> list[float]:
    execute(resolve(parse(STUDY | (keys or {}))), folder, 1)
    return [entry.wall_s for entry in RunRecord.load(*folder.glob("runs/*")).rounds]


def pairwise(folder: Path) -> list[float]:
    return ours(folder, {"secagg": "pairwise"})


def stock(folder: Path) -> list[float]:
    dataset, port = load_dataset(resolve(parse(STUDY))), children.free_port()
    server = folder / "server"
    bundles.write(folder, dataset.sites, "127.0.0.1", port)
    shards.write_for_server(server / "shard", dataset)
    link = serving.link_to(server, port)
    connection = {"own": {"address": link.address, "root-certificates": link.ca}, "default": "own"}
    (folder / "config.toml").write_text(tomli_w.dumps({"superlink": connection}))
    os.environ["FLWR_HOME"] = str(folder)

    with ExitStack() as stack:
        command = ["flower-superlink", "--enable-supernode-auth", "--port", str(port)]
        command += ["--ssl-ca-certfile", link.ca, "--ssl-certfile", str(server / "server.crt")]
        command += ["--ssl-keyfile", str(server / "server.key")]
        process = stack.enter_context(children.running(command, **QUIET))
        children.await_port(port, process, "the SuperLink")
        superlink.register(link, {p.stem: keys.read_public(p) for p in server.glob("nodes/*")})
        for site in dataset.sites:
            bundle = folder / "sites" / site
            shards.write_for_site(bundle / "data", dataset, site)
            command = ["flower-supernode", "--superlink", link.address]
            command += ["--root-certificates", link.ca, "--port", str(children.free_port())]
            command += ["--auth-supernode-private-key", str(bundle / "node.key")]
            command += ["--node-config", f"path='{bundle / 'data'}'"]
            stack.enter_context(children.running(command, **QUIET))
        config = f"rounds={ROUNDS} shard='{server / 'shard'}' times='{folder / 'times'}'"
        app = Path(__file__).with_name("stock_app")
        subprocess.run(["flwr", "run", app, "--stream", "-c", config], check=True)
    return json.loads((folder / "times").read_text())


def bare(checkout: Path, changes: list[str]) -> tuple[list[float], float]:
    """Each round's wall seconds, and the CPU seconds of a round in all processes together."""
    with tempfile.TemporaryDirectory() as folder:
        (study := Path(folder, "bare.toml")).write_text(BARE)
        command = [*children.PYTHON, "flsuite", "run", str(study), "--out", folder]
        command += [f"--set={change}" for change in changes]
        env = {"PYTHONPATH": str(checkout), "FLSUITE_CACHE": f"{folder}/cache"}
        cpu_s: dict[int, float] = {}  # at the end of some rounds
        with children.running(command, env=env, **QUIET) as process:
            while process.poll() is None:
                with suppress(StopIteration, OSError, ValueError, psutil.Error):
                    progress = next(Path(folder).glob("runs/*/progress")).read_text()
                    done, total = map(int, progress.split())
                    if WARM_UP <= done < total and done not in cpu_s:
                        tree = psutil.Process(process.pid).children(recursive=True)
                        cpu_s[done] = sum(sum(each.cpu_times()[:2]) for each in tree)
                time.sleep(0.03)
        rounds = RunRecord.load(*Path(folder).glob("runs/*")).rounds
    first, last = min(cpu_s), max(cpu_s)
    wall_s = [entry.wall_s for entry in rounds if entry.round > WARM_UP]
    return wall_s, (cpu_s[last] - cpu_s[first]) / (last - first)


def beside(release: Path, way: str) -> None:
    checkouts = {"this": Path(__file__).resolve().parent.parent, "release": release}
    print(hardware())
    walls, cpus = defaultdict(list), defaultdict(list)
    for name in ("this", "release", "release", "this"):
        wall_s, cpu_s = bare(checkouts[name], BARE_WAYS[way])
        walls[name] += wall_s
        cpus[name].append(cpu_s)
        load = os.getloadavg()[0]
        print(f"{name:<8}{median(wall_s):6.2f} s, {cpu_s:.2f} CPU s, load {load:.1f}", flush=True)
    for name in checkouts:
        low, middle, high = quantiles(walls[name])
        print(
            f"{name:<8}{middle:6.2f} s a round (quartiles {low:.2f} and {high:.2f}), "
            f"{middle / median(walls['release']):.2f} x; {median(cpus[name]):.2f} CPU s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", choices=["masks"])
    parser.add_argument("--release", type=Path, help="a checkout of an earlier release")
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    if options.release:
        beside(options.release.resolve(), options.only or "plain")
        return
    ways = [ours, pairwise, pairwise, ours] if options.only else [stock, ours, pairwise]
    seconds = defaultdict(list)
    for way in ways:
        with tempfile.TemporaryDirectory() as folder:
            seconds[way.__name__] += way(Path(folder))
    print(hardware())
    for name, times in seconds.items():
        share = median(times) / median(seconds[ways[0].__name__])
        print(
            f"{name:<8}{median(times):7.1f} s a round {share:6.2f} x", [round(t, 1) for t in times]
        )


if __name__ == "__main__":
    main()
