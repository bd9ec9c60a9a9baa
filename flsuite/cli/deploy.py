"""The commands of `flsuite deploy` that set a federation up, and run its parties."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from flclassificationdata.errors import RunError
from flclassificationdata.storage.files import full_disk_named
from flsuite.deploy import bundles, compose, keys, members, serving
from flsuite.system.processes.children import exit_on_sigterm

_SOON = timedelta(days=90)
_STATES = {"online": "connected", "offline": "away", "registered": "not seen"}
_AFTER_ADDING = """\
Any other study needs the site in data.sites. A study with the new site waits for approval at all.
Sums with and without the site can be subtracted, so only noise protects it."""
_AFTER_BARRING = "Remove the site from data.sites in any other study."
_APPROVAL = """\
The first `flsuite run` only proposes the study. Each site then reads it, and approves it:
  flsuite deploy review FOLDER    # ends with the command that approves"""


def init(folder: Path, sites: str, host: str, port: int) -> int:
    names = [name.strip() for name in sites.split(",")]
    with full_disk_named(folder):
        bundles.init(folder, names, host, port)

    def place(*parts: str) -> str:
        return shlex.quote(str(folder.joinpath(*parts)))

    print(f"On {host}:\n  flsuite deploy server {place('server')}")
    print(f"  flsuite run {place('server', 'study.toml')}  # for mail")
    print(f"  flsuite run {place('server', 'study-table.toml')}  # for tables: edit it first")
    print("At each site, with its own folder and no other:")
    for short in bundles.short_names(names):
        print(f"  flsuite deploy site {place('sites', short)} --data PATH")
    print(_APPROVAL)
    print("Or rehearse it all in containers here, with no approval by hand:")
    print(f"  docker compose --file {place(compose.FILE_NAME)} up")
    return 0


def add(folder: Path, name: str) -> int:
    with _changing_sites(folder):
        bundle, returns = members.add(folder, name.strip())
        if returns:
            new = " and ".join(str(path) for path in sorted(bundle.glob("node.*")))
            print(f"{name} is admitted again. Give it {new} in place of its own.")
            print("It must keep the rest of its folder, which holds its approvals and its ledger.")
        else:
            print(f"{name} is admitted. Give it this folder and no other:")
            print(f"  flsuite deploy site {shlex.quote(str(bundle))} --data PATH")
    print(_AFTER_ADDING)
    return 0


def bar(folder: Path, name: str) -> int:
    with _changing_sites(folder):
        print(f"{members.bar(folder, name)} is barred.")
    print(_AFTER_BARRING)
    return 0


@contextmanager
def _changing_sites(folder: Path) -> Iterator[None]:
    own = members.server_of(folder)
    before = members.named_keys(own)
    with full_disk_named(folder):
        yield
        for study in members.follow_in_studies(own, before, members.named_keys(own)):
            print(f"data.sites is brought up to date in {study}")
    print(f"A running server follows {own / members.NODES}. If it runs from a copy, update that.")


def renew(folder: Path, host: str | None) -> int:
    authority = members.server_of(folder) / "ca.crt"
    before = keys.valid_until(authority)
    members.renew(folder, host)
    print(
        f"The certificates hold until {keys.valid_until(authority):%Y-%m-%d}. Restart the server."
    )
    print(
        f"Give each site the two files in its folder of {folder / members.RENEWED}, which it reads "
        f"when it next connects. Those that they replace hold until {before:%Y-%m-%d}."
    )
    if host:
        print(f"A site reaches the server as {host} once `superlink` in its site.toml says so.")
    return 0


def status(bundle: Path) -> int:
    from flsuite.flower.engines.superlink import node_states

    link = serving.link_of(bundle)
    end = min(keys.valid_until(bundle / name) for name in ("ca.crt", "server.crt"))
    advice = ": see `flsuite deploy renew`" if end - datetime.now(UTC) < _SOON else "."
    print(f"The certificates hold until {end:%Y-%m-%d}{advice}")
    try:
        states = node_states(link)
    except RunError as error:
        raise RunError(f"is the server running on this machine? {error}") from error
    lines = dict.fromkeys(members.named_keys(bundle, members.BARRED), "barred")
    for name, path in members.named_keys(bundle).items():
        state, since = states.get(path.stem, ("", ""))
        lines[name] = _STATES.get(state, "not admitted: the server's log says why")
        if state in _STATES and since:
            lines[name] += f" since {datetime.fromisoformat(since).astimezone():%Y-%m-%d %H:%M %Z}"
    for name in sorted(lines):
        print(f"{name:<{max(map(len, lines))}}  {lines[name]}")
    return 0


def server(bundle: Path) -> int:
    return _serve(lambda: serving.serve_federation(bundle))


def site(bundle: Path, data: Path | None, superlink: str | None, **flags: bool) -> int:
    return _serve(lambda: serving.serve_site(bundle, data, superlink, **flags))


def _serve(work: Callable[[], None]) -> int:
    exit_on_sigterm(within_s=30)
    try:
        work()
    except KeyboardInterrupt:
        return 130
    return 0
