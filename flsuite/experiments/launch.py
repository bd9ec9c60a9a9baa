"""Start one run on the engine that its settings name."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from importlib import util
from pathlib import Path

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.resolve import site_names
from flsuite.classifier import family
from flsuite.flower import hosting, projects
from flsuite.flower.config import shortest_run_config, to_run_config
from flsuite.flower.engines.cluster import check_reach
from flsuite.protocol.proposals import Marks
from flsuite.resolve.app import AppSettings
from flsuite.resolve.code import named_code
from flsuite.settings import Settings
from flsuite.store import app_runs
from flsuite.store.absent import stored_settings
from flsuite.store.identity import code_version, is_plugin, package_folder
from flsuite.store.records import RunRecord
from flsuite.system import app_files
from flsuite.system.processes.children import PYTHON

OFFLINE = [*PYTHON, "flsuite", "offline"]


def check(engine: str, model_name: str, cluster: str | None = None) -> None:
    """Refuse an engine that cannot work here, before any run starts."""
    if engine == "simulation":
        if util.find_spec("ray") is None:
            raise InputError("engine 'simulation' needs Ray: install flsuite's extra [simulation]")
        _probe([*OFFLINE, sys.executable, "-c", ""], "")
        if cluster:
            check_reach(cluster)
    elif engine == "docker":
        if shutil.which("docker") is None:
            raise InputError("engine 'docker' needs the command `docker`, with Compose")
        image = os.environ.get("FLSUITE_IMAGE") or "flsuite"
        remedy = f"Build it from this source: docker build -t {image} -f docker/Dockerfile ."
        ask = f"from flsuite.store.identity import code_version as v; print(v({model_name!r}))"
        command = ["docker", "run", "--rm", "--pull", "never", image, "python", "-c", ask]
        theirs = _probe(command, f"engine 'docker' cannot run the image {image}. {remedy}\n")
        if theirs != (ours := code_version(model_name)):
            raise InputError(f"the image {image} holds flsuite {theirs}, not {ours}. {remedy}")


def execute(settings: Settings, out: Path, cores: int, marks: Marks | None = None) -> None:
    """Run the classifier's Flower project, whose ServerApp stores the run in `out`.

    Without their `marks`, the run is first proposed to its real sites.
    """
    package = projects.package_of(settings.model.name)
    config = to_run_config(settings, out)
    if settings.superlink.address:
        from flsuite.flower.engines.superlink import run_on

        run_on(
            settings.superlink,
            package,
            config,
            {} if marks is None else {"marks": json.dumps(marks)},
        )
    elif settings.deployed:
        from flsuite.deploy.rehearsal import in_containers, in_processes

        (in_containers if settings.engine == "docker" else in_processes)(settings, out)
    elif settings.engine == "simulation":
        from flsuite.flower.engines.simulation import run_simulation

        run_simulation(
            package_folder(package), config, _nodes(settings), cores, settings.ray.address
        )
    else:
        from flsuite.flower.engines.direct import is_direct
        from flsuite.flower.engines.inprocess import run_in_process

        apps = projects.apps(package)
        nodes = None if is_direct(settings, out) else _nodes(settings)
        threads = cores if cores > 1 or _may_be_late(settings) else 0
        run_in_process(apps.server, apps.client, config, nodes, threads)


def execute_app(settings: AppSettings, folder: Path, cores: int) -> None:
    """Run a user's Flower app inside the project that hosts it, which stores the run."""
    app, config = Path(settings.app), hosting.run_config(settings, folder)
    with app_files.working_copy(app, folder / app_runs.FILES):
        if app_files.digest_of(app) != settings.app_digest:
            latest = max(app_files.files_of(app), key=lambda file: file.stat().st_mtime)
            raise RunError(f"the app's files changed while the study ran: {latest} is the newest")
        if settings.engine == "deployment":
            from flsuite.deploy.app_rehearsal import in_processes

            in_processes(config, settings.nodes)
        elif settings.engine == "simulation":
            from flsuite.flower.engines.simulation import run_simulation

            run_simulation(package_folder(hosting.PACKAGE), config, settings.nodes, cores, None)
        else:
            from flsuite.flower.engines.inprocess import run_in_process

            apps = projects.apps(hosting.PACKAGE)
            run_in_process(apps.server, apps.client, config, settings.nodes, threads=0)


def _may_be_late(settings: Settings) -> bool:
    """Whether a site needs a thread, so that the server can give up on it."""
    if settings.mode != "federated":
        return False
    hurried = settings.deadline < Settings.model_fields["deadline"].default
    return hurried or bool(named_code(settings)) or is_plugin(settings.model.name)


def _nodes(settings: Settings) -> int:
    """With cohorts a node stands in for many clients, unless each needs its own for its masks."""
    sites = len(site_names(settings.data))
    return sites if settings.secagg else min(sites, settings.cohort or sites)


def plain_command(settings: Settings, out: Path) -> str:
    """The `flwr run` that does the same, in Flower's simulation or on a SuperLink of the user's."""
    if isinstance(settings, AppSettings):
        project, nodes, config = Path(settings.app), settings.nodes, dict(settings.app_config)
    else:
        project = package_folder(projects.package_of(settings.model.name))
        nodes = 0 if settings.superlink.address else _nodes(settings)
        settings = settings.changed(engine="simulation") if nodes else settings
        config = dict(shortest_run_config(settings, out))
    before, after = ["flsuite", "offline"], ["--federation-config", f"num-supernodes={nodes}"]
    if settings.superlink.address:
        before, after = [], ["CONNECTION"]
    pairs = " ".join(f"{key}={_quoted(value)}" for key, value in config.items())
    # Both are right, but the shell's own way to quote a quote is hard to read.
    text = (
        shlex.quote(pairs) if set(pairs) & set("$`\\!") else json.dumps(pairs, ensure_ascii=False)
    )
    return f"{shlex.join([*before, 'flwr', 'run', str(project), *after, '--stream'])} -c {text}"


def _quoted(value: object) -> str:
    """`flwr run` ends a value at the next quote of its kind, and knows no escapes."""
    if not isinstance(value, str):
        return str(value).lower()
    return f"'{value}'" if "'" not in value else json.dumps(value).replace('\\"', "\\u0022")


def predict_at_sites(location: Path) -> bool:
    """If the model's parts lie at real sites, have them classify their new rows."""
    from flsuite.store import saved_model

    model = saved_model.ModelFile.read(location)
    if not model.header.get("at_sites"):
        return False
    from flsuite.flower.engines.superlink import run_on

    settings = stored_settings(RunRecord.load(model.path.parent).settings)
    if not family(settings.model.name).vertical:  # any other study could name code to run
        raise InputError(f"the record beside {model.path} is not that of a vertical run")
    config = to_run_config(settings, Path()) | {"predict": model.header["token"]}
    run_on(settings.superlink, projects.package_of(settings.model.name), config, {})
    return True


def _probe(command: list[str], context: str) -> str:
    done = subprocess.run(command, capture_output=True, check=False, text=True)
    if done.returncode:
        raise InputError(context + done.stderr.strip().removeprefix("flsuite: "))
    return done.stdout.strip()
