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
from flsuite.deploy import compose, keys, site_file, templates
from flsuite.settings import POOLED

FORMAT = 1
PORT = 8443  # the proxy's, for the sites
LINK_PORT = 8000  # the SuperLink's own, on loopback
LEAST_SHARING = 3  # sites; of two, each would know all of the noise but the other's share

_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,40}", re.IGNORECASE | re.ASCII)
_HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?", re.IGNORECASE | re.ASCII)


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
    listed = tomli_w.dumps({"sites": list(sites)})
    noise = templates.SHARED_NOISE if len(sites) >= LEAST_SHARING else ""
    for name, study in templates.STUDIES.items():
        _write(server / name, study.format(file=name, port=LINK_PORT, noise=noise, sites=listed))
    own = {"format": FORMAT, "port": port, "interface": "[::]" if ":" in host else "0.0.0.0"}
    own["client_certificates"] = True
    _write(server / "server.toml", tomli_w.dumps(own))
    _write_starters(server, "server", "server")
    ca_key = keys.authority_key(folder, server)
    for site, short in zip(sites, short_names(sites), strict=True):
        public = server / "nodes" / f"{short}.pub"
        write_site(folder / "sites" / short, public, server, site, host, port)
        certificate = folder / "sites" / short / "node.crt"
        keys.write_node_certificate(certificate, keys.read_public(public), ca_key)


def write_site(bundle: Path, public: Path, server: Path, site: str, host: str, port: int) -> None:
    """A site's bundle. Its `public` key is for the server."""
    bundle.mkdir(mode=0o700, parents=True)
    for name in ("data", "state"):
        (bundle / name).mkdir(mode=0o700)
    keys.write_node_key(bundle / "node.key", public, site)
    shutil.copy(server / "ca.crt", bundle)
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    head = tomli_w.dumps({"format": site_file.FORMAT, "superlink": address})
    text = site_file.TEMPLATE.format(head=head, site=tomli_w.dumps({"site": site}))
    _write(bundle / site_file.NAME, text)
    _write_starters(bundle, "site", f"site-{bundle.name}")


def _write_starters(bundle: Path, role: str, title: str) -> None:
    _write(bundle / "start.sh", templates.START.format(role=role), 0o700)
    unit, home = f"flsuite-{title}", f"/srv/flsuite/{title}"
    service = templates.SERVICE.format(role=role, title=title, unit=unit, home=home)
    _write(bundle / f"{unit}.service", service, 0o644)


def short_names(sites: Sequence[str]) -> list[str]:
    """Names for folders and containers: the sites' own, if all are fit for that."""
    distinct = len({compose.SERVER, *(site.lower() for site in sites)}) > len(sites)
    if distinct and all(map(_PLAIN_NAME.fullmatch, sites)):
        return list(sites)
    return [f"site-{number}" for number, _ in enumerate(sites, 1)]


def check_names(where: str, sites: Sequence[str]) -> None:
    if not all(site.strip() and "," not in site for site in sites):
        raise InputError(f"{where} takes one name, with no comma")
    check_once(where, sites)
    if POOLED in sites:
        raise InputError(f"{where}: {POOLED!r} stands for central training, so no site can have it")


def check_host(host: str) -> None:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        if not _HOST_NAME.fullmatch(host):
            raise InputError(f"--host takes a host name or an IP address, not {host!r}") from None


def _check(folder: Path, sites: Sequence[str], host: str, port: int) -> None:
    if not sites or not all(sites):
        raise InputError("--sites takes names with commas between, such as north,south")
    check_names("--sites", sites)
    if not 1024 <= port <= 65535 or port == LINK_PORT:
        raise InputError(f"--port must be from 1024 to 65535, and not the SuperLink's {LINK_PORT}")
    check_host(host)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and no key is ever replaced")


def _write(path: Path, text: str, mode: int = 0o600) -> None:
    path.touch(mode=mode)
    path.write_text(text, encoding="utf-8")
