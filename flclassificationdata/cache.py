"""Derived arrays on disk: built once, named after all that they depend on, mapped into memory."""

import functools
import hashlib
import importlib.metadata
import json
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write, cache_dir
from flclassificationdata.rows import Array

# What JSON can hold, and arrays by name. Neither needs pickle.
State: TypeAlias = tuple[dict[str, Any], dict[str, Array]]

_LIBRARIES = (
    *("beautifulsoup4", "charset-normalizer", "lxml", "mail-parser", "regex"),
    *("gensim", "nltk", "numpy", "scikit-learn", "scipy"),
)
_LARGE_FILE_BYTES = 2**25


@dataclass(frozen=True)
class Entry:
    key: str
    meta: dict[str, Any]
    arrays: dict[str, Array]  # mapped: only what is read takes memory, and writes stay private


def cached(stage: str, inputs: object, build: Callable[[], State]) -> Entry:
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
    return _hash(" ".join(map(_file_digest, paths)).encode())


def _read(key: str, folder: Path) -> Entry:
    meta, names = json.loads((folder / "entry.json").read_bytes())
    arrays = {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c")) for name in names}
    return Entry(key, meta, arrays)


def _write(folder: Path, state: State) -> None:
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

    stat = path.stat()
    if stat.st_size < _LARGE_FILE_BYTES:
        return read()
    # A vector file can hold gigabytes, so it is read again only after it has been touched.
    stamp = [str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return str(cached("digest", stamp, lambda: ({"sha256": read()}, {})).meta["sha256"])


@functools.cache
def _code_digest() -> str:
    """Changes with this package's source, and with the libraries that shape the rows."""
    versions = [importlib.metadata.version(name) for name in _LIBRARIES]
    source = files_digest(sorted(Path(__file__).parent.rglob("*.py")))
    return _hash(" ".join([source, *versions]).encode())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
