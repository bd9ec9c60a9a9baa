"""Derived arrays on disk: built once, named after all that they depend on, mapped into memory."""

import functools
import hashlib
import importlib.metadata
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.rows import Array
from flclassificationdata.storage.entries import DamagedEntryError, read_entry, write_entry
from flclassificationdata.storage.entries import Stored as Stored
from flclassificationdata.storage.files import (
    cache_dir,
    full_disk_named,
    make_private,
    private_folder,
)
from flclassificationdata.storage.walk import walk

# The dependencies that shape the rows. A test compares them with this package's imports.
_LIBRARIES = (
    *("chardet", "lxml", "mmh3", "regex"),
    *("openpyxl", "pandas", "pillow", "pyarrow", "pyreadstat", "xlrd"),
    *("gensim", "nltk", "numpy", "scikit-learn", "scipy"),
    *("safetensors", "tokenizers"),
)
_LARGE_FILE_BYTES = 2**25


@dataclass(frozen=True)
class Entry:
    key: str
    meta: dict[str, Any]
    arrays: dict[str, Array]  # mapped: only what is read takes memory, and writes stay private


def cached(stage: str, inputs: object, build: Callable[[], Stored]) -> Entry:
    """The result of `build`, which runs only if no process has run it for these inputs yet.

    `inputs` is JSON-able and must name everything but code that the result depends on. An entry
    that has been damaged is built again, with a warning.
    """
    key = _hash(json.dumps([stage, inputs], sort_keys=True).encode())
    folder = cache_dir() / f"data-{code_digest()[:12]}" / f"{stage}-{key[:24]}"
    _close_open_folders(cache_dir())
    with suppress(DamagedEntryError):
        if stored := read_entry(folder):
            return Entry(key, *stored)

    from filelock import FileLock  # imports asyncio, which a cache hit can do without

    lock = FileLock(folder.with_suffix(".lock"), mode=0o600)
    try:
        with full_disk_named(folder.parent):
            private_folder(folder.parent)
            lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache in {cache_dir()}: {error.strerror}. "
            "Set FLSUITE_CACHE to a folder that can be written."
        ) from error
    try:
        return Entry(key, *_read_or_build(folder, build))
    finally:
        lock.release()


@functools.cache
def _close_open_folders(cache: Path) -> None:
    """Earlier releases let everyone read the entries, which hold rows.

    FLSUITE_CACHE may name a shared folder such as /tmp, so only our own folders in it are closed.
    """
    for top in cache.glob(f"data-{'[0-9a-f]' * 12}"):
        with suppress(OSError):  # it is another user's, or on a read-only disk
            if top.stat().st_mode & 0o077 and not top.is_symlink():
                for path in (top, *top.rglob("*")):
                    if not path.is_symlink():
                        make_private(path)
    if not os.environ.get("FLSUITE_CACHE"):
        with suppress(OSError):
            make_private(cache)


def _read_or_build(folder: Path, build: Callable[[], Stored]) -> Stored:
    try:
        if stored := read_entry(folder):  # another process may have built it during the wait
            return stored
    except DamagedEntryError as error:
        logging.getLogger(__name__).warning("The cache file %s is damaged. Rebuilding it.", error)
    write_entry(folder, build())
    with suppress(DamagedEntryError):
        if stored := read_entry(folder):
            return stored
    raise RunError(
        f"{folder} does not read back as it was written. Check that disk, or set FLSUITE_CACHE "
        "to a folder on another."
    )


def files_digest(paths: Iterable[Path]) -> str:
    """One hash of the files' contents, in order."""
    return joint_digest(map(_file_digest, paths))


def joint_digest(digests: Iterable[str]) -> str:
    return _hash(" ".join(digests).encode())


def tree_digest(root: Path) -> str:
    """A hash of a file's content, or of the contents and relative names of a folder's files."""
    if not root.is_dir():
        return files_digest([root])

    def read() -> Stored:
        digest = hashlib.sha256()
        for name, file in _files(root):
            digest.update(f"{name!a} {file and _file_digest(Path(file))}\n".encode())
        return {"sha256": digest.hexdigest()}, {}

    try:
        stamps = hashlib.sha256()
        for name, file in _files(root):
            stamps.update(ascii([name, file and stamp(file)]).encode())
        return str(cached("digest", stamps.hexdigest(), read).meta["sha256"])
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.") from error


def stamp(file: Path | os.DirEntry[str]) -> list[object]:
    """Changes whenever the file is touched, and costs no reading."""
    stat = file.stat()
    return [os.fspath(file), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _files(root: Path) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Each name below the folder, and its file where a reader may open that."""
    for entry, folders, skipped in walk(root, maildirs=True):
        yield "/".join([*folders, entry.name]), None if skipped else entry


def _file_digest(path: Path) -> str:
    def read() -> str:
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error

    if path.stat().st_size < _LARGE_FILE_BYTES:
        return read()
    # A vector file can hold gigabytes, so it is read again only after it has been touched.
    entry = cached("digest", stamp(path.resolve()), lambda: ({"sha256": read()}, {}))
    return str(entry.meta["sha256"])


@functools.cache
def code_digest() -> str:
    """Changes with this package's source, and with the libraries that shape the rows."""
    versions = [importlib.metadata.version(name) for name in _LIBRARIES]
    source = files_digest(sorted(Path(__file__).parents[1].rglob("*.py")))
    return _hash(" ".join([source, *versions]).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
