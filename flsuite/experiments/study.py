"""Study files: arms, sweeps and seeds, unfolded into checked runs."""

import itertools
import math
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args, get_origin

from flclassificationdata.errors import InputError
from flclassificationdata.resolve import site_names
from flsuite.analyses import AnalysisSettings
from flsuite.classifier import ANALYSES, family, registered
from flsuite.learning.gradient_settings import GRADIENT_KEYS
from flsuite.protocol.proposals import Marks
from flsuite.resolve import FEDERATED_KEYS, flatten, known_keys, parse, resolve, runs_of, validated
from flsuite.resolve.app import CONFIG, App, AppSettings, check_keys
from flsuite.settings import Settings
from flsuite.store.results import Trial
from flsuite.store.start import with_model_name, with_start
from flsuite.system.files.toml_files import read_toml
from flsuite.system.user_code import KEYS, Code

# These are relative to the study file.
_PATH_KEYS = (
    *("data.path", "data.parties", "data.vectors"),
    *("model.weights_file", "superlink.ca", "start_from", "app"),
)
MOST_RUNS = 20_000
# A study's baselines may inherit these from its top level, and do without them.
_FOR_OTHER_ARMS = (*FEDERATED_KEYS, "privacy.", "superlink.", "ray.", "max_rows", "leave_site_out")


@dataclass(frozen=True)
class StudyRun:
    arm: str
    sweep: dict[str, Any]
    settings: Settings
    given: frozenset[str] = frozenset()  # the keys that the study means for this arm
    marks: Marks | None = None  # of its real sites' rows, once they have approved it
    tune: tuple[str, ...] = ()  # the arm's `tune`
    trials: tuple[Trial, ...] = ()  # of the tuned keys, once their values are chosen
    untuned: tuple[str, ...] = ()  # the keys that other arms tune, and this one does not

    @property
    def app(self) -> AppSettings | None:
        """Its settings, if it runs a user's Flower app."""
        return self.settings if isinstance(self.settings, AppSettings) else None

    @property
    def needs_pytorch(self) -> bool:
        return not self.app and family(self.settings.model.name).pytorch


def read_study(path: Path, overrides: Mapping[str, Any], *, quick: bool = False) -> list[StudyRun]:
    """Every run of the study. Overrides win over `quick` keys, and those over all others."""
    tree = read_toml(path)
    try:
        return expand(tree, overrides, path.parent, quick)
    except InputError as error:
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


def expand(
    tree: Mapping[str, Any], overrides: Mapping[str, Any], folder: Path, quick: bool = False
) -> list[StudyRun]:
    top = flatten(tree)
    if (ANALYSES in tree or ANALYSES in overrides) and "app" not in top | dict(overrides):
        return [
            _of_analyses(_layer(folder, _part_quick(top)[0]) | _layer(Path(), flatten(overrides)))
        ]
    arms = top.pop("arms", None)
    if arms in (None, []):
        arms = [{}]
    if not isinstance(arms, list) or not all(isinstance(arm, dict) for arm in arms):
        raise InputError("each arm must be a table that starts with [[arms]], in double brackets")

    runs: list[StudyRun] = []
    privacy_keys: set[str] = set()
    matched: set[str] = set()
    names: set[str] = set()
    for number, arm in enumerate(arms, 1):
        (ours, our_quick), (own, own_quick) = _part_quick(top), _part_quick(flatten(arm))
        scoped = _layer(Path(), *_scoped(flatten(overrides), str(arm.get("name", "")), matched))
        keys = _layer(folder, ours, own) | scoped
        given, of_app = frozenset(keys), "app" in keys
        keys = keys if of_app else with_model_name(keys)
        if quick:
            usual = {"seeds": [0]} if of_app else _quick_keys(keys.get("model.name"))
            keys |= _layer(folder, usual, our_quick, own_quick) | scoped
        alone = "app" if of_app else str(keys.get("mode", "federated"))
        unnamed = f"arm-{number}" if len(arms) > 1 else alone
        name = keys.pop("name", unnamed if not isinstance(keys.get("mode"), list) else "study")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of arm {number} must be a text, not {name!r}")
        if name in names:
            raise InputError(f"two arms are named {name!r}")
        names.add(name)
        tune = [] if of_app else keys.pop("tune", [])
        tune = tuple(map(str, tune if isinstance(tune, list) else [tune]))
        privacy_keys |= {key for key in keys if key.startswith("privacy.")}
        try:
            unfolded = list((_of_app if of_app else _unfold)(name, keys, MOST_RUNS - len(runs)))
            if runs and of_app != bool(runs[0].app):
                raise InputError(
                    "either all arms of a study have an app, or none: make two studies"
                )
        except InputError as error:
            raise InputError(f"arm {name!r}: {error}" if arm else str(error)) from None
        if len(arms) > 1:
            inherited = given - own.keys() - unfolded[0].sweep.keys()
            given -= {key for key in inherited if key.startswith(_FOR_OTHER_ARMS)}
        runs += [replace(run, given=given, tune=tune) for run in unfolded]
    for key in {key for key in flatten(overrides) if ":" in key} - matched:
        raise InputError(f"--set {key}: no arm's name matches")
    # A baseline arm may inherit privacy keys, but a study in which no arm uses them is a slip.
    if privacy_keys and not privacy_keys & {"privacy.epsilon", "privacy.mechanism"}:
        raise InputError(f"{min(privacy_keys)} has no effect without privacy.epsilon")
    return runs


