"""From what a user wrote to checked, complete settings."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from flclassificationdata import catalog
from flclassificationdata.errors import InputError
from flsuite.classifier import Family, family, registered
from flsuite.protocol import POOLED
from flsuite.settings import FaultSettings, LinkSettings, ModelSettings, PrivacySettings, Settings

_COMMON_PRIVACY_KEYS = ("mechanism", "epsilon", "delta", "sites_per_row", "repeatable")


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
    kind = family(name)
    settings = kind.adjust(settings.model_copy(update={"privacy": _privacy(settings, kind)}))
    if kind.vertical:
        settings = _vertical(settings)
    if (source := catalog.source_of(settings.data)).kind not in kind.reads:
        reads = " or ".join(kind.reads)
        raise InputError(f"model {name!r} reads {reads}, and {source.description}")
    data = catalog.resolve(settings.data, features=kind.features[0])
    if POOLED in catalog.site_names(data):
        raise InputError(f"no site can be named {POOLED!r}, which stands for central training")
    if data.features is not None:
        _choose(f"data.features for {name}", data.features, kind.features)
    strategy = settings.strategy or kind.strategies[0]
    _choose(f"strategy for {name}", strategy, kind.strategies)
    if settings.site is not None:
        if settings.mode != "local":
            raise InputError("site names the one site that trains, so it needs mode = 'local'")
        _choose("site", settings.site, data.sites or catalog.site_names(data))
    if settings.mode != "federated":  # so that a study's baselines can share its top-level faults
        settings = settings.model_copy(update={"faults": FaultSettings()})
    if settings.privacy.mechanism:
        copies = max(settings.privacy.sites_per_row, catalog.sites_per_row(data))
        privacy = settings.privacy.model_copy(update={"sites_per_row": copies})
        settings = settings.model_copy(update={"privacy": privacy})
    _check_exchange(settings, len(data.sites or catalog.site_names(data)))
    settings = _with_engine(settings)
    filled = {"data": data, "strategy": strategy, "rounds": settings.rounds or kind.rounds}
    return settings.model_copy(update=filled)


def runs_of(settings: Settings) -> list[Settings]:
    """The runs that resolved settings stand for: in local mode, one for each site."""
    if settings.mode != "local" or settings.site is not None:
        return [settings]
    sites = settings.data.sites or catalog.site_names(settings.data)
    return [settings.model_copy(update={"site": site}) for site in sites]


def _privacy(settings: Settings, kind: Family) -> PrivacySettings:
    privacy, model = settings.privacy, settings.model.name
    mechanism = privacy.mechanism or ("none" if privacy.epsilon is None else "record")
    _choose(f"privacy.mechanism for {model}", mechanism, [*kind.mechanisms, "none"])
    if mechanism == "none":
        return PrivacySettings()
    defaults = kind.mechanisms[mechanism]
    if privacy.epsilon is None and "epsilon" not in defaults:
        raise InputError(f"privacy.mechanism {mechanism!r} needs privacy.epsilon")
    given = privacy.model_dump(exclude_defaults=True)
    for key in given.keys() - {*defaults, *_COMMON_PRIVACY_KEYS}:
        raise InputError(f"privacy.{key} has no effect on {model} with mechanism {mechanism!r}")
    return privacy.model_copy(update={**defaults, **given, "mechanism": mechanism})


def _vertical(settings: Settings) -> Settings:
    given = {"secagg": settings.secagg, "audit": settings.audit, "quorum": settings.quorum}
    for key, value in (given | {"faults.dropout": settings.faults.dropout}).items():
        if value:
            raise InputError(f"{key} has no meaning for {settings.model.name}, which is vertical")
    data = settings.data.model_copy(update={"id": settings.data.id or "id"})
    holder = catalog.site_names(data)[0]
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
    if settings.engine != "deployment":
        return settings.model_copy(update={"superlink": LinkSettings()})
    if link != LinkSettings() and not link.address:
        raise InputError("superlink.address is missing")
    if link.address and link.insecure == (link.ca is not None):
        raise InputError("superlink.address needs either superlink.ca or superlink.insecure = true")
    return settings


def _check_exchange(settings: Settings, sites: int) -> None:
    if settings.quorum and settings.quorum > sites:
        raise InputError(f"quorum is {settings.quorum}, but only {sites} sites train")
    if not settings.secagg:
        return
    if settings.mode != "federated":
        raise InputError(f"secagg adds up several sites, so it cannot go with {settings.mode} mode")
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
        raise InputError(f"{key} cannot be {first['input']!r}: {rule}") from None
