"""Model files: a NumPy archive with no pickle, whose array `header` is JSON with a `format`."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write
from flsuite.classifier import Arrays


def write_archive(path: Path, header: dict[str, Any], arrays: Arrays) -> None:
    content: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **content, **arrays)


def read_archive(path: Path, known: int) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays of a file whose format is at most `known`."""
    with reading(path):
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        if header["format"] > known:
            raise InputError(f"{path} has format {header['format']}: upgrade flsuite to read it")
        return header, arrays


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever goes wrong into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        hint = "a run's model is its results folder followed by `model_path` from summary.csv"
        raise InputError(f"cannot read {path}: {error.strerror}; {hint}") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a flsuite model, or it is damaged") from error
