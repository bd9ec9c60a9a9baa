"""Where a study's rows are: built in, in the user's files, at real sites, or with parties."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from flclassificationdata import own
from flclassificationdata.builtin.catalog import CREDIT_PARTIES, source_named
from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import remote_columns
from flclassificationdata.names import check_once, places_in, value_key
from flclassificationdata.outcomes import MEASURED, QUANTITIES, event_levels
from flclassificationdata.own.labels import relabel_readings
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Source
from flclassificationdata.storage.files import printable_name

PLACES = ("name", "path", "remote", "parties")
_PERIOD_KEYS = ("since", "test_since", "before")
_USER_KEYS = (
    *("classes", "folders", "label", "site", "text", "categories", "fill"),
    *("person", "relabel", "exclude", "categorical", "missing", "image_size", "colour"),
    *("time", "convert", "as_is"),
)


def source_of(settings: DataSettings) -> Source:
    given = [f"data.{key}" for key in PLACES if getattr(settings, key)]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} both say where the data are. Remove one.")
    settings.check_encodings([Path(path).stem for path in settings.parties or []] or None)
    if settings.remote and isinstance(settings.encoding, list):
        raise InputError("data.encoding: a real site states its own encoding in its site.toml.")
    _check_period(settings)
    _check_outcome(settings)
    if settings.name:
        refuse(settings, "encoding", f"applies to your own data, and '{settings.name}' is built in")
    if settings.id or settings.parties:
        return _parties(settings)
    if settings.path is None and settings.remote is None:
        source = source_named(settings.name)
        for key in (*_USER_KEYS, *(["holdout"] if settings.hashed else [])):
            refuse(settings, key, f"applies to your own data, and '{source.name}' is built in")
        return source
    check_once("data.classes", settings.classes or [])
    check_once("data.columns", settings.columns or [])
    if settings.path is None:
        return _remote(settings)
    source = own.outline(Path(settings.path), settings)
    draws = settings.test_fraction or settings.folds or settings.test_since or settings.hashed
    if draws and source.kind == "table":  # in the place of any split that the table has
        return replace(source, test_fraction=Source.test_fraction)
    return source


def _check_outcome(settings: DataSettings) -> None:
    kind = f'data.outcome = "{settings.outcome}"'
    if settings.outcome != "none":
        refuse(
            settings, "factors", "follows from the formulas of [[analyses]]: use data.categorical"
        )
    if settings.outcome != "survival":
        refuse(settings, "duration", 'needs data.outcome = "survival"')
    elif not settings.duration:
        raise InputError(f"{kind} needs data.duration, the column of follow-up times.")
    for key in ("classes", "positive", "relabel") if settings.outcome in QUANTITIES else ():
        refuse(settings, key, f"cannot go with {kind}, which has no classes")
    if settings.outcome in MEASURED:
        refuse(settings, "text", f"makes a table mail, which cannot have {kind}")
        refuse(settings, "name", f"cannot go with {kind}: the built-in data have classes")


def _check_period(settings: DataSettings) -> None:
    days = {key: day for key in _PERIOD_KEYS if (day := getattr(settings, key))}
    for key in () if settings.time else days:
        refuse(settings, key, 'needs data.time: a column of dates, or for mail "Date"')
    for (key, day), (later_key, later) in pairwise(days.items()):
        if day >= later:
            raise InputError(f"data.{key}, {day}, must be earlier than data.{later_key}, {later}.")


def _remote(settings: DataSettings) -> Source:
    assert settings.remote is not None
    needed = {"sites": "the names of all sites", "classes": "all labels"}
    if settings.remote == "table":
        needed |= {"label": "the column of labels", "columns": "the columns to learn from"}
        refuse(settings, "text", 'makes a table mail, so it needs data.remote = "mail"')
    if settings.outcome in MEASURED:
        del needed["classes"]
    if settings.outcome == "none":
        needed = {key: needed[key] for key in needed.keys() - {"classes", "label"}}
    for key, what in needed.items():
        if getattr(settings, key) is None:
            raise InputError(f"data.remote needs data.{key}, {what}: the server sees no rows.")
    for key in ("clients", "partition", "partitioner", "site", "folders"):
        refuse(settings, key, "cannot go with data.remote, where each site brings its own rows")
    why = "cannot go with data.remote: each site converts its own columns in its site.toml"
    refuse(settings, "convert", why)
    check_once("data.sites", settings.sites or [])
    for entry in settings.relabel or []:
        relabel_readings(entry)
    if settings.remote == "table":
        refuse(settings, "exclude", "cannot go with data.remote: leave them out of data.columns")
        refuse(settings, "categorical", "cannot go with data.remote: list data.categories instead")
        if settings.person and places_in(settings.columns or [], [settings.person]) != [-1]:
            raise InputError(f"data.columns: '{settings.person}' is data.person, so no feature.")
        for key in ("label", "duration") if settings.outcome in MEASURED else ():
            if places_in(settings.columns or [], [name := getattr(settings, key)]) != [-1]:
                raise InputError(f"data.columns: '{name}' is data.{key}, so no feature.")
        if settings.outcome == "survival":
            event_levels(settings, str(settings.label))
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


def refuse(settings: DataSettings, key: str, reason: str) -> None:
    """Refuse a key that is set but would have no effect."""
    if getattr(settings, key) != DataSettings.model_fields[key].default:
        raise InputError(f"data.{key} {reason}.")
