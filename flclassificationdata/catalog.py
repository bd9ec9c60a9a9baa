"""What follows from the data settings alone: checks, defaults, site names and the content hash."""

from pathlib import Path

from flclassificationdata import cache
from flclassificationdata.errors import InputError
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Kind, Source, source_named

DEFAULT_CLIENTS = 5
_OWN_KEYS: dict[Kind, tuple[str, ...]] = {
    "mail": ("features", "vectors", "buckets", "dimensions"),
    "table": ("split", "columns"),
}
_PLURALS: dict[Kind, str] = {"mail": "mail", "table": "tables", "image": "images"}


def resolve(settings: DataSettings, *, features: str) -> DataSettings:
    """Check the settings and fill in their defaults, without reading any data. Idempotent.

    `features` is the kind that the model prefers. It applies to mail whose settings name none.
    """
    source = source_named(settings.name)
    for owner, keys in _OWN_KEYS.items():
        for key in keys if owner != source.kind else ():
            _refuse(settings, key, f"applies to {_PLURALS[owner]} only, and {source.description}")
    if source.test_fraction is None:
        _refuse(settings, "test_fraction", f"cannot be set: '{source.name}' has official test rows")
    defaults: dict[str, object] = {"test_fraction": settings.test_fraction or source.test_fraction}
    if source.kind == "mail":
        defaults["features"] = _mail_features(settings, features)
    elif source.kind == "table":
        defaults["split"] = settings.split or "grouped"
    if settings.partition is None:
        _refuse(settings, "alpha", 'needs data.partition = "dirichlet" or "quantity"')
    names = site_names(settings)
    if _is_dealt(settings):
        defaults |= {"clients": len(names), "partition": _partition(settings)}
    if _partition(settings) == "label-pairs":
        _check_pairs(source, len(names))
    for site in settings.sites or []:
        if site not in names:
            listed = ", ".join(names) if len(names) <= 10 else f"{names[0]} to {names[-1]}"
            raise InputError(f"data.sites: there is no site '{site}'. The sites are {listed}.")
        if settings.sites and settings.sites.count(site) > 1:
            raise InputError(f"data.sites names '{site}' more than once.")
    return DataSettings.model_validate(settings.model_dump() | defaults)


def kind(settings: DataSettings) -> Kind:
    return source_named(settings.name).kind


def site_names(settings: DataSettings) -> list[str]:
    """All sites in order, whether they train or not."""
    if not _is_dealt(settings):
        return list(source_named(settings.name).sites)
    return [f"site-{number + 1}" for number in range(settings.clients or DEFAULT_CLIENTS)]


def sites_per_row(settings: DataSettings) -> int:
    """The most sites that train on any one row. Privacy is accounted for that many."""
    return 2 if _partition(settings) == "label-pairs" else 1


def digest(settings: DataSettings) -> str:
    """A hash of the content of every file that the rows depend on, wherever the files lie."""
    paths = source_named(settings.name).paths()
    if settings.vectors is not None:
        if not Path(settings.vectors).is_file():
            raise InputError(f"data.vectors: there is no file {settings.vectors}")
        paths.append(Path(settings.vectors))
    return cache.files_digest(paths)


def _is_dealt(settings: DataSettings) -> bool:
    return bool(settings.clients or settings.partition or not source_named(settings.name).sites)


def _partition(settings: DataSettings) -> str:
    return settings.partition or source_named(settings.name).partition


def _check_pairs(source: Source, clients: int) -> None:
    rule = 'data.partition = "label-pairs" gives each site two classes'
    remedy = 'choose another data.partition, such as "iid"'
    if source.classes % 2 or source.classes < 4:
        raise InputError(
            f"{rule}, so it needs an even number of them, at least 4. "
            f"'{source.name}' has {source.classes}: {remedy}."
        )
    if source.classes != 2 * clients:
        raise InputError(
            f"{rule}, so the {source.classes} of '{source.name}' need {source.classes // 2} sites, "
            f"not {clients}. Remove data.clients, or {remedy}."
        )


def _mail_features(settings: DataSettings, preferred: str) -> str:
    if settings.vectors is not None:
        if settings.features == "hashed":
            raise InputError('data.vectors cannot go with data.features = "hashed". Remove one.')
        _refuse(settings, "dimensions", "cannot go with data.vectors, whose file sets the width")
        preferred = "word2vec"
    # Where the kind is named it may be swept, and then each kind's size is needed in its turn.
    if settings.features is None and preferred == "hashed":
        _refuse(settings, "dimensions", 'needs data.features = "word2vec"')
    elif settings.features is None:
        _refuse(settings, "buckets", 'needs data.features = "hashed"')
    return settings.features or preferred


def _refuse(settings: DataSettings, key: str, reason: str) -> None:
    """Refuse a key that is set but would have no effect."""
    if getattr(settings, key) != DataSettings.model_fields[key].default:
        raise InputError(f"data.{key} {reason}.")
