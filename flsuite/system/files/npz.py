"""Model files: a NumPy archive with no pickle, whose array `header` is JSON with a `format`."""

import errno
import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.rows import Arrays
from flclassificationdata.storage.files import atomic_write
from flclassificationdata.storage.windows import WINDOWS
from flsuite.system.files.formats import DamagedError, check_format

# zipfile raises a RuntimeError where damage reads as a password or an unknown compression.
_DAMAGE = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(tokenize.TokenError, SyntaxError, KeyError, TypeError, ValueError),
)


def write_archive(
    path: Path, header: dict[str, Any], arrays: Arrays, like: Path | None = None
) -> None:
    """Just those can read it who can read the file that it is `like`, whoever writes it."""
    content: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with atomic_write(path, private=bool(like)) as file:
        if like and not WINDOWS:
            status = like.stat()
            with suppress(PermissionError):  # only root may give a file away
                os.fchown(file.fileno(), -1 if os.geteuid() else status.st_uid, status.st_gid)
            os.fchmod(file.fileno(), status.st_mode & 0o666)
        np.savez_compressed(file, allow_pickle=False, **content, **arrays)


def read_archive(path: Path, known: int) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays of a file whose format is at most `known`."""
    with reading(path):
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            # A damaged directory can pass its later entries off as a comment, with no error.
            if archive.zip and any(entry.comment for entry in archive.zip.infolist()):
                raise zipfile.BadZipFile
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        check_format(path, header["format"], known)
        return header, arrays


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong into a message that names the file."""
    try:
        yield
    except (InputError, RunError):
        raise
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a wild offset
            hint = "a run's model is its results folder followed by `model_path` from summary.csv"
            raise InputError(f"cannot read {path}: {error.strerror}; {hint}") from error
        raise DamagedError(f"{path} is not a flsuite model, or it is damaged") from error
