"""One cache entry on disk: a .npy file for each array, and entry.json, all under checksums.

CRC-32 is enough, since it guards against accidents, and it is fast enough to check on every use.
"""

import json
import shutil
import zlib
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from flclassificationdata.rows import Array
from flclassificationdata.storage.files import (
    atomic_write,
    full_disk_named,
    private_folder,
    write_file,
)

# What JSON can hold, and arrays by name. Neither needs pickle.
Stored: TypeAlias = tuple[dict[str, Any], dict[str, Array]]

_INDEX = "entry.json"
_CHUNK_BYTES = 2**18


class DamagedEntryError(Exception):
    """The message is the path of a file that is not as it was written."""


def read_entry(folder: Path) -> Stored | None:
    """The entry with its arrays mapped, or None if none has been written."""
    path = folder / _INDEX
    try:
        index = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise DamagedEntryError(path) from error
    body = index.partition(b",")[2][:-1]
    if index != _sealed(body):
        raise DamagedEntryError(path)
    meta, checksums = json.loads(body)
    return meta, {name: _mapped(folder / f"{name}.npy", crc) for name, crc in checksums.items()}


def write_entry(folder: Path, state: Stored) -> None:
    """Replace the entry. One that cannot be finished leaves nothing behind."""
    meta, arrays = state
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with full_disk_named(folder):
            private_folder(folder)
        checksums = {name: _save(folder / f"{name}.npy", array) for name, array in arrays.items()}
        # Written last: an entry without it does not exist.
        write_file(folder / _INDEX, _sealed(json.dumps([meta, checksums]).encode()), private=True)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _sealed(body: bytes) -> bytes:
    return b"[%d,%b]" % (zlib.crc32(body), body)


def _mapped(path: Path, checksum: int) -> Array:
    """Checked by plain reads: pages touched through the map would count as the run's memory."""
    found = 0
    try:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                found = zlib.crc32(chunk, found)
        if found != checksum:
            raise DamagedEntryError(path)
        return np.asarray(np.load(path, mmap_mode="c"))
    except OSError as error:
        raise DamagedEntryError(path) from error


def _save(path: Path, array: Array) -> int:
    with atomic_write(path, private=True) as file:
        writer = _Checksummed(file)
        np.save(writer, array, allow_pickle=False)
    return writer.checksum


class _Checksummed:
    """Also keeps NumPy from writing to the file itself, which loses the errno of a full disk."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.checksum = file, 0

    def write(self, data: bytes) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self.file.write(data)
