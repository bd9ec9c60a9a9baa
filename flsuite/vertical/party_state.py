"""What a party keeps of one run, in a folder of its own: its working state, and then its part."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from flclassificationdata.errors import RefusalError, RunError
from flclassificationdata.rows import Arrays
from flclassificationdata.storage.files import private_folder, write_file
from flsuite.store.saved_model import PART_FORMAT
from flsuite.system.files.npz import read_archive, write_archive

PART = "part.npz"
_SUFFIX = ".safetensors"


def folder_of(home: Path, token: str) -> Path:
    """A run's folder at a party. The token comes from the server, so it may be anything."""
    if not re.fullmatch(r"[0-9a-f]{32}", token):
        raise RefusalError("the run has no valid token")
    return home / token


class Memory:
    def __init__(self, folder: Path, header: dict[str, Any], part: Path | None = None) -> None:
        """`header` says whose `part` of which model this is, and which columns it reads."""
        self.folder, self.header, self.part_path = folder, header, part or folder / PART

    def __setitem__(self, name: str, arrays: Arrays) -> None:
        private_folder(self.folder)
        content = save({key: np.asarray(value, order="C") for key, value in arrays.items()})
        write_file(self._path(name), content, private=True)

    def __getitem__(self, name: str) -> Arrays:
        try:
            return load(self._path(name).read_bytes())
        except FileNotFoundError:
            raise RunError(
                "it has lost its state for this run: start again with a new --out"
            ) from None

    def __contains__(self, name: str) -> bool:
        return self._path(name).exists()

    def pop(self, name: str) -> Arrays:
        arrays = self[name]
        self.forget(name)
        return arrays

    def forget(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def clear(self) -> None:
        """Forget keys, gradients and all else but the part."""
        for path in self.folder.glob(f"*{_SUFFIX}*"):  # half-written ones too
            path.unlink()

    def store_part(self, arrays: Arrays) -> None:
        write_archive(self.part_path, {"format": PART_FORMAT} | self.header, arrays)

    def part(self) -> Arrays:
        return read_archive(self.part_path, PART_FORMAT)[1]

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}{_SUFFIX}"
