"""The Compose file of a federation on one machine."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file

SERVER = "superlink"
FILE_NAME = "docker-compose.yml"
_SITE_FLAGS = ("--own-network", "--rehearsal")  # whoever starts this file holds all of the rows
_IMAGE_USER = 49999  # as in docker/Dockerfile


def write(
    folder: Path, sites: Sequence[str], port: int, sources: Mapping[str, Path] | None = None
) -> None:
    """The file for the bundles in the folder. A rehearsal gives other `sources` for some mounts.

    Containers run as the owner of the keys. Root's files are given to the image's user instead.
    """
    owner = f"{os.getuid()}:{os.getgid()}" if os.name == "posix" and os.getuid() else None
    text = render(PurePosixPath(), sites, port, owner or f"{_IMAGE_USER}:{_IMAGE_USER}", sources)
    (folder / FILE_NAME).write_text(text, encoding="utf-8")
    if os.name == "posix" and not owner:
        for top in (folder / "server", folder / "sites", *(sources or {}).values()):
            for path in (top, *top.rglob("*")):
                os.chown(path, _IMAGE_USER, _IMAGE_USER, follow_symlinks=False)


def add(folder: Path, site: str, port: int) -> None:
    """A further site's service, if the file is still there. Its other services stay as they are."""
    if not (path := folder / FILE_NAME).exists():
        return
    try:
        content = yaml.safe_load(path.read_bytes())
        server = content["services"][SERVER]
        new = yaml.safe_load(render(PurePosixPath(), [site], port, server["user"]))["services"]
        content["services"].setdefault(site, new[site] | {"image": server["image"]})
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(
            f"{site} is admitted, but {path} has been changed: add the site's service by hand"
        ) from error
    write_file(path, _dump(content).encode())


def render(
    base: PurePosixPath,
    sites: Sequence[str],
    port: int,
    user: str,
    sources: Mapping[str, Path] | None = None,
) -> str:
    def mount(place: str, target: str, *, read_only: bool) -> dict[str, Any]:
        source = str((sources or {}).get(place, f"./{base / place}")).replace("$", "$$")
        return {"type": "bind", "source": source, "target": target, "read_only": read_only}

    common = {
        "image": "${FLSUITE_IMAGE:-flsuite}",
        "pull_policy": "never",
        "user": user,
        "cpus": 2,
        "mem_limit": "2g",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "restart": "no" if sources else "unless-stopped",
    }
    # The SuperLink listens on its container's loopback. Only the proxy beside it has a port.
    services: dict[str, dict[str, Any]] = {
        SERVER: {
            "command": ["flsuite", "deploy", "server", "/server"],
            "working_dir": "/server",
            "ports": [] if sources else [f"{port}:{port}"],
            "volumes": [
                mount("server", "/server", read_only=True),
                mount("server/results", "/server/results", read_only=False),
            ],
        }
    }
    for site in sites:
        link = f"{SERVER}:{port}"
        services[site] = {
            "command": ["flsuite", "deploy", "site", "/site", "--superlink", link, *_SITE_FLAGS],
            "environment": {"no_proxy": SERVER},  # Docker hands the host's proxy to containers
            "volumes": [
                mount(f"sites/{site}", "/site", read_only=True),
                mount(f"sites/{site}/data", "/site/data", read_only=True),
                mount(f"sites/{site}/state", "/site/state", read_only=False),
            ],
        }
    return _dump({"services": {name: common | own for name, own in services.items()}})


def _dump(content: Any) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True
