"""A site's `site.toml`: what `flsuite deploy init` writes, and the configuration that it gives."""

import logging
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from flclassificationdata.errors import InputError
from flclassificationdata.settings import Section
from flclassificationdata.storage.files import write_file
from flsuite.resolve import validated
from flsuite.site.approval.policy import RETIRED, Policy
from flsuite.store.records import read_versioned
from flsuite.system.files.toml_files import read_versioned_toml

FORMAT = 2
NAME = "site.toml"
TEMPLATE = """\
{head}
# This site answers only studies that it has approved: see `flsuite deploy review`.
# Paths are relative to this file. No study can change any of it.
[node]
{site}path = "data"  # mail in a folder for each label, or a table such as "data/patients.csv"
# vectors = "all-MiniLM-L6-v2"  # this site's copy of the subword model, or of data.vectors

# Ceilings that no approval can pass. With either, the site answers no study without noise.
# max-epsilon = 1.0  # of one run
# lifetime-epsilon = 8.0  # of all runs together

# Where this site's file differs from a study, `flsuite deploy review` gives the lines to add:
# [node.columns.sex]
# recode = {{ F = "female", M = "male" }}
# [node.columns.weight]
# name = "Weight (lb)"
# times = 0.4536

# A study's own network or strategy runs here only from a file that is listed with its SHA-256.
# Such a file can do all that this site can, so read it first.
# [node.code]
# "net.py" = "the digest that `sha256sum net.py` prints"
"""
_STARTED = "started.json"
_PATHS = ("path", "vectors", "new-rows", "ledger-dir")


class SiteFile(Section):
    format: int
    superlink: str
    node: dict[str, Any]


class _Started(BaseModel):
    """The `--data` with which the site was last started, so that a review reads the same file."""

    format: int = 1
    data: str | None


def read(bundle: Path) -> SiteFile:
    content = read_versioned_toml(path := bundle / NAME, FORMAT)
    own: SiteFile = validated(SiteFile, content, f"{path}: ")
    if "site" not in own.node:
        raise InputError(f"{path} must name the node's `site`")
    return own


def note_start(bundle: Path, data: Path | None) -> None:
    content = _Started(data=data and str(data.absolute())).model_dump_json().encode()
    write_file(bundle / "state" / _STARTED, content, private=True)
    own = read(bundle)
    if retired := sorted(own.node.keys() & RETIRED) if own.format < 2 else None:
        logging.getLogger("flwr").warning(
            "%s no longer needs %s: approval has taken their place", NAME, ", ".join(retired)
        )


def node_config(bundle: Path) -> dict[str, Any]:
    """Checked, and with absolute paths."""
    own, started = read(bundle), bundle / "state" / _STARTED
    config = {"ledger-dir": "state", "path": "data", "columns": {}} | own.node
    if own.format < 2:
        config = {key: value for key, value in config.items() if key not in RETIRED}
    if started.exists() and (data := read_versioned(started, 1, _Started).data):
        config["path"] = data

    def located(path: object) -> str:
        return str((bundle / Path(str(path)).expanduser()).absolute())

    code = {located(path): digest for path, digest in Policy.of(config).code.items()}
    return config | {key: located(config[key]) for key in _PATHS if key in config} | {"code": code}


def policy_of(bundle: Path) -> Policy:
    return Policy.of(node_config(bundle))
