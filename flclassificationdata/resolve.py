"""What is known before a split: checks, defaults, site names and the content hash.

Only `data.path` is read for this, once, since its kind and its sites are in its files.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.subword_files import model_files
from flclassificationdata.names import check_once, listed, places_in
from flclassificationdata.origins import PLACES, refuse, source_of
from flclassificationdata.outcomes import MEASURED
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Kind, Source
from flclassificationdata.storage import cache

DEFAULT_CLIENTS = 5
_TFIDF_BUCKETS = 65_536
_SUBWORD_DIMENSIONS = 256
_COLUMN_KEYS = ("exclude", "categorical", "missing")
_OWN_KEYS: dict[Kind, tuple[str, ...]] = {
    "mail": ("features", "vectors", "subword_model", "buckets", "dimensions", "domains"),
    "table": (
        *("split", "columns", "categories", "fill", "ranges", "person", "convert"),
        *_COLUMN_KEYS,
    ),
    "image": ("image_size", "colour"),
}
_VERTICAL_KEYS = {
    *(*PLACES, "id", "label", "classes", "encoding", "as_is"),
    *("fraction", "test_fraction", "validation", "positive", "relabel", *_COLUMN_KEYS),
}
_PLURALS: dict[Kind, str] = {"mail": "mail", "table": "tables", "image": "images"}


def resolve_data(settings: DataSettings, *, features: str) -> DataSettings:
    """Check the settings and fill in their defaults. Idempotent.

    `features` is the kind that the model prefers. It applies to mail whose settings name none.
    """
    source = source_of(settings)
    if source.kind == "parties":
        return _resolve_parties(settings, source)
    for owner, keys in _OWN_KEYS.items():
        for key in keys if owner != source.kind else ():
            refuse(settings, key, f"applies to {_PLURALS[owner]} only, and {source.description}")
    if settings.outcome in MEASURED and source.kind != "table":
        refuse(settings, "outcome", f"applies to tables only, and {source.description}")
    defaults = _holdout(settings, source)
    if settings.outcome == "classes":  # the same runs as without the key
        defaults["outcome"] = None
    if source.kind == "mail":
        defaults |= _mail_defaults(settings, features)
    elif source.kind == "table":
        # In a table of a few categories most rows are equal, and whole kinds would be held out.
        is_grouped = settings.name or source.has_copies
        defaults["split"] = settings.split or ("grouped" if is_grouped else "random")
        if not (settings.partitioner or settings.person):
            defaults["person"] = source.person
    return DataSettings.model_validate(settings.model_dump() | defaults | _sites(settings, source))


def _holdout(settings: DataSettings, source: Source) -> dict[str, object]:
    if settings.time and source.kind == "mail" and source.test_fraction is None:
        return _latest_mail(settings)
    if source.test_fraction is None:
        refuse(settings, "test_fraction", f"cannot be set: '{source.name}' has official test rows")
    defaults: dict[str, object] = {"test_fraction": settings.test_fraction or source.test_fraction}
    if settings.path and source.test_fraction is None:
        if settings.hashed:
            refuse(settings, "holdout", f"cannot be hashed: '{source.name}' has official test rows")
        defaults["holdout"] = "stratified"
    if settings.folds:
        _check_folds(settings, source)
        defaults |= {"test_fraction": 1 / settings.folds, "holdout": "hashed"}
    if source.kind == "image":
        refuse(settings, "time", f"applies to tables and mail, and {source.description}")
    if settings.test_since:
        refuse(settings, "person", "cannot go with data.test_since, which would part a person")
        if settings.partitioner or "stratified" in (settings.holdout, defaults.get("holdout")):
            refuse(settings, "test_since", 'needs data.holdout = "hashed", and no data.partitioner')
        defaults["holdout"] = "hashed"
    return defaults


def _latest_mail(settings: DataSettings) -> dict[str, object]:
    """A period must depend on no other mail, and a mail's arrival is judged beside the others."""
    why = f'cannot go with data.time = "{settings.time}", which holds out the latest mail'
    for key in ("since", "before", "test_since"):
        refuse(settings, key, f'{why}. For a period, set data.time = "Date"')
    for key in ("test_fraction", "folds", "partitioner", *([] if settings.hashed else ["holdout"])):
        refuse(settings, key, why)
    return {"holdout": "hashed"}  # as the made-up sites and the mail with no date are


def _mail_defaults(settings: DataSettings, preferred: str) -> dict[str, object]:
    defaults: dict[str, object] = {"features": (kind := _mail_features(settings, preferred))}
    if kind == "tfidf" and "buckets" not in settings.model_fields_set:
        defaults["buckets"] = _TFIDF_BUCKETS
    if kind == "subwords" and "dimensions" not in settings.model_fields_set:
        defaults["dimensions"] = _SUBWORD_DIMENSIONS
    if settings.remote and kind == "word2vec" and settings.vectors is None:
        raise InputError(
            "Nobody can train word vectors at real sites, since that takes all mail in one "
            'place. Set data.features = "subwords", or name a file in data.vectors.'
        )
    return defaults


def _sites(settings: DataSettings, source: Source) -> dict[str, object]:
    defaults: dict[str, object] = {}
    if _partition(settings) == "flwr" or settings.partitioner:
        _check_partitioner(settings)
        defaults |= {"holdout": "stratified"} if settings.path else {}
    if settings.partition is None:
        refuse(settings, "alpha", 'needs data.partition = "dirichlet" or "quantity"')
    names = site_names(settings)
    if _is_partitioned(settings):
        defaults |= {"clients": len(names), "partition": _partition(settings)}
    if _partition(settings) == "label-pairs":
        _check_pairs(source, len(names))
    if settings.sites:
        defaults["sites"] = _as_spelled(settings.sites, names)
    return defaults