def _of_analyses(keys: dict[str, Any]) -> StudyRun:
    """Its one run, so that each analysis has one answer."""
    analyses = keys.pop(ANALYSES, None)
    if not isinstance(analyses, list) or not all(isinstance(own, dict) for own in analyses):
        raise InputError("each analysis must be a table under [[analyses]], in double brackets")
    for key in keys:
        if key == "arms" or key.startswith("model."):
            raise InputError(f"[[analyses]] stands in place of arms and a model: remove {key}")
    if isinstance(seeds := keys.get("seed"), list) and len(seeds) == 1:
        keys["seed"] = seeds[0]
    given, keys = frozenset(keys), keys | {"model.name": ANALYSES}
    for key in (key for key, value in keys.items() if is_sweep(key, value, keys)):
        raise InputError(f"[[analyses]] has one answer, from all rows: give {key} no list")
    if "privacy.epsilon" not in keys:
        for key in (key for key in keys if key.startswith("privacy.")):
            raise InputError(f"{key} has no effect without privacy.epsilon")
    checked = [
        validated(AnalysisSettings, own, f"in analysis {own.get('name', number)!r}, ")
        for number, own in enumerate(analyses, 1)
    ]
    return StudyRun(ANALYSES, {}, resolve(parse(keys | {"model.analyses": checked})), given)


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


def absolute_paths(keys: Mapping[str, Any]) -> dict[str, Any]:
    """For keys from the command line, whose paths start at the working directory."""
    return {"seeds" if key == "seed" else key: value for key, value in _layer(Path(), keys).items()}


def _layer(folder: Path, *tables: Mapping[str, Any]) -> dict[str, Any]:
    """The tables merged, later over earlier, with `seeds` as `seed` and paths made absolute."""

    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return [absolute(item) for item in value]
        return (
            str((folder / Path(value).expanduser()).resolve()) if isinstance(value, str) else value
        )

    def located(value: Any) -> Any:
        if isinstance(value, list):
            return [located(item) for item in value]
        code = Code.named(value)
        return str(replace(code, path=Path(absolute(str(code.path))))) if code else value

    merged: dict[str, Any] = {}
    for table in tables:
        if "seed" in table and "seeds" in table:
            raise InputError("give seeds or seed, not both")
        merged |= {"seed" if key == "seeds" else key: value for key, value in table.items()}
    merged |= {key: located(merged[key]) for key in KEYS if key in merged}
    return {key: absolute(value) if key in _PATH_KEYS else value for key, value in merged.items()}


