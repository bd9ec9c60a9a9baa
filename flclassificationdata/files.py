"""Where files live, and how they are written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path


def data_dir() -> Path:
    """The folder of downloaded data sets. It may be read-only."""
    return Path(os.environ.get("FLSUITE_DATA") or user_cache_path("flsuite") / "data").absolute()


def cache_dir() -> Path:
    """The folder of derived files. All of it can be rebuilt."""
    return Path(os.environ.get("FLSUITE_CACHE") or user_cache_path("flsuite") / "cache").absolute()


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is one that its owner does not see."""
    return name == "__MACOSX" or (name.startswith(".") and name not in (".", ".."))


def is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or (folder / "new").is_dir()


def printable_name(name: str) -> str:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which nothing prints."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
