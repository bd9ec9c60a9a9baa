"""Derived arrays on disk: built once, named after all that they depend on, mapped into memory."""

import functools
import hashlib
import importlib.metadata
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write, cache_dir, is_hidden, is_maildir
from flclassificationdata.rows import Array

# What JSON can hold, and arrays by name. Neither needs pickle.
Stored: TypeAlias = tuple[dict[str, Any], dict[str, Array]]

_LIBRARIES = (
    *("beautifulsoup4", "charset-normalizer", "lxml", "mail-parser", "regex"),
    *("openpyxl", "pyarrow"),
    *("gensim", "nltk", "numpy", "scikit-learn", "scipy"),
)
_LARGE_FILE_BYTES = 2**25


@dataclass(frozen=True)
class Entry:
    key: str
    meta: dict[str, Any]
    arrays: dict[str, Array]  # mapped: only what is read takes memory, and writes stay private


def cached(stage: str, inputs: object, build: Callable[[], Stored]) -> Entry:
    """The result of `build`, which runs only if no process has run it for these inputs yet.

    `inputs` is JSON-able and must name everything but code that the result depends on.
    """
    key = _hash(json.dumps([stage, inputs], sort_keys=True).encode())
    folder = cache_dir() / f"data-{_code_digest()[:12]}" / f"{stage}-{key[:24]}"
    try:
        return _read(key, folder)
    except (OSError, ValueError, EOFError):
        pass  # absent, or damaged since: either way it is rebuilt

    from filelock import FileLock  # imports asyncio, which a cache hit can do without

    lock = FileLock(folder.with_suffix(".lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache in {cache_dir()}: {error.strerror}. "
            "Set FLSUITE_CACHE to a folder that can be written."
        ) from error
    try:
        return _read(key, folder)  # another process may have built it during the wait
    except (OSError, ValueError, EOFError):
        _write(folder, build())
        return _read(key, folder)
    finally:
        lock.release()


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
        for name, file in _walk(root, "", frozenset()):
            digest.update(f"{name!a} {file and _file_digest(Path(file))}\n".encode())
        return {"sha256": digest.hexdigest()}, {}

    try:
        stamps = hashlib.sha256()
        for name, file in _walk(root, "", frozenset()):
            stamps.update(ascii([name, file and stamp(file)]).encode())
        return str(cached("digest", stamps.hexdigest(), read).meta["sha256"])
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or root}: {error.strerror}.") from error


def stamp(file: Path | os.DirEntry[str]) -> list[object]:
    """Changes whenever the file is touched, and costs no reading."""
    stat = file.stat()
    return [os.fspath(file), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _walk(
    folder: Path, prefix: str, above: frozenset[Path]
) -> Iterator[tuple[str, os.DirEntry[str] | None]]:
    """Each name below the folder, and its file where a reader may open that."""
    above |= {folder.resolve()}
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name, hidden = prefix + entry.name, is_hidden(entry.name)
        if not entry.is_dir():
            yield name, entry if entry.is_file() and not hidden else None
        elif Path(entry).resolve() in above or (hidden and not is_maildir(Path(entry))):
            yield name, None
        else:
            yield from _walk(Path(entry), f"{name}/", above)


def _read(key: str, folder: Path) -> Entry:
    meta, names = json.loads((folder / "entry.json").read_bytes())
    arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names}
    return Entry(key, meta, arrays)


def _write(folder: Path, state: Stored) -> None:
    meta, arrays = state
    shutil.rmtree(folder, ignore_errors=True)
    for name, array in arrays.items():
        with atomic_write(folder / f"{name}.npy") as file:
            np.save(file, array, allow_pickle=False)
    # Written last: an entry without it does not exist.
    with atomic_write(folder / "entry.json") as file:
        file.write(json.dumps([meta, list(arrays)]).encode())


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
def _code_digest() -> str:
    """Changes with this package's source, and with the libraries that shape the rows."""
    versions = [importlib.metadata.version(name) for name in _LIBRARIES]
    source = files_digest(sorted(Path(__file__).parent.rglob("*.py")))
    return _hash(" ".join([source, *versions]).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
