"""A whole deployment on this machine, for one run: as processes, or as containers.

The experiment's data is prepared here and cut into shards, so that the scores are those of the
other engines. From then on each site has only its own rows, and the server has none.
"""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tomli_w
from filelock import FileLock

from flclassificationdata.errors import RunError
from flclassificationdata.prepared import shards
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.prepared.vertical import read_party, write_party_shard
from flclassificationdata.storage.files import cache_dir, private_folder
from flsuite.data.loading import at_server
from flsuite.deploy import bundles, compose, serving
from flsuite.flower import projects
from flsuite.flower.config import to_run_config
from flsuite.resolve.code import named_code
from flsuite.settings import Settings
from flsuite.store.identity import run_name
from flsuite.store.ledgers import ledgers_of
from flsuite.store.records import run_folder
from flsuite.store.start import copy_start
from flsuite.system.processes import children
from flsuite.vertical.model import collect, home


def in_processes(settings: Settings, out: Path) -> None:
    from flsuite.flower.engines.superlink import run_on

    port = children.free_port()
    with _stage(settings, out, port) as (stage, run, states), ExitStack() as stack:
        server = stage / "server"
        stack.enter_context(serving.superlink(server, port))
        sites = []
        for site, state in states.items():
            bundle = stage / "sites" / site
            (bundle / "state").rmdir()
            (bundle / "state").symlink_to(state)
            command = [*children.PYTHON, "flsuite", "deploy", "site", str(bundle)]
            sites.append(stack.enter_context(children.running(command)))
        for process in sites:
            stack.callback(process.terminate)  # all at once, not one after another
        run_on(
            serving.link_to(server, port),
            projects.package_of(settings.model.name),
            to_run_config(settings, out),
            {"path": str(server / "shard"), "run": run},
        )


def in_containers(settings: Settings, out: Path) -> None:
    with _stage(settings, out, bundles.PORT) as (stage, run, states):
        sources = {f"sites/{site}/state": state for site, state in states.items()}
        sources["server/results"] = run_folder(out, run)
        compose.write(stage, list(states), bundles.PORT, sources)
        job = {
            "package": projects.package_of(settings.model.name),
            "config": to_run_config(settings, Path("/tmp/out")),
            "run": run,
        }
        docker = ["docker", "compose", "--file", str(stage / compose.FILE_NAME)]
        down = [*docker, "down", "--timeout", "1", "--remove-orphans"]
        try:
            subprocess.run(down, check=False)  # what a killed run may have left
            if subprocess.run([*docker, "up", "--detach"], check=False).returncode:
                raise RunError("the containers did not start")
            inside = ["python", "-P", "-m", "flsuite.deploy.container_main", json.dumps(job)]
            with children.running([*docker, "exec", "-T", compose.SERVER, *inside]) as server:
                if server.wait():
                    subprocess.run([*docker, "logs", "--no-color", "--tail", "20"], check=False)
                    raise RunError("the run failed in the server's container")
        finally:
            subprocess.run(down, check=False)


@contextmanager
def _stage(settings: Settings, out: Path, port: int) -> Iterator[tuple[Path, str, dict[str, Path]]]:
    """A folder of bundles with fresh keys, the run's name, and each site's folder for its state.

    The folder's name follows from the run's, so that a second try finds what a killed one left.
    """
    dataset = at_server(settings, None, lambda _: None, results=out)
    run = run_name(settings, dataset.digest)
    folder = run_folder(out.resolve(), run)
    stage = (
        private_folder(cache_dir() / "rehearsals")
        / f"flsuite-{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    )
    names = dict(zip(dataset.sites, bundles.short_names(dataset.sites), strict=True))
    vertical = not isinstance(dataset, Dataset)
    states = {
        short: home(out.resolve(), number) if vertical else ledgers_of(out) / short
        for number, short in enumerate(names.values())
    }
    for place in (folder, *states.values()):
        place.mkdir(parents=True, exist_ok=True)
    with FileLock(stage.with_suffix(".lock")):
        shutil.rmtree(stage, ignore_errors=True)
        stage.mkdir(mode=0o700)
        try:
            bundles.write(stage, dataset.sites, "127.0.0.1", port)
            shards.write_for_server(stage / "server" / "shard", dataset)
            copy_start(settings, stage / "server" / "shard")
            for number, (site, short) in enumerate(names.items()):
                place = stage / "sites" / short / "data"
                if isinstance(dataset, Dataset):
                    shards.write_for_site(place, dataset, site)
                else:
                    write_party_shard(place, read_party(settings.data, number))
            _hand_out_code(settings, stage)
            yield stage, run, states
            if vertical:
                collect(folder, settings)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _hand_out_code(settings: Settings, stage: Path) -> None:
    """Each bundle gets a copy of the study's Python files, and each site lists them."""
    files = {f"code/{code.digest}/{code.path.name}": code for code in named_code(settings)}
    for bundle in (stage / "server", *(stage / "sites").iterdir()):
        for name, code in files.items():
            (bundle / name).parent.mkdir(parents=True, exist_ok=True)
            (bundle / name).write_bytes(code.source)
    listed = {"node": {"code": {name: code.digest for name, code in files.items()}}}
    for path in stage.glob("sites/*/site.toml"):
        with path.open("ab") as file:
            tomli_w.dump(listed, file)