def data_kind(settings: DataSettings) -> str:
    return source_of(settings).kind


def site_names(settings: DataSettings) -> list[str]:
    """All sites in order, whether they train or not."""
    if not _is_partitioned(settings):
        return list(source_of(settings).sites)
    return [f"site-{number + 1}" for number in range(settings.clients or DEFAULT_CLIENTS)]


def positive_class(
    settings: DataSettings, classes: Sequence[str], labels: Array | None
) -> str | None:
    """Of two classes: `data.positive`, or the rarer among the labels, or of equals the second."""
    if settings.outcome in MEASURED:
        return None
    if len(classes) != 2:
        refuse(settings, "positive", f"applies to two classes, and the data have {len(classes)}")
        return None
    if settings.positive is not None:
        if (place := places_in(classes, [settings.positive])[0]) < 0:
            raise InputError(
                f"data.positive: there is no class '{settings.positive}'. "
                f"The classes are {listed(classes)}."
            )
        return classes[place]
    return None if labels is None else classes[int(2 * np.count_nonzero(labels) <= len(labels))]


def sites_per_row(settings: DataSettings) -> int:
    """The most sites that train on any one row. Privacy is accounted for that many."""
    return 2 if _partition(settings) == "label-pairs" else 1


def sites_per_person(settings: DataSettings) -> int:
    """The most sites that train on one person, where the rows are at hand. Otherwise 1."""
    return 1 if _is_partitioned(settings) else source_of(settings).sites_per_person


def data_digest(settings: DataSettings, *, of_path: str | None = None) -> str:
    """A hash of the content of every file that the rows depend on, wherever the files lie.

    Whoever has just read `data.path` gives its hash, and spares a second walk over its files.
    """
    if settings.parties:
        for path in settings.parties:
            if not Path(path).is_file():
                raise InputError(f"data.parties: there is no file {path}")
        return cache.files_digest(map(Path, settings.parties))
    paths = [] if settings.path or settings.remote else source_of(settings).paths()
    if settings.features == "subwords":
        paths += model_files(settings)
    elif settings.vectors is not None:
        if Path(settings.vectors).is_dir():
            raise InputError(
                f"data.vectors: {settings.vectors} is a folder. If it holds a model, "
                'set data.features = "subwords".'
            )
        if not Path(settings.vectors).is_file():
            raise InputError(f"data.vectors: there is no file {settings.vectors}")
        paths.append(Path(settings.vectors))
    if settings.path is None:
        return cache.files_digest(paths)
    return cache.joint_digest(
        [of_path or own.digest(Path(settings.path), settings.files), cache.files_digest(paths)]
    )


def _resolve_parties(settings: DataSettings, source: Source) -> DataSettings:
    usable = _VERTICAL_KEYS - (
        {"label", "classes", "relabel", "as_is", *_COLUMN_KEYS} if settings.name else set()
    )
    refuse(settings, "person", "has no effect here: each data.id is one row of a party already")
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


def _is_partitioned(settings: DataSettings) -> bool:
    asked = settings.clients or settings.partition or settings.partitioner
    return bool(asked or not source_of(settings).sites)


def _partition(settings: DataSettings) -> str:
    return settings.partition or ("flwr" if settings.partitioner else source_of(settings).partition)


def _check_folds(settings: DataSettings, source: Source) -> None:
    if not settings.path:
        refuse(settings, "folds", "needs your own data on this machine, in data.path")
    if source.test_fraction is None:
        refuse(settings, "folds", f"cannot be set: '{source.name}' has official test rows")
    if settings.holdout == "stratified" or settings.partitioner:
        refuse(settings, "folds", 'needs data.holdout = "hashed", and no data.partitioner')
    refuse(settings, "test_since", "cannot go with data.folds: both say which rows are held out")
    if settings.test_fraction != 1 / (settings.folds or 1):
        refuse(settings, "test_fraction", "cannot go with data.folds, which sets that share")


def _check_partitioner(settings: DataSettings) -> None:
    if not settings.partitioner:
        raise InputError('data.partition = "flwr" needs data.partitioner, as in "IidPartitioner".')
    if _partition(settings) != "flwr":
        raise InputError("data.partition and data.partitioner both make the sites. Remove one.")
    for key in ("alpha", "person", *(["holdout"] if settings.hashed else [])):
        refuse(settings, key, "cannot go with data.partitioner, which deals out the rows itself")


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
    if settings.name or (settings.text and not settings.remote):
        refuse(settings, "domains", "needs your own mail as whole messages, with their headers")
    if settings.features is None:
        refuse(settings, "subword_model", 'needs data.features = "subwords"')
    if settings.features == "subwords":
        refuse(settings, "domains", "cannot go with subwords, which hold no domains")
    elif settings.vectors is not None:
        refuse(settings, "domains", "cannot go with data.vectors, whose file holds no domains")
        if settings.hashes_words:
            raise InputError(
                f'data.vectors cannot go with data.features = "{settings.features}". Remove one.'
            )
        refuse(settings, "dimensions", "cannot go with data.vectors, whose file sets the width")
        preferred = "word2vec"
    # Where the kind is named it may be swept, and then each kind's size is needed in its turn.
    if settings.features is None and preferred == "hashed":
        refuse(settings, "dimensions", 'needs data.features = "word2vec"')
    elif settings.features is None:
        refuse(settings, "buckets", 'needs data.features = "hashed"')
    return settings.features or preferred
