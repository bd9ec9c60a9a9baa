"""What `flsuite deploy` does."""

import shlex
from collections.abc import Callable
from pathlib import Path

from flsuite.deploy import bundles, compose, serving
from flsuite.processes import exit_on_sigterm


def init(folder: Path, sites: str, host: str, port: int) -> int:
    names = [name.strip() for name in sites.split(",")]
    bundles.init(folder, names, host, port)

    def place(*parts: str) -> str:
        return shlex.quote(str(folder.joinpath(*parts)))

    print(f"On {host}:\n  flsuite deploy server {place('server')}")
    print(f"  flsuite run {place('server', 'study.toml')}")
    print("At each site, with its own folder and no other:")
    for short in bundles.short_names(names):
        print(f"  flsuite deploy site {place('sites', short)} --data PATH")
    print(f"Or all in containers here:\n  docker compose --file {place(compose.FILE_NAME)} up")
    return 0


def server(bundle: Path) -> int:
    return _serve(lambda: serving.serve_federation(bundle))


def site(bundle: Path, data: Path | None, superlink: str | None, own_network: bool) -> int:
    return _serve(lambda: serving.serve_site(bundle, data, superlink, own_network))


def _serve(work: Callable[[], None]) -> int:
    exit_on_sigterm()
    try:
        work()
    except KeyboardInterrupt:
        return 130
    return 0
