"""From what a user wrote to checked, complete settings."""

import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from keyword import iskeyword
from math import isfinite
from typing import Any

from pydantic import BaseModel, ValidationError

from flclassificationdata.errors import InputError, UnknownError
from flclassificationdata.origins import source_of
from flclassificationdata.resolve import resolve_data, site_names
from flsuite.classifier import ANALYSES, Family, check_installed, family, models
from flsuite.resolve import rules
from flsuite.resolve.code import code_in, of_flower, with_pinned_code
from flsuite.resolve.defaults import for_mode_and_engine, for_real_sites
from flsuite.resolve.privacy import mechanism_of, with_copies_counted, with_privacy
from flsuite.settings import POOLED, ModelSettings, Settings
from flsuite.system.user_code import KEYS, Code

# How the keys begin that only a federation has a use for.
FEDERATED_KEYS = (
    *("quorum", "deadline", "fault_tolerant", "cohort", "secagg", "personalise"),
    *("faults.", "compress.", "clock.", "privacy.noise"),
)
_OF_A_STUDY = ("seeds", "arms", "tune", "app", ANALYSES)  # keys that no single run has


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one table with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def known_keys(model_name: object) -> Mapping[str, Any]:
    """The type of each dotted key that a run of this model takes."""
    return _keys_with(_options(model_name))


@cache
def _keys_with(options: type[ModelSettings]) -> dict[str, Any]:
    tables = {
        name: spec.annotation
        for name, spec in Settings.model_fields.items()
        if isinstance(spec.annotation, type) and issubclass(spec.annotation, BaseModel)
    }
    tables["model"] = options
    keys = {k: spec.annotation for k, spec in Settings.model_fields.items() if k not in tables}
    for name, table in tables.items():
        keys |= {f"{name}.{key}": spec.annotation for key, spec in table.model_fields.items()}
    return keys


def parse(flat: Mapping[str, Any]) -> Settings:
    """Check each key and value by itself."""
    if "model.name" not in flat:
        near = difflib.get_close_matches("model.name", flat, n=1, cutoff=0.8)
        hint = f" (is {near[0]!r} a slip?)" if near else ""
        raise InputError(f"model.name is missing{hint}: choose from {', '.join(models())}")
    known = known_keys(flat["model.name"])
    tree, params = dict[str, Any](), dict[str, Any]()
    for key, value in flat.items():
        if key.startswith("params."):
            params |= _param(key.removeprefix("params."), value)
            continue
        if key in _OF_A_STUDY:
            raise UnknownError(f"{key} is a key of a whole study: give it in a study's file")
        if key not in known:
            raise UnknownError(_unknown_key(key, [*known, *_OF_A_STUDY], flat["model.name"]))
        table, _, name = key.rpartition(".")
        (tree.setdefault(table, {}) if table else tree)[name] = value
    tree["model"] = validated(_options(flat["model.name"]), tree["model"], "model.")
    settings: Settings = validated(Settings, tree | ({"params": params} if params else {}), "")
    return settings


def _param(name: str, value: Any) -> dict[str, Any]:
    if not (name.isascii() and name.isidentifier()) or iskeyword(name):
        raise InputError(f"params.{name} can be no keyword parameter in Python: rename it")
    if not isinstance(value, str | int) and not (isinstance(value, float) and isfinite(value)):
        raise InputError(f"params.{name} cannot be {value!r}: give a number, a text or true")
    return {name: value}


def resolve(settings: Settings) -> Settings:
    """Fill in the defaults, and refuse what breaks a rule. Only the rules compare keys."""
    name = settings.model.name
    check_installed(name)
    kind = family(name)
    if (mechanism := mechanism_of(settings)) != "client":
        _choose(f"privacy.mechanism for {name}", mechanism, [*kind.mechanisms, "none"])
    if settings.data.remote and not kind.vertical:
        settings = for_real_sites(settings)
    settings = kind.adjust(with_privacy(with_pinned_code(settings), kind))
    strategy, rounds = settings.strategy or kind.strategies[0], settings.rounds or kind.rounds
    if not (Code.named(strategy) or of_flower(strategy)):
        _choose(f"strategy for {name}", strategy, kind.strategies)
    settings = _with_data(settings.changed(strategy=strategy, rounds=rounds), kind)
    settings = with_copies_counted(for_mode_and_engine(settings))
    trainers = settings.data.sites or site_names(settings.data)
    if (unseen := settings.unseen_site) is not None and not settings.data.remote:
        _choose("leave_site_out", unseen, site_names(settings.data))
        trainers = [site for site in trainers if site != unseen]
        # The others hold no rows out, which a tuned model or an audit would need.
        settings = settings.changed(final_fit=False, personalise=False, audit=False)
        settings = settings.changed("data", sites=trainers)
    rules.check(settings, trainers)
    if settings.site is not None:
        _choose("site", settings.site, trainers)
    return settings


def _with_data(settings: Settings, kind: Family) -> Settings:
    name = settings.model.name
    if kind.vertical:
        settings = settings.changed("data", id=settings.data.id or "id")
    if (source := source_of(settings.data)).kind not in kind.reads:
        reads = " or ".join(kind.reads)
        raise InputError(f"model {name!r} reads {reads}, and {source.description}")
    data = resolve_data(settings.data, features=kind.features[0])
    if POOLED in site_names(data):
        raise InputError(f"no site can be named {POOLED!r}, which stands for central training")
    if data.features is not None:
        _choose(f"data.features for {name}", data.features, kind.features)
    settings = settings.changed(data=data)
    if kind.vertical and settings.mode == "local":
        return settings.changed(site=settings.site or source.sites[0])
    if settings.tuned_for_own_data and not kind.vertical:
        return settings.changed("data", holdout=data.holdout or "hashed")
    return settings


