"""`engine = "simulation"`: Flower's simulation runtime, on a SuperLink of the run's own.

Call this inside `flsuite offline`, which keeps Ray off the network and ends Flower's processes.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from flclassificationdata.errors import RunError
from flsuite.system.processes import children


def run_simulation(
    project: Path, config: Mapping[str, str], nodes: int, cores: int, cluster: str | None
) -> None:
    """Run the Flower project in the folder `project` to its end. On a `cluster`, use all cores."""
    with tempfile.TemporaryDirectory(prefix="flsuite-", ignore_cleanup_errors=True) as name:
        home, port = Path(name), children.free_port()
        connection = {"address": f"127.0.0.1:{port}", "insecure": True}
        links = {"superlink": {"default": "own", "own": connection}}
        (home / "config.toml").write_text(tomli_w.dumps(links), encoding="utf-8")
        (home / "run.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
        env = os.environ | {"FLWR_HOME": name, "RAY_TMPDIR": name, "RAY_ADDRESS": cluster or ""}

        def flwr(*arguments: str) -> dict[str, Any]:
            # flwr exits 0 on most failures, so only its JSON tells.
            command = ["flwr", *arguments, "--format", "json"]
            done = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=False)
            result: dict[str, Any] = json.loads(done.stdout or "{}")
            if not result.get("success"):
                raise RunError(f"flwr {arguments[0]} failed: {result.get('error-message')}")
            return result

        command = ["flower-superlink", "--insecure", "--simulation", "--port", str(port)]
        with children.running(command, env=env) as link:
            children.await_port(port, link, "the SuperLink")
            resources = f"num-supernodes={nodes} client-resources-num-cpus=1"
            if not cluster:
                resources += f" init-args-num-cpus={min(cores, nodes)}"
            options = ["--run-config", str(home / "run.toml"), "--federation-config", resources]
            run_id = flwr("run", str(project), *options)["run-id"]
            subprocess.run(["flwr", "log", run_id, "--stream"], env=env, check=False)
            (run,) = flwr("list", "--run-id", run_id)["runs"]
            if run["status"] != "finished:completed":
                raise RunError(f"Flower's run is {run['status']}: {run['status-details']}")
