"""Where files live, and how they are written."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from flclassificationdata.errors import RunError
from flclassificationdata.storage import windows


def cache_dir() -> Path:
    """The folder of derived files. All of it can be rebuilt."""
    return Path(os.environ.get("FLSUITE_CACHE") or user_cache_path("flsuite") / "cache").absolute()


def private_folder(path: Path) -> Path:
    """Make the folder, or close the one that is there, so that only its owner can enter it."""
    for parent in reversed([parent for parent in path.parents if not parent.exists()]):
        parent.mkdir(mode=0o700, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    make_private(path)
    return path


def make_private(path: Path) -> None:
    """Take away what others may do with a file or folder. Windows has no such bits."""
    if not windows.WINDOWS and (mode := path.stat().st_mode) & 0o077:
        path.chmod(stat.S_IMODE(mode) & 0o700)


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is one that its owner does not see.

    Excel keeps "~$NAME" beside a workbook while that is open.
    """
    return name == "__MACOSX" or (name.startswith((".", "~$")) and name not in (".", ".."))


def is_maildir(folder: Path) -> bool:
    return (folder / "cur").is_dir() or (folder / "new").is_dir()


def printable_name(name: str) -> str:
    """A file name that is not UTF-8 reaches Python with lone surrogates, which nothing prints."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


@contextmanager
def atomic_write(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` whole, or not at all. A full disk raises RunError.

    Only its owner can read a `private` one, from its first byte on.
    """
    mode = 0o600 if private else 0o666
    partial = path.with_name(f".{path.name[-24:]}.{uuid.uuid4().hex[:12]}.partial")
    with full_disk_named(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            windows.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, *, private: bool = False) -> None:
    with atomic_write(path, private=private) as file:
        file.write(content)


@contextmanager
def full_disk_named(folder: Path) -> Iterator[None]:
    """Turn a full disk or quota into a RunError, so that nobody reports it as bad input."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        remedy = "Free some space there"
        if folder.absolute().is_relative_to(cache_dir()):
            folder, remedy = cache_dir(), f"{remedy}, or set FLSUITE_CACHE to another disk"
        raise RunError(f"The folder {folder} is full: {error.strerror}. {remedy}.") from error
