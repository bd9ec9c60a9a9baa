"""The idx format, in which MNIST comes: a header of sizes, then one byte for each value."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Literal

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array

MAX_BYTES = 1 << 30  # over a million images of 28 x 28

_DIMENSIONS = {"labels": 1, "images": 3}
_UNSIGNED_BYTES = 8


def read_idx(path: Path, holds: Literal["labels", "images"]) -> Array:
    """(labels,) or (images, height, width), uint8, from a plain or gzipped file."""
    dimensions = _DIMENSIONS[holds]
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            if file.read(4) != bytes([0, 0, _UNSIGNED_BYTES, dimensions]):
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
            content = file.read(size + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError, struct.error) as error:
        raise InputError(f"{path}: damaged or cut short.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if len(content) != size:
        found = "more" if len(content) > size else f"{len(content):,}"
        raise InputError(f"{path}: its header announces {size:,} bytes, but {found} follow.")
    return np.frombuffer(content, np.uint8).reshape(shape)
