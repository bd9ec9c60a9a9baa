"""Study files: arms, sweeps and seeds, unfolded into checked runs."""

import itertools
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args, get_origin

from flclassificationdata.errors import InputError
from flsuite.classifier import family, registered
from flsuite.resolve import flatten, known_keys, parse, resolve, runs_of
from flsuite.settings import Settings

# These are relative to the study file.
_PATH_KEYS = ("data.path", "data.parties", "data.vectors", "model.weights_file", "superlink.ca")


@dataclass(frozen=True)
class Planned:
    arm: str
    sweep: dict[str, Any]
    settings: Settings


def read_study(path: Path, overrides: Mapping[str, Any], *, quick: bool = False) -> list[Planned]:
    """Every run of the study. Overrides win over `quick` keys, and those over all others."""
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return plan(tree, overrides, path.parent, quick)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be") from error
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from error


def parse_override(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML, or else a bare word or a list of bare words."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if value.startswith("[") and value.endswith("]"):  # a shell has eaten the quotes
            return key, [parse_override(f"{key}={item}")[1] for item in value[1:-1].split(",")]
        return key, value


def plan(
    tree: Mapping[str, Any], overrides: Mapping[str, Any], folder: Path, quick: bool = False
) -> list[Planned]:
    top = flatten(tree)
    arms = top.pop("arms", None)
    if arms in (None, []):
        arms = [{}]
    if not isinstance(arms, list) or not all(isinstance(arm, dict) for arm in arms):
        raise InputError("each arm must be a table that starts with [[arms]], in double brackets")

    runs: list[Planned] = []
    privacy_keys: set[str] = set()
    matched: set[str] = set()
    for number, arm in enumerate(arms, 1):
        (ours, our_quick), (own, own_quick) = _part_quick(top), _part_quick(flatten(arm))
        scoped = _layer(Path(), *_scoped(flatten(overrides), str(arm.get("name", "")), matched))
        keys = _layer(folder, ours, own) | scoped
        if quick:
            keys |= (
                _layer(folder, _quick_keys(keys.get("model.name")), our_quick, own_quick) | scoped
            )
        unnamed = f"arm-{number}" if len(arms) > 1 else str(keys.get("mode", "federated"))
        name = keys.pop("name", unnamed if not isinstance(keys.get("mode"), list) else "study")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of arm {number} must be a text, not {name!r}")
        if any(run.arm == name for run in runs):
            raise InputError(f"two arms are named {name!r}")
        privacy_keys |= {key for key in keys if key.startswith("privacy.")}
        try:
            runs += _unfold(name, keys)
        except InputError as error:
            raise InputError(f"arm {name!r}: {error}" if arm else str(error)) from None
    for key in {key for key in flatten(overrides) if ":" in key} - matched:
        raise InputError(f"--set {key}: no arm's name matches")
    # A baseline arm may inherit privacy keys, but a study in which no arm uses them is a slip.
    if privacy_keys and not privacy_keys & {"privacy.epsilon", "privacy.mechanism"}:
        raise InputError(f"{min(privacy_keys)} has no effect without privacy.epsilon")
    return runs


def _scoped(overrides: Mapping[str, Any], arm: str, matched: set[str]) -> list[dict[str, Any]]:
    """The overrides for all arms, then those written `PATTERN:KEY` that match this one."""
    own = {k for k in overrides if ":" in k and fnmatchcase(arm, k.rpartition(":")[0])}
    matched |= own
    return [
        {key: value for key, value in overrides.items() if ":" not in key},
        {key.rpartition(":")[2]: value for key, value in overrides.items() if key in own},
    ]


def _quick_keys(model: Any) -> dict[str, Any]:
    """Those that apply where a study's own `quick` keys are silent."""
    keys: dict[str, Any] = {"seeds": [0], "rounds": 2}
    for name in model if isinstance(model, list) else [model]:
        keys |= family(name).quick if name in list(registered()) else {}
    return keys


def _part_quick(keys: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    quick = {key: value for key, value in keys.items() if key.startswith("quick.")}
    usual = {key: value for key, value in keys.items() if key not in quick}
    return usual, {key.removeprefix("quick."): value for key, value in quick.items()}


def _layer(folder: Path, *tables: Mapping[str, Any]) -> dict[str, Any]:
    """The tables merged, later over earlier, with `seeds` as `seed` and paths made absolute."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(item) for item in value]
        return (
            str((folder / Path(value).expanduser()).resolve()) if isinstance(value, str) else value
        )

    merged: dict[str, Any] = {}
    for table in tables:
        if "seed" in table and "seeds" in table:
            raise InputError("give seeds or seed, not both")
        merged |= {"seed" if key == "seeds" else key: value for key, value in table.items()}
    return {key: absolute(value) if key in _PATH_KEYS else value for key, value in merged.items()}


def _unfold(arm: str, keys: dict[str, Any]) -> Iterator[Planned]:
    seeds = keys.pop("seed", 0)
    swept = {key: value for key, value in keys.items() if _is_sweep(key, value, keys)}
    axes = swept | {"seeds": seeds if isinstance(seeds, list) else [seeds]}
    for key, values in axes.items():
        if not values:
            raise InputError(f"{key} is an empty list")
        if repeated := [value for i, value in enumerate(values) if value in values[:i]]:
            raise InputError(f"{key} lists {repeated[0]!r} twice")
    for *point, seed in itertools.product(*axes.values()):
        sweep = dict(zip(swept, point, strict=True))
        for settings in runs_of(resolve(parse(keys | sweep | {"seed": seed}))):
            yield Planned(arm, sweep, settings)


def _is_sweep(key: str, value: Any, keys: Mapping[str, Any]) -> bool:
    """Whether the value is a list where the key expects one item."""
    if not isinstance(value, list):
        return False
    if key.startswith("model.") or "model.name" not in keys:
        return True
    model = keys["model.name"]
    expected = known_keys(model[0] if isinstance(model, list) and model else model).get(key)
    takes_list = any(get_origin(option) is list for option in (expected, *get_args(expected)))
    return not takes_list or any(isinstance(item, list) for item in value)
