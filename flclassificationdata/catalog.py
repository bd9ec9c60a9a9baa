"""What is known before a split: checks, defaults, site names and the content hash.

Only `data.path` is read for this, once, since its kind and its sites are in its files.
"""

from pathlib import Path

from flclassificationdata import cache, own
from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once, places_in
from flclassificationdata.origins import PLACES, refuse
from flclassificationdata.origins import source_of as source_of
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Kind, Source

DEFAULT_CLIENTS = 5
_OWN_KEYS: dict[Kind, tuple[str, ...]] = {
    "mail": ("features", "vectors", "buckets", "dimensions"),
    "table": ("split", "columns", "categories", "fill"),
}
_VERTICAL_KEYS = {*PLACES, "id", "label", "classes", "fraction", "test_fraction", "validation"}
_PLURALS: dict[Kind, str] = {"mail": "mail", "table": "tables", "image": "images"}


def resolve(settings: DataSettings, *, features: str) -> DataSettings:
    """Check the settings and fill in their defaults. Idempotent.

    `features` is the kind that the model prefers. It applies to mail whose settings name none.
    """
    source = source_of(settings)
    if source.kind == "parties":
        return _resolve_parties(settings, source)
    for owner, keys in _OWN_KEYS.items():
        for key in keys if owner != source.kind else ():
            refuse(settings, key, f"applies to {_PLURALS[owner]} only, and {source.description}")
    if source.test_fraction is None:
        refuse(settings, "test_fraction", f"cannot be set: '{source.name}' has official test rows")
    defaults: dict[str, object] = {"test_fraction": settings.test_fraction or source.test_fraction}
    if source.kind == "mail":
        defaults["features"] = _mail_features(settings, features)
        if settings.remote and defaults["features"] == "word2vec" and settings.vectors is None:
            raise InputError(
                "Nobody can train word vectors at real sites, since that takes all mail in one "
                "place. Name a file in data.vectors, or choose a model that reads hashed words."
            )
    elif source.kind == "table":
        # In a table of a few categories most rows are equal, and whole kinds would be held out.
        defaults["split"] = settings.split or ("grouped" if settings.name else "random")
    if settings.partition is None:
        refuse(settings, "alpha", 'needs data.partition = "dirichlet" or "quantity"')
    names = site_names(settings)
    if _is_dealt(settings):
        defaults |= {"clients": len(names), "partition": _partition(settings)}
    if _partition(settings) == "label-pairs":
        _check_pairs(source, len(names))
    if settings.sites:
        defaults["sites"] = _as_spelled(settings.sites, names)
    return DataSettings.model_validate(settings.model_dump() | defaults)


def kind(settings: DataSettings) -> str:
    return source_of(settings).kind


def site_names(settings: DataSettings) -> list[str]:
    """All sites in order, whether they train or not."""
    if not _is_dealt(settings):
        return list(source_of(settings).sites)
    return [f"site-{number + 1}" for number in range(settings.clients or DEFAULT_CLIENTS)]


def sites_per_row(settings: DataSettings) -> int:
    """The most sites that train on any one row. Privacy is accounted for that many."""
    return 2 if _partition(settings) == "label-pairs" else 1


def digest(settings: DataSettings, *, of_path: str | None = None) -> str:
    """A hash of the content of every file that the rows depend on, wherever the files lie.

    Whoever has just read `data.path` gives its hash, and spares a second walk over its files.
    """
    if settings.parties:
        for path in settings.parties:
            if not Path(path).is_file():
                raise InputError(f"data.parties: there is no file {path}")
        return cache.files_digest(map(Path, settings.parties))
    paths = [] if settings.path or settings.remote else source_of(settings).paths()
    if settings.vectors is not None:
        if not Path(settings.vectors).is_file():
            raise InputError(f"data.vectors: there is no file {settings.vectors}")
        paths.append(Path(settings.vectors))
    if settings.path is None:
        return cache.files_digest(paths)
    return cache.joint_digest(
        [of_path or own.digest(Path(settings.path)), cache.files_digest(paths)]
    )


def _resolve_parties(settings: DataSettings, source: Source) -> DataSettings:
    usable = _VERTICAL_KEYS - ({"label", "classes"} if settings.name else set())
    if settings.sites == list(source.sites):
        usable = usable | {"sites"}
    for key in sorted(DataSettings.model_fields.keys() - usable):
        refuse(settings, key, f"has no effect here: {source.description}")
    filled = {"sites": list(source.sites), "test_fraction": settings.test_fraction or 0.2}
    return settings.model_copy(update=filled)


def _as_spelled(sites: list[str], names: list[str]) -> list[str]:
    check_once("data.sites", sites)
    places = places_in(names, sites)
    if -1 in places:
        known = ", ".join(names) if len(names) <= 10 else f"{names[0]} to {names[-1]}"
        raise InputError(
            f"data.sites: there is no site '{sites[places.index(-1)]}'. The sites are {known}."
        )
    return [names[place] for place in places]


def _is_dealt(settings: DataSettings) -> bool:
    return bool(settings.clients or settings.partition or not source_of(settings).sites)


def _partition(settings: DataSettings) -> str:
    return settings.partition or source_of(settings).partition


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
        refuse(settings, "dimensions", "cannot go with data.vectors, whose file sets the width")
        preferred = "word2vec"
    # Where the kind is named it may be swept, and then each kind's size is needed in its turn.
    if settings.features is None and preferred == "hashed":
        refuse(settings, "dimensions", 'needs data.features = "word2vec"')
    elif settings.features is None:
        refuse(settings, "buckets", 'needs data.features = "hashed"')
    return settings.features or preferred
