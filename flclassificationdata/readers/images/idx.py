"""The idx format, in which MNIST comes: a header of sizes, then one byte for each value."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.limits import check_expansion
from flclassificationdata.rows import Array

MAX_BYTES = 1 << 30  # over a million images of 28 x 28

_IMAGE_BYTES = 28 * 28  # however small it was, in the form of MNIST

# Two zeros, the code for unsigned bytes, and the number of dimensions.
_MAGIC = {"labels": b"\0\0\x08\x01", "images": b"\0\0\x08\x03"}


def holds_images(path: Path) -> bool:
    with _opened(path) as file:
        return file.read(4) == _MAGIC["images"]


def read_idx(path: Path, holds: Literal["labels", "images"]) -> Array:
    """(labels,) or (images, height, width), uint8, from a plain or gzipped file."""
    dimensions = _MAGIC[holds][-1]
    with _opened(path) as file:
        if file.read(4) != _MAGIC[holds]:
            raise InputError(f"{path}: not an idx file of {holds} in unsigned bytes.")
        shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
        size = math.prod(shape)
        if not size:
            raise InputError(f"{path}: holds no {holds}.")
        if size > MAX_BYTES:
            raise InputError(
                f"{path}: its header announces {size:,} bytes, "
                f"more than the limit of {MAX_BYTES >> 30} GiB."
            )
        if isinstance(file, gzip.GzipFile):
            check_expansion(
                max(size, shape[0] * _IMAGE_BYTES * (holds == "images")),
                path.stat().st_size,
                str(path),
            )
        content = file.read(size + 1)
    if len(content) != size:
        found = "more" if len(content) > size else f"{len(content):,}"
        raise InputError(f"{path}: its header announces {size:,} bytes, but {found} follow.")
    return np.frombuffer(content, np.uint8).reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    except (gzip.BadGzipFile, zlib.error, EOFError, struct.error) as error:
        raise InputError(f"{path}: damaged or cut short.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
