"""From what a user wrote to checked, complete settings."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from flclassificationdata.errors import InputError
from flclassificationdata.origins import source_of
from flclassificationdata.resolve import resolve_data, site_names, sites_per_person, sites_per_row
from flsuite.classifier import check_installed, family, registered
from flsuite.resolve.code import with_pinned_strategy
from flsuite.resolve.cohorts import check_client_level, check_cohort
from flsuite.resolve.privacy import mechanism_of, pools_persons, with_privacy
from flsuite.resolve.real_sites import for_real_sites
from flsuite.resolve.start import check_final_fit, check_goes_on
from flsuite.resolve.updates import check_updates, without_federated_keys
from flsuite.settings import (
    MOST_STEPS,
    POOLED,
    FaultSettings,
    LinkSettings,
    ModelSettings,
    PrivacySettings,
    RaySettings,
    Settings,
)
from flsuite.system.user_code import Code


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one table with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def known_keys(model_name: object) -> dict[str, Any]:
    """The type of each dotted key that a run of this model takes."""
    tables = {
        name: spec.annotation
        for name, spec in Settings.model_fields.items()
        if isinstance(spec.annotation, type) and issubclass(spec.annotation, BaseModel)
    }
    tables["model"] = _options(model_name)
    keys = {k: spec.annotation for k, spec in Settings.model_fields.items() if k not in tables}
    for name, table in tables.items():
        keys |= {f"{name}.{key}": spec.annotation for key, spec in table.model_fields.items()}
    return keys


def parse(flat: Mapping[str, Any]) -> Settings:
    """Check each key and value by itself."""
    if "model.name" not in flat:
        near = difflib.get_close_matches("model.name", flat, n=1, cutoff=0.8)
        hint = f" (is {near[0]!r} a slip?)" if near else ""
        raise InputError(f"model.name is missing{hint}: choose from {', '.join(registered())}")
    known = known_keys(flat["model.name"])
    tree: dict[str, Any] = {}
    for key, value in flat.items():
        if key not in known:
            raise InputError(_unknown_key(key, [*known, "seeds", "arms"], flat["model.name"]))
        table, _, name = key.rpartition(".")
        (tree.setdefault(table, {}) if table else tree)[name] = value
    tree["model"] = validated(_options(flat["model.name"]), tree["model"], "model.")
    settings: Settings = validated(Settings, tree, "")
    return settings


def resolve(settings: Settings) -> Settings:
    """Fill in the defaults, and refuse keys that do not go together."""
    name = settings.model.name
    check_installed(name)
    kind = family(name)
    if settings.data.remote and not kind.vertical:
        settings = for_real_sites(settings)
    mechanisms = [*kind.mechanisms, "none"]
    if (mechanism := mechanism_of(settings)) != "client":
        _choose(f"privacy.mechanism for {name}", mechanism, mechanisms)
    settings = kind.adjust(with_privacy(with_pinned_strategy(settings, kind), kind))
    if kind.vertical:
        settings = _vertical(settings)
    if (source := source_of(settings.data)).kind not in kind.reads:
        reads = " or ".join(kind.reads)
        raise InputError(f"model {name!r} reads {reads}, and {source.description}")
    data = resolve_data(settings.data, features=kind.features[0])
    if settings.tuned_for_own_data and not kind.vertical:
        data = data.model_copy(update={"holdout": data.holdout or "hashed"})
    if POOLED in site_names(data):
        raise InputError(f"no site can be named {POOLED!r}, which stands for central training")
    if data.features is not None:
        _choose(f"data.features for {name}", data.features, kind.features)
    strategy = settings.strategy or kind.strategies[0]
    if not Code.named(strategy):
        _choose(f"strategy for {name}", strategy, kind.strategies)
    if settings.site is not None:
        if settings.mode != "local":
            raise InputError("site names the one site that trains, so it needs mode = 'local'")
        _choose("site", settings.site, data.sites or site_names(data))
    if settings.mode != "federated":  # so that a study's baselines can share its top-level faults
        settings = without_federated_keys(settings)
    if settings.privacy.mechanism:
        copies = max(settings.privacy.sites_per_row, sites_per_row(data))
        if settings.protects_persons and not pools_persons(settings):
            copies = max(copies, sites_per_person(data))
        privacy = settings.privacy.model_copy(update={"sites_per_row": copies})
        settings = settings.model_copy(update={"privacy": privacy})
    sites = len(data.sites or site_names(data))
    _check_exchange(settings, min(sites, settings.cohort or sites))
    settings = _with_engine(settings)
    filled = {"data": data, "strategy": strategy, "rounds": settings.rounds or kind.rounds}
    settings = settings.model_copy(update=filled)
    _check_rounds(settings)
    check_goes_on(settings)
    check_final_fit(settings, vertical=kind.vertical)
    check_client_level(settings)
    check_cohort(settings, sites)
    check_updates(settings, sites)
    return settings


def unused_keys(settings: Settings) -> dict[str, str]:
    """The dotted keys that have no effect in these resolved settings, each with the reason."""
    data, alone = settings.data, f"in {settings.mode} mode only one site trains"
    groups = [
        (settings.mode != "federated", ["quorum", "deadline", "fault_tolerant", "cohort"], alone),
        (settings.mode != "federated", ["compress.bits", "personalise"], alone),
        (settings.mode != "federated", _keys("faults", FaultSettings), alone),
        (not settings.privacy.mechanism, _keys("privacy", PrivacySettings)[1:], "privacy is off"),
        (not settings.privacy.shared, ["privacy.colluders"], "each site adds all of its own noise"),
        (settings.mode != "federated", ["privacy.noise"], alone),
        (not settings.start_from, ["disjoint"], "only start_from uses it"),
        (not settings.secagg, ["max_rows"], "only secure aggregation uses it"),
        (settings.engine != "deployment", _keys("superlink", LinkSettings), "no SuperLink is used"),
        (settings.engine != "simulation", ["ray.address"], "only engine 'simulation' uses Ray"),
        (not data.hashes_words, ["data.buckets"], "only hashed words have buckets"),
        (
            data.features not in ("word2vec", "subwords"),
            ["data.dimensions"],
            "only word vectors have dimensions",
        ),
        (data.features != "subwords", ["data.subword_model"], "only subwords come from a model"),
        (bool(data.vectors), ["data.subword_model"], "data.vectors names the model's folder"),
        (
            data.partition in ("iid", "label-pairs"),
            ["data.alpha"],
            "this partition has no skew to set",
        ),
    ]
    unused = {key: reason for applies, keys, reason in groups if applies for key in keys}
    return unused | settings.model.unused_keys(settings)


def _keys(name: str, table: type[BaseModel]) -> list[str]:
    return [f"{name}.{key}" for key in table.model_fields]


def runs_of(settings: Settings) -> list[Settings]:
    """The runs that resolved settings stand for: in local mode, one for each site."""
    if settings.mode != "local" or settings.site is not None:
        return [settings]
    sites = settings.data.sites or site_names(settings.data)
    return [settings.model_copy(update={"site": site}) for site in sites]


def _vertical(settings: Settings) -> Settings:
    given = {"secagg": settings.secagg, "audit": settings.audit, "quorum": settings.quorum}
    for key, value in (given | {"faults.dropout": settings.faults.dropout}).items():
        if value:
            raise InputError(f"{key} has no meaning for {settings.model.name}, which is vertical")
    data = settings.data.model_copy(update={"id": settings.data.id or "id"})
    holder = site_names(data)[0]
    if settings.site not in (None, holder):
        raise InputError(f"only the label holder, {holder}, can train alone")
    site = holder if settings.mode == "local" else settings.site
    return settings.model_copy(update={"data": data, "site": site})


def _with_engine(settings: Settings) -> Settings:
    link = settings.superlink
    if settings.data.remote:
        if settings.mode == "central":
            raise InputError(
                "central mode pools the rows, and data.remote leaves them at the sites"
            )
        if settings.engine != "deployment" or not link.address:
            raise InputError("data.remote needs engine = 'deployment' and superlink.address")
    if settings.deployed and settings.mode == "central":  # so a study's baselines can inherit it
        settings = settings.model_copy(update={"engine": "inprocess"})
    if settings.deployed and settings.audit:
        raise InputError(f"an audit reads the rows, which {settings.engine}'s server does not hold")
    if settings.engine != "simulation":
        settings = settings.model_copy(update={"ray": RaySettings()})
    elif (address := settings.ray.address) is not None:
        parts = re.fullmatch(r"[\w.:\[\]-]+:([0-9]{1,5})", address)
        if not (parts and 0 < int(parts[1]) < 2**16):
            raise InputError(f"ray.address must be the HOST:PORT of Ray's head, not {address!r}")
    if settings.engine != "deployment":
        return settings.model_copy(update={"superlink": LinkSettings()})
    if link != LinkSettings() and not link.address:
        raise InputError("superlink.address is missing")
    if link.address and link.insecure == (link.ca is not None):
        raise InputError("superlink.address needs either superlink.ca or superlink.insecure = true")
    return settings


def _check_rounds(settings: Settings) -> None:
    if settings.fault_tolerant and not settings.model.takes_gradient_steps(settings):
        raise InputError(f"fault_tolerant skips rounds, and {settings.strategy!r} needs each one")
    if (steps := (settings.privacy.steps or 0) * (settings.rounds or 0)) > MOST_STEPS:
        raise InputError(f"rounds times privacy.steps is {steps:,}: the limit is {MOST_STEPS:,}")


def _check_exchange(settings: Settings, sites: int) -> None:
    if settings.quorum and settings.quorum > sites:
        raise InputError(f"quorum is {settings.quorum}, but only {sites} sites train in a round")
    if not settings.secagg:
        return
    if settings.mode != "federated":
        raise InputError(f"secagg adds up several sites, so it cannot go with {settings.mode} mode")
    if settings.privacy.shared and settings.privacy.colluders >= sites:
        raise InputError(f"privacy.colluders must be below the {sites} sites that train")
    if sites < 2:
        raise InputError("secagg needs at least 2 training sites: a sum of one hides nothing")
    if settings.quorum and settings.quorum <= sites // 2:
        raise InputError(f"secagg needs a quorum of more than half of the {sites} sites")


def _options(model_name: object) -> type[ModelSettings]:
    _choose("model.name", model_name, registered())
    return family(str(model_name)).options


def _choose(key: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        near = difflib.get_close_matches(str(value), choices, n=1)
        hint = f"did you mean {near[0]!r}? " if near else ""
        raise InputError(f"{key} cannot be {value!r}: {hint}the choices are {', '.join(choices)}")


def _unknown_key(key: str, known: list[str], model_name: str) -> str:
    table, _, rest = key.partition(".")
    if "." in rest and rest in known:
        own, _, last = rest.partition(".")
        return f"unknown key {key!r}: it stands under [{table}]. Write {last} under [{own}]"
    last = key.rpartition(".")[2]
    near = [other for other in known if other.rpartition(".")[2] == last]
    near = near or difflib.get_close_matches(key, known, n=1, cutoff=0.7)
    scope = f" for model {model_name!r}" if key.startswith("model.") else ""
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
        rule = first["msg"].replace("Input should", "it must").removeprefix("Value error, ")
        if first["type"] == "less_than_equal" and isinstance(most := first["ctx"]["le"], int):
            rule = f"the limit is {most:,}" if most > 1 else rule
        raise InputError(f"{key} cannot be {first['input']!r}: {rule}") from None