def unused_keys(settings: Settings) -> dict[str, str]:
    """The dotted keys that have no effect in these resolved settings, each with the reason."""
    data, privacy = settings.data, settings.privacy
    alone = f"in {settings.mode} mode only one site trains"
    vectors, even = data.features in ("word2vec", "subwords"), ("iid", "label-pairs")
    is_honest = not settings.faults.poison and settings.faults.attack != "backdoor"
    groups = [
        (not privacy.mechanism, ["privacy."], "privacy is off"),
        (not privacy.shared, ["privacy.colluders"], "each site adds all of its own noise"),
        (settings.mode != "federated", FEDERATED_KEYS, alone),
        (settings.mode == "local", ["leave_site_out"], "a site alone sees no other anyway"),
        (is_honest, ["faults.attack"], "no site is hostile: set faults.poison"),
        (not settings.clock.slow, ["clock.slowdown"], "no site is slow: set clock.slow"),
        (not settings.start_from, ["disjoint"], "only start_from uses it"),
        (not settings.secagg, ["max_rows"], "only secure aggregation uses it"),
        (settings.engine != "deployment", ["superlink."], "no SuperLink is used"),
        (settings.engine != "simulation", ["ray."], "only engine 'simulation' uses Ray"),
        (not data.hashes_words, ["data.buckets"], "only hashed words have buckets"),
        (not vectors, ["data.dimensions"], "only word vectors have dimensions"),
        (data.features != "subwords", ["data.subword_model"], "only subwords come from a model"),
        (bool(data.vectors), ["data.subword_model"], "data.vectors names the model's folder"),
        (data.partition in even, ["data.alpha"], "this partition has no skew to set"),
    ]
    known = known_keys(settings.model.name).keys() - {"privacy.mechanism"}  # which may be "none"
    idle = [(tuple(keys), reason) for applies, keys, reason in groups if applies]
    unused = {key: reason for keys, reason in idle for key in known if key.startswith(keys)}
    for key in _idle_params(settings):
        unused[f"params.{key}"] = "no code of this arm has that keyword"
    return unused | settings.model.unused_keys(settings)


def _idle_params(settings: Settings) -> set[str]:
    """No file is run once each has its use, since a network's would import PyTorch."""
    idle = set(settings.params)
    idle = idle and idle - settings.model.params_of_strategy(settings)
    for code in filter(None, (code_in(settings, key) for key in KEYS if key != "strategy")):
        idle = idle and idle - code.bound().keywords.keys()
    return idle


def runs_of(settings: Settings) -> list[Settings]:
    """The runs that resolved settings stand for: in local mode, one for each site."""
    if settings.mode != "local" or settings.site is not None:
        return [settings]
    sites = settings.data.sites or site_names(settings.data)
    return [settings.changed(site=site) for site in sites]


def _options(model_name: object) -> type[ModelSettings]:
    if model_name != ANALYSES:
        _choose("model.name", model_name, models())
    return family(str(model_name)).options


def _choose(key: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        near = difflib.get_close_matches(str(value), choices, n=1)
        hint = f"did you mean {near[0]!r}? " if near else ""
        raise UnknownError(f"{key} cannot be {value!r}: {hint}the choices are {', '.join(choices)}")


def _unknown_key(key: str, known: list[str], model_name: str) -> str:
    table, _, rest = key.partition(".")
    if "." in rest and rest in known:
        own, _, last = rest.partition(".")
        return f"unknown key {key!r}: it stands under [{table}]. Write {last} under [{own}]"
    last = key.rpartition(".")[2]
    near = [other for other in known if other.rpartition(".")[2] == last]
    near = near or difflib.get_close_matches(key, known, n=1, cutoff=0.7)
    scope = f" for model {model_name!r}" if key.startswith("model.") else ""
    if scope and (others := [name for name in models() if key in known_keys(name)]):
        hint = f", or did you mean {near[0]!r}?" if near else ""
        return f"unknown key {key!r}{scope}: it is a key of {', '.join(others)}{hint}"
    if near:
        return f"unknown key {key!r}{scope}: did you mean {near[0]!r}?"
    siblings = [other for other in known if other.rpartition(".")[0] == key.rpartition(".")[0]]
    return f"unknown key {key!r}{scope}: the keys are {', '.join(siblings or known)}"


def validated(table: type[BaseModel], values: dict[str, Any], prefix: str) -> Any:
    try:
        return table.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = prefix + ".".join(part for part in first["loc"] if isinstance(part, str))
        if first["type"] in ("missing", "extra_forbidden"):
            what = "is missing" if first["type"] == "missing" else "is no key"
            raise InputError(
                f"{key} {what}: the keys are {', '.join(table.model_fields)}"
            ) from None
        rule = first["msg"].replace("Input should", "it must").removeprefix("Value error, ")
        if first["type"] == "less_than_equal" and isinstance(most := first["ctx"]["le"], int):
            rule = f"the limit is {most:,}" if most > 1 else rule
        kind = UnknownError if first["type"] == "literal_error" else InputError
        raise kind(f"{key} cannot be {first['input']!r}: {rule}") from None
