"""What follows from the data settings alone: checks, defaults, site names and the content hash."""

from pathlib import Path

from flclassificationdata import cache
from flclassificationdata.errors import InputError
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Kind, source_named

DEFAULT_CLIENTS = 5
_MAIL_KEYS = ("features", "vectors", "buckets", "dimensions")


def resolve(settings: DataSettings, *, features: str) -> DataSettings:
    """Check the settings and fill in their defaults, without reading any data. Idempotent.

    `features` is the kind that the model prefers. It applies to mail whose settings name none.
    """
    defaults: dict[str, object] = {}
    if kind(settings) == "mail":
        defaults["features"] = _mail_features(settings, features)
    else:
        for key in _MAIL_KEYS:
            _refuse(settings, key, f"applies to mail only, and '{settings.name}' is a table")
    if settings.partition is None:
        _refuse(settings, "alpha", 'needs data.partition = "dirichlet" or "quantity"')
    names = site_names(settings)
    if _is_dealt(settings):
        defaults |= {"clients": len(names), "partition": settings.partition or "iid"}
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
