"""Settings to and from Flower's run configuration, which holds only flat, plain values."""

import json
import tomllib
from collections.abc import Mapping
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flsuite.classifier import registered
from flsuite.resolve import flatten, parse, resolve
from flsuite.settings import Settings

_OWN_KEYS = ("out", "set", "predict")  # all others are settings
_RESOLVED = "resolved"  # among the pairs in `set`, where they need no resolving again


def to_run_config(settings: Settings, out: Path) -> dict[str, str]:
    """Every resolved value travels, so that no other party's defaults have a say."""
    return _as_config(flatten(settings.model_dump(exclude_none=True)) | {_RESOLVED: True}, out)


def shortest_run_config(settings: Settings, out: Path) -> dict[str, str]:
    """For people to read: without what this flsuite would fill in by itself."""
    flat = flatten(settings.model_dump(exclude_none=True, exclude_defaults=True))
    flat |= settings.model_dump(include={"seed", "mode", "engine"})  # an app has defaults too
    same = resolve(parse(flat)).model_dump() == settings.model_dump()
    return _as_config(flat if same else flatten(settings.model_dump(exclude_none=True)), out)


def _as_config(flat: Mapping[str, Any], out: Path) -> dict[str, str]:
    # JSON is also TOML, if its tables have "=" for ":".
    written = partial(json.dumps, ensure_ascii=False, separators=(", ", "="))
    pairs = (f"{key}={written(value)}" for key, value in flat.items())
    return {"out": str(out.absolute()), "set": ", ".join(pairs)}


def study_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in _keys(config).items() if key != _RESOLVED}


def _keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """Not checked yet. The keys in `set` win over those that the app's pyproject.toml lists."""
    flat = {key: value for key, value in config.items() if key not in _OWN_KEYS and value != ""}
    try:
        given = {key: copy(value) for key, value in _pairs(config.get("set", "")).items()}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"set must be KEY=VALUE pairs with commas between: {error}") from None
    if given.keys() & {"data.path", "data.remote", "data.parties"}:
        flat.pop("data.name", None)
    return flat | given


@lru_cache(1)
def _pairs(text: str) -> dict[str, Any]:
    """The server and each node read them, which takes as long as a small run's training."""
    return flatten(tomllib.loads(f"set = {{{text}}}")["set"])


def from_run_config(config: Mapping[str, Any], model_name: str, own_data: bool = False) -> Settings:
    """Only those of a plain `flwr run` are resolved here, and a real site resolves any itself.

    Resolving may open the data that they name, and a party with its `own_data` opens no other.
    """
    keys = {"engine": "simulation", "model.name": model_name} | _keys(config)
    resolved, settings = keys.pop(_RESOLVED, False), parse(keys)
    if registered()[settings.model.name].module != registered()[model_name].module:
        raise InputError(f"this app trains {model_name}, not {settings.model.name}")
    if settings.leave_site_out is True:
        raise InputError("one run leaves one site out: give its name as leave_site_out")
    as_sent = not settings.data.remote if own_data else resolved
    return settings if as_sent else resolve(settings)


def results_folder(config: Mapping[str, Any]) -> Path:
    return Path(config.get("out") or "flsuite-results/flwr").absolute()
