"""`flsuite deploy server` and `flsuite deploy site`, each from its bundle, until it is ended."""

import os
import shutil
import string
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from flclassificationdata.errors import InputError
from flclassificationdata.settings import Section
from flsuite import processes
from flsuite.deploy import bundles, keys
from flsuite.flower import ENVIRONMENT
from flsuite.privacy.policy import Policy
from flsuite.protocol import RunError
from flsuite.resolve import validated
from flsuite.settings import LinkSettings


class _ServerFile(Section):
    format: int
    port: int
    interface: str
    link_port: int = bundles.LINK_PORT


class _SiteFile(Section):
    format: int
    superlink: str
    node: dict[str, Any]


class _Template(string.Template):
    delimiter = "@"  # nginx has its own use for $


File = TypeVar("File", _ServerFile, _SiteFile)


def serve_federation(bundle: Path) -> None:
    own = _read(bundle / "server.toml", _ServerFile)
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if nginx is None:
        raise InputError("the server needs nginx for its proxy: install it, or use the container")
    for port in (own.link_port, own.port):
        if processes.is_listening(port):
            raise InputError(f"port {port} is in use: is the server running already?")
    with ExitStack() as stack:
        link = stack.enter_context(superlink(bundle, own.link_port))
        # nginx looks for these beside its configuration, so no user's path goes into that.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flsuite-")))
        for name in ("server.crt", "server.key"):
            (home / name).symlink_to((bundle / name).absolute())
        template = _Template(Path(__file__).with_name("nginx.conf").read_text())
        config = template.substitute(listen=f"{own.interface}:{own.port}", link_port=own.link_port)
        (home / "nginx.conf").write_text(config)
        home.chmod(0o711)  # started by root, nginx works as nobody
        command = [nginx, "-e", "stderr", "-p", str(home), "-c", "nginx.conf"]
        proxy = stack.enter_context(processes.running(command))
        print(
            f"Sites connect to port {own.port}. Studies use 127.0.0.1:{own.link_port}.", flush=True
        )
        while link.poll() is None and proxy.poll() is None:
            time.sleep(0.2)
        raise RunError(f"{'nginx' if link.poll() is None else 'the SuperLink'} has ended")


@contextmanager
def superlink(bundle: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """A SuperLink on loopback that knows the bundle's nodes. It stores nothing on disk."""
    from flsuite.flower.superlink import register

    nodes = {path.stem: keys.read_public(path) for path in sorted(bundle.glob("nodes/*.pub"))}
    command = ["flower-superlink", "--isolation", "process", "--enable-supernode-auth"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    files = {"ca-certfile": "ca.crt", "certfile": "server.crt", "keyfile": "server.key"}
    for flag, name in files.items():
        command += [f"--ssl-{flag}", str((bundle / name).absolute())]
    with tempfile.TemporaryDirectory(prefix="flsuite-") as home:
        # At Flower's usual level, every poll is a line.
        env = ENVIRONMENT | {"FLWR_HOME": home, "FLWR_LOG_LEVEL": "WARNING"}
        with processes.running(command, env=env, stdout=subprocess.DEVNULL) as process:
            processes.await_port(port, process, "the SuperLink")
            register(link_to(bundle, port), nodes)
            yield process


def link_to(bundle: Path, port: int) -> LinkSettings:
    return LinkSettings(address=f"127.0.0.1:{port}", ca=str(bundle / "ca.crt"))


def serve_site(bundle: Path, data: Path | None, address: str | None, own_network: bool) -> None:
    own = _read(bundle / "site.toml", _SiteFile)
    state = (bundle / "state").absolute()
    config = {"ledger-dir": str(state), "own-network": own_network} | own.node
    if data is not None:
        config["path"] = str(data.absolute())
    policy = Policy.of(config)
    if policy.path is None:
        raise InputError(f"{bundle / 'site.toml'} must name the node's `site` and `path`")
    for name in config.keys() & {"path", "vectors", "new-rows", "ledger-dir"}:
        config[name] = str(place := (bundle / Path(str(config[name])).expanduser()).absolute())
        if name != "ledger-dir" and not place.exists():
            raise InputError(f"the site's {name}, {place}, does not exist")
    key = keys.read_private(bundle / "node.key")
    os.environ.setdefault("FLSUITE_CACHE", str(state / "cache"))

    from flsuite.flower.supernode import serve

    try:
        with FileLock(state / "lock", blocking=False):
            serve(address or own.superlink, bundle / "ca.crt", key, config, state)
    except Timeout:
        raise InputError(f"the site in {bundle} is running already") from None


def _read(path: Path, kind: type[File]) -> File:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot read {path}: {cause}") from error
    if isinstance(version := content.get("format"), int) and version > bundles.FORMAT:
        raise InputError(f"{path} has format {version}: upgrade flsuite to read it")
    checked: File = validated(kind, content, f"{path}: ")
    return checked
