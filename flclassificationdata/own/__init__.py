"""A user's mail, tables and images, read through the cache. Readers are imported only if they run.

An entry's meta holds `kind`, `classes`, `sites` (none where the data have none), `dropped`,
`notes` and `digest`. Its arrays are `labels` and `sites`, and tokens or `values`. With no classes,
`outcomes` are what is predicted, and `labels` only what a split spreads evenly.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once, suggestion
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Source
from flclassificationdata.storage.cache import (
    Entry,
    Stored,
    cached,
    files_digest,
    joint_digest,
    stamp,
    tree_digest,
)
from flclassificationdata.storage.files import printable_name

if TYPE_CHECKING:
    from flclassificationdata.features.trained import Trained

READING_KEYS = {
    *("remote", "folders", "classes", "label", "site", "text"),
    *("columns", "categories", "fill", "ranges", "encoding", "files", "header"),
    *("person", "relabel", "exclude", "categorical", "missing", "domains", "image_size", "colour"),
    *("time", "since", "before", "convert", "as_is", "outcome", "duration", "factors"),
}
# A study asks for its sites' names many times a second, and a walk over all mail takes seconds.
_outlines: dict[str, Source] = {}


def read(
    path: Path,
    settings: DataSettings,
    progress: Callable[[str], None] = lambda step: None,
    trained: "Trained | None" = None,
) -> Entry:
    """What the path holds, whatever the seed. An update's is read as its model was `trained`."""
    settings.check_encodings()
    content, keys = digest(path, settings.files), settings.model_dump(include=READING_KEYS)

    def stored(person: str | None, build: Callable[[], Stored]) -> Entry:
        inputs = [content, path.name if path.is_file() else None, keys | {"person": person}]
        return cached("own", [*inputs, asdict(trained)] if trained else inputs, build)

    def build() -> Stored:
        from flclassificationdata.own.formats import read_any

        progress(f"Reading {printable_name(path.name)}")
        meta, arrays = read_any(path, settings, trained, lambda other: read(path, other))
        if "label" not in meta:  # a table's reader has checked them against its files
            settings.check_encodings(meta["sites"])
        meta["digest"] = content
        if meta.get("person") and not settings.person:  # as the resolved settings will ask for it
            stored(meta["person"], lambda: (meta, arrays))
        return meta, arrays

    entry = stored(settings.person, build)
    is_fixed = "official_test" in entry.arrays or (settings.time and "arrivals" in entry.arrays)
    _outlines[_glance(path, settings)] = Source(
        printable_name(path.name),
        entry.meta["kind"],
        credit="Your own data",
        classes=len(entry.meta["classes"]),
        sites=tuple(entry.meta["sites"]),
        sites_per_person=entry.meta.get("sites_per_person", 1),
        person=entry.meta.get("person"),
        has_copies=entry.meta.get("has_copies", False),
        test_fraction=None if is_fixed else Source.test_fraction,
    )
    return entry


def outline(path: Path, settings: DataSettings) -> Source:
    """The kind of data and its sites. Only the first call for a path reads it."""
    if (glance := _glance(path, settings)) not in _outlines:
        read(path, settings)
    return _outlines[glance]


def digest(path: Path, files: Sequence[str] | None = None) -> str:
    """A hash of the content and the relative names, wherever the path lies.

    Of a folder, only the `files` count if they are given.
    """
    _check(path)
    if not files:
        return tree_digest(path)
    return joint_digest([ascii(list(files)), files_digest(_listed(path, files))])


def _glance(path: Path, settings: DataSettings) -> str:
    """Changes with the file, or with what the folder's first two levels are called."""
    _check(path)
    if settings.files:
        watched = _listed(path, settings.files)
    else:
        watched = [path, *(sorted(filter(Path.exists, path.iterdir())) if path.is_dir() else [])]
    return repr([settings.model_dump(include=READING_KEYS), *map(stamp, watched)])


def _listed(folder: Path, files: Sequence[str]) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"data.files names tables in a folder, and {folder} is a file.")
    check_once("data.files", files)
    for name in files:
        if not (folder / name).is_file():
            hint = suggestion(name, (path.name for path in folder.iterdir()))
            raise InputError(f"data.files: there is no file '{name}' in {folder}.{hint}")
    return [folder / name for name in files]


def _check(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: there is no such file or folder.")
