"""What is known before a split: checks, defaults, site names and the content hash.

Only `data.path` is read for this, once, since its kind and its sites are in its files.
"""

from dataclasses import replace
from pathlib import Path

from flclassificationdata import cache, own
from flclassificationdata.columns import remote_columns
from flclassificationdata.errors import InputError
from flclassificationdata.files import printable_name
from flclassificationdata.names import check_once, value_key
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import CREDIT_PARTIES, Kind, Source, source_named

DEFAULT_CLIENTS = 5
_OWN_KEYS: dict[Kind, tuple[str, ...]] = {
    "mail": ("features", "vectors", "buckets", "dimensions"),
    "table": ("split", "columns", "categories", "fill"),
}
_PLACES = ("name", "path", "remote", "parties")
_VERTICAL_KEYS = {*_PLACES, "id", "label", "classes", "fraction", "test_fraction", "validation"}
_USER_KEYS = ("classes", "folders", "label", "site", "text", "categories", "fill")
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
            _refuse(settings, key, f"applies to {_PLURALS[owner]} only, and {source.description}")
    if source.test_fraction is None:
        _refuse(settings, "test_fraction", f"cannot be set: '{source.name}' has official test rows")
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


def source_of(settings: DataSettings) -> Source:
    given = [f"data.{key}" for key in _PLACES if getattr(settings, key)]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} both say where the data are. Remove one.")
    if settings.id or settings.parties:
        return _parties(settings)
    if settings.path is None and settings.remote is None:
        source = source_named(settings.name)
        for key in _USER_KEYS:
            _refuse(settings, key, f"applies to your own data, and '{source.name}' is built in")
        return source
    check_once("data.classes", settings.classes or [])
    check_once("data.columns", settings.columns or [])
    return (
        _remote(settings) if settings.path is None else own.outline(Path(settings.path), settings)
    )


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


def digest(settings: DataSettings) -> str:
    """A hash of the content of every file that the rows depend on, wherever the files lie."""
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
    return cache.joint_digest([own.digest(Path(settings.path)), cache.files_digest(paths)])


def _remote(settings: DataSettings) -> Source:
    assert settings.remote is not None
    needed = {"sites": "the names of all sites", "classes": "all labels"}
    if settings.remote == "table":
        needed |= {"label": "the column of labels", "columns": "the columns to learn from"}
        _refuse(settings, "text", 'makes a table mail, so it needs data.remote = "mail"')
    for key, what in needed.items():
        if getattr(settings, key) is None:
            raise InputError(f"data.remote needs data.{key}, {what}: the server sees no rows.")
    for key in ("clients", "partition", "site", "folders"):
        _refuse(settings, key, "cannot go with data.remote, where each site brings its own rows")
    check_once("data.sites", settings.sites or [])
    if settings.remote == "table":
        remote_columns(settings)
    return Source(
        "the sites' mail" if settings.remote == "mail" else "the sites' tables",
        settings.remote,
        credit="The sites' own data",
        classes=len(settings.classes or ()),
        sites=tuple(settings.sites or ()),
    )


def _parties(settings: DataSettings) -> Source:
    """Vertical data. Its sites are the parties, the label holder first."""
    if settings.parties:
        names = [printable_name(Path(path).stem) for path in settings.parties]
        if len(set(map(value_key, names))) < len(names):
            names = [f"party-{number}" for number, _ in enumerate(names, 1)]
        return Source(" + ".join(names), "parties", "Your own data", sites=tuple(names))
    if settings.name == "credit":
        return replace(source_named("credit"), kind="parties", sites=tuple(CREDIT_PARTIES))
    if settings.remote != "table":
        raise InputError(
            "A vertical study joins several parties' tables on data.id. Give data.parties, "
            'data.name = "credit" or data.remote = "table", and a model that reads them.'
        )
    if len(settings.sites or ()) < 2 or not settings.classes or not settings.label:
        raise InputError(
            "data.remote needs data.label, data.classes, and data.sites, the label holder first."
        )
    check_once("data.sites", settings.sites or [])
    sites = tuple(settings.sites or ())
    return Source("the parties' tables", "parties", "The parties' own data", sites=sites)


def _resolve_parties(settings: DataSettings, source: Source) -> DataSettings:
    usable = _VERTICAL_KEYS - ({"label", "classes"} if settings.name else set())
    if settings.sites == list(source.sites):
        usable = usable | {"sites"}
    for key in sorted(DataSettings.model_fields.keys() - usable):
        _refuse(settings, key, f"has no effect here: {source.description}")
    filled = {"sites": list(source.sites), "test_fraction": settings.test_fraction or 0.2}
    return settings.model_copy(update=filled)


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
