"""`flsuite deploy init`: a folder for the server, one for each site, and a Compose file."""

import ipaddress
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once
from flsuite.deploy import compose, keys
from flsuite.protocol import POOLED

FORMAT = 1
PORT = 8443  # the proxy's, for the sites
LINK_PORT = 8000  # the SuperLink's own, on loopback

_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,40}", re.IGNORECASE | re.ASCII)
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", re.IGNORECASE | re.ASCII)

_SITE = """\
{head}
# The node's configuration. Paths are relative to this file. No study can change any of it.
[node]
{site}path = "data"  # mail in a folder for each label, or a table such as "data/patients.csv"
# vectors = "data/vectors.txt"  # this site's copy of a study's data.vectors

# The floor: a run that promises less is refused.
# least-sites = 3  # answer only under secure aggregation, in a sum of at least so many sites
# max-epsilon = 1.0  # of one run
# lifetime-epsilon = 8.0  # of all runs together
"""
_STUDY = """\
# Run this beside the server: flsuite run study.toml
engine = "deployment"
superlink.address = "127.0.0.1:{port}"
superlink.ca = "ca.crt"
secagg = {secagg}

[data]
remote = "mail"
classes = ["ham", "spam"]
{sites}
[model]
name = "naive-bayes"
"""
_START = '#!/bin/sh\nexec flsuite deploy {role} "$(dirname "$0")" "$@"\n'


def init(folder: Path, sites: Sequence[str], host: str, port: int) -> None:
    """Write a new federation. It appears whole or not at all, and never replaces keys."""
    _check(folder, sites, host, port)
    folder.absolute().parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".flsuite-", dir=folder.absolute().parent))
    try:
        write(draft, sites, host, port)
        compose.write(draft, short_names(sites), port)
        if folder.exists():
            folder.chmod(0o700)
            for entry in draft.iterdir():
                entry.rename(folder / entry.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write(folder: Path, sites: Sequence[str], host: str, port: int) -> None:
    server = folder / "server"
    for part in (server, server / "nodes", server / "results"):
        part.mkdir(mode=0o700)
    keys.write_certificates(folder, server, [host, "localhost", "127.0.0.1", compose.SERVER])
    listed, secagg = tomli_w.dumps({"sites": list(sites)}), str(len(sites) > 1).lower()
    _write(server / "study.toml", _STUDY.format(port=LINK_PORT, secagg=secagg, sites=listed))
    own = {"format": FORMAT, "port": port, "interface": "[::]" if ":" in host else "0.0.0.0"}
    _write(server / "server.toml", tomli_w.dumps(own))
    _write(server / "start.sh", _START.format(role="server"), 0o700)

    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    for site, short in zip(sites, short_names(sites), strict=True):
        bundle = folder / "sites" / short
        bundle.mkdir(mode=0o700, parents=True)
        for name in ("data", "state"):
            (bundle / name).mkdir()
        keys.write_node_key(bundle / "node.key", server / "nodes" / f"{short}.pub")
        shutil.copy(server / "ca.crt", bundle)
        head = tomli_w.dumps({"format": FORMAT, "superlink": address})
        _write(bundle / "site.toml", _SITE.format(head=head, site=tomli_w.dumps({"site": site})))
        _write(bundle / "start.sh", _START.format(role="site"), 0o700)


def short_names(sites: Sequence[str]) -> list[str]:
    """Names for folders and containers: the sites' own, if all are fit for that."""
    distinct = len({compose.SERVER, *(site.lower() for site in sites)}) > len(sites)
    if distinct and all(map(_PLAIN_NAME.fullmatch, sites)):
        return list(sites)
    return [f"site-{number}" for number, _ in enumerate(sites, 1)]


def _check(folder: Path, sites: Sequence[str], host: str, port: int) -> None:
    if not sites or not all(sites):
        raise InputError("--sites takes names with commas between, such as north,south")
    check_once("--sites", sites)
    if POOLED in sites:
        raise InputError(f"--sites: {POOLED!r} stands for central training, so no site can have it")
    if not 1024 <= port <= 65535 or port == LINK_PORT:
        raise InputError(f"--port must be from 1024 to 65535, and not the SuperLink's {LINK_PORT}")
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not _HOST_NAME.fullmatch(host):
            raise InputError(f"--host takes a host name or an IP address, not {host!r}") from None
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and no key is ever replaced")


def _write(path: Path, text: str, mode: int = 0o600) -> None:
    path.touch(mode=mode)
    path.write_text(text, encoding="utf-8")
