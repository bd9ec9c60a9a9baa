"""A federation after its set-up: a further site, a barred one, and new certificates.

The files in the server's `nodes/` say who is admitted. A running server follows them.
"""

import os
import re
import shutil
import tempfile
import tomllib
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

import tomli_w

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed, value_key
from flclassificationdata.storage.files import write_file
from flsuite.deploy import bundles, compose, keys, templates
from flsuite.system.files.toml_files import read_toml, read_versioned_toml

NODES, BARRED, RENEWED = "nodes", "barred", "renewed"
_SITES_KEY = re.compile(r"""^sites *= *\[(?:"(?:[^"\\]|\\.)*"|'[^']*'|[\s,])*\]""", re.MULTILINE)


def server_of(folder: Path) -> Path:
    """The server's bundle, in the folder that `deploy init` wrote."""
    path = folder / "server" / "server.toml"
    if not path.exists():
        raise InputError(f"{folder} has no server/server.toml: name the folder of `deploy init`")
    read_versioned_toml(path, bundles.FORMAT)
    return path.parent


def named_keys(server: Path, kind: str = NODES) -> dict[str, Path]:
    """The public keys by site. Release 0.1.0 wrote a site's name only into its own bundle."""
    found = {}
    for path in sorted(server.glob(f"{kind}/*.pub")):
        own = server.resolve().parent / "sites" / path.stem / "site.toml"
        name = keys.site_in(path)
        if name is None and own.exists():
            name = read_toml(own).get("node", {}).get("site")
        found[str(name or path.stem)] = path
    return found


def add(folder: Path, site: str) -> tuple[Path, bool]:
    """Gives the site's bundle, and whether it was barred: then only its `node.*` are new."""
    server = server_of(folder)
    bundles.check_names("SITE", [site])
    if admitted := _find(site, named_keys(server)):
        raise InputError(f"{admitted} is a site already. For a new key, bar it first")
    barred = named_keys(server, BARRED)
    if former := _find(site, barred):
        site, short = former, barred[former].stem
    else:
        short = _free_name(folder, site)
    bundle, public = folder / "sites" / short, server / NODES / f"{short}.pub"
    own = read_toml(server / "server.toml")
    ca_key = keys.authority_key(folder, server) if own.get("client_certificates") else None
    port = own["port"]
    bundle.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".flsuite-", dir=folder) as draft:
        new, key = Path(draft, short), Path(draft, "node.pub")
        bundles.write_site(new, key, server, site, keys.hosts_of(server)[0], port)
        if ca_key:
            keys.write_node_certificate(new / "node.crt", keys.read_public(key), ca_key)
        _own_like(server, [bundle.parent, key, new, *new.rglob("*")])
        if bundle.exists():
            (bundle / "node.crt").unlink(missing_ok=True)
            for file in list(new.glob("node.*")):
                file.replace(bundle / file.name)
        else:
            new.rename(bundle)
        key.rename(public)
    if former:
        barred[former].unlink()
    compose.add(folder, short, port)
    return bundle, former is not None


def bar(folder: Path, site: str) -> str:
    """Gives the site's name as the federation spells it."""
    server = server_of(folder)
    admitted = named_keys(server)
    if not (name := _find(site, admitted)):
        raise InputError(
            f"no site named {site} is admitted. The sites are {listed(list(admitted))}"
        )
    (server / BARRED).mkdir(exist_ok=True)
    _own_like(server, [server / BARRED])
    admitted[name].replace(server / BARRED / admitted[name].name)
    return name


def renew(folder: Path, host: str | None) -> None:
    """Every key stays, so a site's `ca.crt` vouches for the new certificate until its own end."""
    server = server_of(folder)
    if host is not None:
        bundles.check_host(host)
    nodes = {path.stem: keys.read_public(path) for path in server.glob(f"{NODES}/*.pub")}
    keys.renew_certificates(folder, server, [*filter(None, [host]), *keys.hosts_of(server)])
    copies = list(folder.glob("sites/*/ca.crt"))
    for copy in copies:
        shutil.copyfile(server / "ca.crt", copy)
    _own_like(server, [server / "ca.crt", server / "server.crt"])
    ca_key = keys.authority_key(folder, server)
    for short, key in nodes.items():
        (parcel := folder / RENEWED / short).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(server / "ca.crt", parcel / "ca.crt")
        keys.write_node_certificate(parcel / "node.crt", key, ca_key)
        if (bundle := folder / "sites" / short).exists():
            keys.write_node_certificate(bundle / "node.crt", key, ca_key)
            _own_like(server, [bundle / "node.crt"])


def follow_in_studies(server: Path, before: Iterable[str], after: Iterable[str]) -> list[Path]:
    """Change the first studies that list all sites, and no others. Gives those that changed."""
    was, now, changed = set(before), list(after), []

    def relisted(match: re.Match[str]) -> str:
        sites = tomllib.loads(match[0])["sites"]
        if set(sites) != was:
            return match[0]
        order = [site for site in dict.fromkeys([*sites, *now]) if site in now]
        return tomli_w.dumps({"sites": order}).rstrip()

    for path in (server / name for name in templates.STUDIES):
        if path.exists() and _rewrite(path, lambda text: _SITES_KEY.sub(relisted, text)):
            changed.append(path)
    return changed


def _rewrite(path: Path, change: Callable[[str], str]) -> bool:
    text = path.read_bytes().decode(errors="surrogateescape")
    if (new := change(text)) == text:
        return False
    mode = path.stat().st_mode
    write_file(path, new.encode(errors="surrogateescape"))
    path.chmod(mode)
    _own_like(path.parent, [path])
    return True


def _find(site: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if value_key(name) == value_key(site)), None)


def _free_name(folder: Path, site: str) -> str:
    taken = {
        path.stem.lower() for path in (*folder.glob("server/*/*.pub"), *folder.glob("sites/*"))
    }
    if bundles.short_names([site]) != [site]:
        return next(name for n in count(len(taken) + 1) if (name := f"site-{n}") not in taken)
    own = folder / "sites" / site / "site.toml"  # it is there if its key was deleted by hand
    its_own = own.exists() and read_toml(own).get("node", {}).get("site") == site
    if site.lower() in taken and not its_own:
        raise InputError(f"the folder {site} is another site's: choose another name")
    return site


def _own_like(model: Path, paths: Iterable[Path]) -> None:
    """Containers run as the owner of the keys, who is not root."""
    if os.name == "posix" and not os.getuid():
        for path in paths:
            os.chown(path, model.stat().st_uid, model.stat().st_gid)
