"""The settings of a run of a user's Flower app, which stands in place of data and a model."""

import re
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import Field

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed, suggestion
from flsuite.resolve import flatten, validated
from flsuite.settings import ModelSettings, Settings
from flsuite.system.app_files import digest_of
from flsuite.system.files.toml_files import read_toml

CONFIG = "app_config."
SEED = "{seed}"  # as a value of the run configuration: the run's seed
FLOWERS_NODES = 2  # of a simulation, by default
Value: TypeAlias = bool | int | float | str

_KEYS = ("app", f"{CONFIG}KEY", "data.clients", "seeds", "engine", "metric")
_COMPONENT = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_ITS_OWN = f"the app decides that, in its code or by {CONFIG}KEY"
# By key, or by table. Any other key of a study is the app's own affair too.
_REASONS = {
    "privacy": "flsuite does not know what the app sends, and so can promise no epsilon",
    "secagg": "flsuite does not know what the app sums. The app can use Flower's secaggplus_mod",
    "model": "the app has its own model",
    "data": "the app reads its own data",
    "analyses": "they are a study of their own",
    "mode": "the app is always federated",
    "params": f"its settings are {CONFIG}KEY",
    "tune": "flsuite cannot set validation rows aside in the app's data. Sweep the key, and "
    "choose by a metric that the app takes on validation rows",
    "ray": "an app runs on this machine",
    **dict.fromkeys(
        ("superlink", "data.remote", "data.sites"),
        "real sites run only the studies that they can review, and no other code",
    ),
}


class AppSettings(Settings):
    """Of the inherited keys, only `seed`, `engine`, `metric` and `data.clients` have a meaning."""

    seed: int = Field(0, ge=0, lt=2**32)  # as NumPy's global generator demands
    app: str
    """The folder of a Flower app, in place of data and a model."""
    app_digest: str
    app_config: dict[str, Value]  # the whole run configuration
    """Sets a key of the app's run configuration."""
    serverapp: str
    clientapp: str
    metric: str | None = None  # type: ignore[assignment]  # any that the app reports
    model: ModelSettings = ModelSettings(name="app")

    @property
    def nodes(self) -> int:
        return self.data.clients or FLOWERS_NODES

    def stated(self) -> dict[str, Any]:
        own = AppSettings.model_fields.keys() - Settings.model_fields.keys()
        return self.model_dump(include={"seed", "engine", *own}) | {"data": {"clients": self.nodes}}


def check_keys(keys: Iterable[str]) -> None:
    for key in keys:
        if key in (*_KEYS, "seed") or key.startswith(CONFIG):
            continue
        table = key.partition(".")[0]
        if (reason := _REASONS.get(key) or _REASONS.get(table)) or table in Settings.model_fields:
            raise InputError(f"{key} cannot go with app: {reason or _ITS_OWN}")
        raise InputError(
            f"unknown key {key!r}: a study of an app takes {listed(_KEYS)}.{suggestion(key, _KEYS)}"
        )


class App:
    """What the pyproject.toml in an app's folder says. None of the app's code is run."""

    def __init__(self, folder: object) -> None:
        if not isinstance(folder, str):
            raise InputError(f"app cannot be {folder!r}: name the folder of a Flower app")
        self._folder, self._file = Path(folder), Path(folder, "pyproject.toml")
        if not self._file.is_file():
            lack = "has no pyproject.toml" if self._folder.is_dir() else "is no folder"
            raise InputError(f"app: {folder} {lack}. Name the folder that `flwr run` would take")
        self._keys = flatten(read_toml(self._file))
        self._fixed = {role: self._component(role) for role in ("serverapp", "clientapp")}
        self._fixed |= {"app": folder, "app_digest": digest_of(self._folder)}
        self._defaults = _below("tool.flwr.app.config.", self._keys)

    def settings(self, keys: Mapping[str, Any]) -> AppSettings:
        config = self._defaults | _below(CONFIG, keys)
        for key, value in config.items():
            if key not in self._defaults:
                raise InputError(
                    f"{CONFIG}{key} is not under [tool.flwr.app.config] in {self._file}, which has "
                    f"{listed([*self._defaults]) or 'no keys'}.{suggestion(key, self._defaults)}"
                )
            if not isinstance(value, Value):
                raise InputError(
                    f"{CONFIG}{key} cannot be {value!r}: Flower takes a number, a text or true"
                )
        if keys.get("engine") == "docker":
            raise InputError(
                "engine 'docker' cannot go with app: the image lacks the app and its libraries. "
                "Choose inprocess, simulation or deployment"
            )
        tree = {key: keys[key] for key in ("seed", "engine", "metric") if key in keys}
        tree["data"] = {"clients": keys.get("data.clients", self._nodes())}
        tree["app_config"] = {k: keys["seed"] if v == SEED else v for k, v in config.items()}
        settings: AppSettings = validated(AppSettings, tree | self._fixed, "")
        return settings

    def _nodes(self) -> Any:
        """Apps for earlier releases of Flower state them."""
        federations = _below("tool.flwr.federations.", self._keys)
        return federations.get(f"{federations.get('default')}.options.num-supernodes")

    def _component(self, role: str) -> str:
        named = self._keys.get(f"tool.flwr.app.components.{role}")
        if not (isinstance(named, str) and _COMPONENT.fullmatch(named)):
            raise InputError(
                f'{self._file} needs {role} = "MODULE:NAME" under [tool.flwr.app.components]'
            )
        module = named.partition(":")[0]
        top, path = module.partition(".")[0], self._folder.joinpath(*module.split("."))
        is_inside = PathFinder.find_spec(top, [str(self._folder)])
        if not (path.with_suffix(".py").is_file() or path.is_dir()) and (
            is_inside or not find_spec(top)
        ):
            raise InputError(f"{self._file} names the {role} {named}, but {path}.py does not exist")
        return named


def _below(prefix: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): v for key, v in keys.items() if key.startswith(prefix)}