def _axes(keys: dict[str, Any], room: int) -> tuple[dict[str, list[Any]], list[int], int]:
    """The swept keys, the seeds, which it takes out of `keys`, and how many runs they make."""
    seeds = keys.pop("seed", 0)
    swept = {key: value for key, value in keys.items() if is_sweep(key, value, keys)}
    seeds = seeds if isinstance(seeds, list) else [seeds]
    axes = swept | {"seeds": seeds}
    _check_room(runs := math.prod(map(len, axes.values())), room)
    for key, values in axes.items():
        if not values:
            raise InputError(f"{key} is an empty list")
        counts = Counter(repr(v) if isinstance(v, list | dict) else v for v in values)
        if repeated := [value for value, count in counts.items() if count > 1]:
            raise InputError(f"{key} lists {repeated[0]!r} twice")
    for seed in seeds:
        validated(Settings, {"seed": seed, "model": {"name": ""}}, "")
    return swept, seeds, runs


def _of_app(arm: str, keys: dict[str, Any], room: int) -> Iterator[StudyRun]:
    check_keys(keys)
    swept, seeds, _ = _axes(keys, room)
    apps = {str(folder): App(folder) for folder in swept.get("app", [keys["app"]])}
    for *point, seed in itertools.product(*swept.values(), seeds):
        own = keys | (sweep := dict(zip(swept, point, strict=True))) | {"seed": seed}
        yield StudyRun(arm, sweep, apps[str(own["app"])].settings(own))


def _unfold(arm: str, keys: dict[str, Any], room: int) -> Iterator[StudyRun]:
    """The arm's runs, if the study has `room` for so many."""
    for key in (key for key in keys if key.startswith(CONFIG)):
        raise InputError(f'{key} needs app = "DIR", the folder of a Flower app')
    swept, seeds, runs = _axes(keys, room)
    for point in itertools.product(*swept.values()):
        sweep = dict(zip(swept, point, strict=True))
        stated = parse(with_start(keys | sweep))
        if swept.keys() & GRADIENT_KEYS:  # also at such a key's default, or the method would vary
            stated = stated.changed(
                strategy=stated.strategy or family(stated.model.name).strategies[0]
            )
        resolved = resolve(stated)  # no default rests on the seed
        unseen = _leaving_out(stated, resolved)
        if resolved.unseen_site:
            resolved = resolve(stated.changed(leave_site_out=False))
        by_site = runs_of(resolved.changed(leave_site_out=False))
        _check_room(runs := runs + len(seeds) * (len(by_site) - 1) + len(unseen), room)
        for seed in seeds:
            fits = [False, True] if by_site[0].final_fit and seed == seeds[0] else [False]
            for final_fit, settings in itertools.product(fits, by_site):
                yield StudyRun(arm, sweep, settings.changed(seed=seed, final_fit=final_fit))
        yield from (StudyRun(arm, sweep, settings.changed(seed=seeds[0])) for settings in unseen)


def _leaving_out(stated: Settings, resolved: Settings) -> list[Settings]:
    """A run for each site that is left out. It has a trainer less, so the rules apply anew."""
    if resolved.leave_site_out is not True:
        return [resolved] if resolved.leave_site_out else []
    runs = []
    for site in site_names(resolved.data):
        try:
            runs.append(resolve(stated.changed(leave_site_out=site)))
        except InputError as error:
            raise InputError(f"leave_site_out, without {site!r}: {error}") from None
    return runs


def _check_room(runs: int, room: int) -> None:
    if runs > room:
        raise InputError(
            f"sweeps, seeds and local sites make at least {MOST_RUNS - room + runs:,} runs, and "
            f"the limit for a study is {MOST_RUNS:,}"
        )


def is_sweep(key: str, value: Any, keys: Mapping[str, Any]) -> bool:
    """Whether the value is a list where the key expects one item."""
    if not isinstance(value, list):
        return False
    if key.startswith("model.") or "model.name" not in keys:
        return True
    model = keys["model.name"]
    expected = known_keys(model[0] if isinstance(model, list) and model else model).get(key)
    takes_list = any(get_origin(option) is list for option in (expected, *get_args(expected)))
    return not takes_list or any(isinstance(item, list) for item in value)
