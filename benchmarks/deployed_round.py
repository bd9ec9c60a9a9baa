"""A deployed round beside a stock Flower train-and-evaluate round.

Both train the default LSTM on Enron's six sites from prepared rows, one thread a site, over TLS
with node authentication on loopback. The stock side is Flower's SuperLink, SuperNodes and FedAvg.
"""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import tomli_w

from flclassificationdata import shards
from flsuite import processes
from flsuite.deploy import bundles, keys, serving
from flsuite.experiments.engines import execute
from flsuite.flower import superlink
from flsuite.holdings import load_dataset
from flsuite.metering import hardware
from flsuite.records import RunRecord
from flsuite.resolve import parse, resolve

ROUNDS = 3
STUDY = {"data.name": "enron", "model.name": "lstm", "engine": "deployment", "rounds": ROUNDS}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def ours(folder: Path) -> list[float]:
    execute(resolve(parse(STUDY)), folder, 1)
    return [entry.wall_s for entry in RunRecord.load(*folder.glob("runs/*")).rounds]


def stock(folder: Path) -> list[float]:
    dataset, port = load_dataset(resolve(parse(STUDY))), processes.free_port()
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
        process = stack.enter_context(processes.running(command, **QUIET))
        processes.await_port(port, process, "the SuperLink")
        superlink.register(link, {p.stem: keys.read_public(p) for p in server.glob("nodes/*")})
        for site in dataset.sites:
            bundle = folder / "sites" / site
            shards.write_for_site(bundle / "data", dataset, site)
            command = ["flower-supernode", "--superlink", link.address]
            command += ["--root-certificates", link.ca, "--port", str(processes.free_port())]
            command += ["--auth-supernode-private-key", str(bundle / "node.key")]
            command += ["--node-config", f"path='{bundle / 'data'}'"]
            stack.enter_context(processes.running(command, **QUIET))
        config = f"rounds={ROUNDS} shard='{server / 'shard'}' times='{folder / 'times'}'"
        app = Path(__file__).with_name("stock_app")
        subprocess.run(["flwr", "run", app, "--stream", "-c", config], check=True)
    return json.loads((folder / "times").read_text())


def main() -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    seconds = {}
    for way in (stock, ours):
        with tempfile.TemporaryDirectory() as folder:
            seconds[way.__name__] = way(Path(folder))
    print(hardware())
    for name, times in seconds.items():
        share = median(times) / median(seconds["stock"])
        print(
            f"{name:<6}{median(times):7.1f} s a round {share:6.2f} x", [round(t, 1) for t in times]
        )


if __name__ == "__main__":
    main()
