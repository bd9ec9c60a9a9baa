"""`flsuite deploy server` and `flsuite deploy site`, each from its bundle, until it is ended."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.settings import Section
from flclassificationdata.storage.files import private_folder
from flsuite.deploy import bundles, keys, proxy, site_file
from flsuite.flower import ENVIRONMENT
from flsuite.resolve import validated
from flsuite.settings import LinkSettings
from flsuite.site.answering.identity_key import own_key
from flsuite.site.approval.listed_code import check_listed
from flsuite.site.approval.policy import Policy
from flsuite.site.received import models
from flsuite.system.files.toml_files import read_versioned_toml
from flsuite.system.processes import children

_IDLE_S, _WORKING_S = 0.5, 0.05


class _ServerFile(Section):
    format: int
    port: int
    interface: str
    link_port: int = bundles.LINK_PORT
    client_certificates: bool = False  # release 0.1.0 gave its sites none


def serve_federation(bundle: Path) -> None:
    """The SuperLink and its proxy admit just the keys that are in `nodes/` at the time."""
    own = _read(bundle)
    nginx = proxy.program()
    for port in (own.link_port, own.port):
        if children.is_listening(port):
            raise InputError(f"port {port} is in use: is the server running already?")
    with ExitStack() as stack:
        link = stack.enter_context(superlink(bundle, own.link_port))
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flsuite-")))
        listen, demand = f"{own.interface}:{own.port}", own.client_certificates
        front = proxy.Proxy(home, bundle, listen, own.link_port, client_certificates=demand)
        address = link_to(bundle, own.link_port)
        _admit_only(admitted := _node_keys(bundle), address, front)
        process = stack.enter_context(children.running([nginx, *front.arguments]))
        print(
            f"Sites connect to port {own.port}. Studies use 127.0.0.1:{own.link_port}.", flush=True
        )
        while link.poll() is None and process.poll() is None:
            if (found := _node_keys(bundle)) != admitted:
                _admit_only(admitted := found, address, front)
            time.sleep(0.2)
        raise RunError(f"{'nginx' if link.poll() is None else 'the SuperLink'} has ended")


@contextmanager
def superlink(bundle: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A SuperLink on loopback that knows the bundle's nodes. It stores nothing on disk."""
    from flsuite.flower.engines.superlink import register

    nodes = {path.stem: keys.read_public(path) for path in sorted(bundle.glob("nodes/*.pub"))}
    command = [*children.PYTHON, "flsuite.flower.engines.long_polls", "flower-superlink"]
    command += ["--isolation", "process", "--enable-supernode-auth"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    files = {"ca-certfile": "ca.crt", "certfile": "server.crt", "keyfile": "server.key"}
    for flag, name in files.items():
        command += [f"--ssl-{flag}", str((bundle / name).absolute())]
    with tempfile.TemporaryDirectory(prefix="flsuite-") as home:
        # At Flower's usual level, every poll is a line.
        env = ENVIRONMENT | {"FLWR_HOME": home, "FLWR_LOG_LEVEL": "WARNING"}
        with children.running(command, env=env, stdout=subprocess.DEVNULL) as process:
            children.await_port(port, process, "the SuperLink")
            register(link_to(bundle, port), nodes)
            yield process


def link_to(bundle: Path, port: int) -> LinkSettings:
    return LinkSettings(address=f"127.0.0.1:{port}", ca=str(bundle / "ca.crt"))


def serve_site(bundle: Path, data: Path | None, address: str | None, **flags: bool) -> None:
    """Each of the `flags` that is set is a key of the node's configuration."""
    address, state = address or site_file.read(bundle).superlink, (bundle / "state").absolute()
    given = {"server": address} | {name.replace("_", "-"): True for name in flags if flags[name]}

    def config() -> dict[str, Any]:
        return site_file.node_config(bundle) | given

    key = keys.read_private(bundle / "node.key")
    os.environ.setdefault("FLSUITE_CACHE", str(state / "cache"))
    try:
        with FileLock(private_folder(state) / "lock", blocking=False):
            site_file.note_start(bundle, data)
            _get_ready(Policy.of(config()))

            from flsuite.flower.engines.supernode import serve

            serve(address, bundle / "ca.crt", key, config, state)
    except Timeout:
        raise InputError(f"the site in {bundle} is running already") from None


def _get_ready(policy: Policy) -> None:
    for name in ("path", "vectors", "new_rows"):
        if (place := getattr(policy, name)) and not Path(place).exists():
            raise InputError(f"the site's {name.replace('_', '-')}, {place}, does not exist")
    check_listed(policy.code)
    own_key(policy.state)
    if policy.train_alone:
        _train_between_runs(policy.state)


def link_of(bundle: Path) -> LinkSettings:
    return link_to(bundle, _read(bundle).link_port)


def _read(bundle: Path) -> _ServerFile:
    content = read_versioned_toml(path := bundle / "server.toml", bundles.FORMAT)
    checked: _ServerFile = validated(_ServerFile, content, f"{path}: ")
    return checked


def _node_keys(bundle: Path) -> dict[Path, bytes]:
    found = {}
    for path in sorted(bundle.glob("nodes/*.pub")):
        with suppress(FileNotFoundError):  # barred this moment
            found[path] = path.read_bytes()
    return found


def _admit_only(files: Iterable[Path], link: LinkSettings, front: proxy.Proxy) -> None:
    """A key that cannot be read admits nobody, and does not stop the server."""
    from flsuite.flower.engines.superlink import admit_only

    wanted = {}
    for path in files:
        try:
            wanted[path.stem] = keys.read_public(path)
        except InputError as error:
            print(f"flsuite: {error}", file=sys.stderr)
    front.admit_only(wanted.values())
    try:
        for change in admit_only(link, wanted):
            print(change, flush=True)
    except RunError as error:
        print(f"flsuite: restart the server for its nodes/ to count: {error}", file=sys.stderr)


def _train_between_runs(state: Path) -> None:
    """The site trains alone in a process of its own, for its verdicts.

    What that costs depends on the rows, so it gives way to any run, whose replies it might delay.
    A job that kills its process is tried again only after another run, or a restart.
    """

    def work() -> None:
        tried: set[models.ReceivedModel] = set()
        while True:
            if not _in_a_run() and (jobs := set(models.entries(state, ".job"))) - tried:
                tried = jobs if _train_alone(state) else set()
            time.sleep(_IDLE_S)

    threading.Thread(target=work, daemon=True).start()


def _train_alone(state: Path) -> bool:
    """False if a run cut it short."""
    command = [*children.PYTHON, "flsuite.deploy.alone", str(state), str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if _in_a_run():
                process.kill()
                return False
            time.sleep(_WORKING_S)
    return True


def _in_a_run() -> bool:
    """Each run's app is a child of the SuperNode."""
    return bool(multiprocessing.active_children())
