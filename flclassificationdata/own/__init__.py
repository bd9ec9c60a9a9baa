"""The user's own mail and tables, read through the cache. Readers are imported only if they run.

An entry's meta holds `kind`, `classes`, `sites` (none where the data have none), `dropped`,
`notes` and `digest`. Its arrays are `labels` and `sites`, and tokens or a table's `values`.
"""

from collections.abc import Callable
from pathlib import Path

from flclassificationdata.cache import Entry, Stored, cached, stamp, tree_digest
from flclassificationdata.errors import InputError
from flclassificationdata.files import printable_name
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Source

_READING_KEYS = {
    *("remote", "folders", "classes", "label", "site", "text"),
    *("columns", "categories", "fill"),
}
# A study asks for its sites' names many times a second, and a walk over all mail takes seconds.
_outlines: dict[str, Source] = {}


def read(
    path: Path, settings: DataSettings, progress: Callable[[str], None] = lambda step: None
) -> Entry:
    """What the path holds. No seed or split changes it."""

    def build() -> Stored:
        from flclassificationdata.inputs import is_table
        from flclassificationdata.own.mailboxes import read_mailboxes
        from flclassificationdata.own.tables import read_own_table

        progress(f"Reading {printable_name(path.name)}")
        meta, arrays = (read_own_table if is_table(path) else read_mailboxes)(path, settings)
        return meta | {"digest": content}, arrays

    content, keys = digest(path), settings.model_dump(include=_READING_KEYS)
    entry = cached("own", [content, path.name if path.is_file() else None, keys], build)
    _outlines[_glance(path, settings)] = Source(
        printable_name(path.name),
        entry.meta["kind"],
        credit="Your own data",
        classes=len(entry.meta["classes"]),
        sites=tuple(entry.meta["sites"]),
    )
    return entry


def outline(path: Path, settings: DataSettings) -> Source:
    """The kind of data and its sites. Only the first call for a path reads it."""
    if (glance := _glance(path, settings)) not in _outlines:
        read(path, settings)
    return _outlines[glance]


def digest(path: Path) -> str:
    """A hash of the content and the relative names, wherever the path lies."""
    _check(path)
    return tree_digest(path)


def _glance(path: Path, settings: DataSettings) -> str:
    """Changes with the file, or with what the folder's first two levels are called."""
    _check(path)
    below = sorted(filter(Path.exists, path.iterdir())) if path.is_dir() else []
    return repr([settings.model_dump(include=_READING_KEYS), *map(stamp, [path, *below])])


def _check(path: Path) -> None:
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"{path}: there is no such file or folder.")
