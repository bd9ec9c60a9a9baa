"""Where a saved model lies, and its arrays. Reading them imports no classifier."""

from os import PathLike
from pathlib import Path

from flclassificationdata.rows import Arrays

FORMAT = 3
FILE_NAME = "model.npz"


def model_path(location: str | PathLike[str]) -> Path:
    """`location` is the file, or its run's folder."""
    return path / FILE_NAME if (path := Path(location)).is_dir() else path


def section(arrays: Arrays, prefix: str) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
