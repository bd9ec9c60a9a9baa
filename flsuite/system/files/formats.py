"""Every stored file states its format as a number, and a later one is refused, never guessed at."""

from pathlib import Path

from flclassificationdata.errors import InputError


class DamagedError(InputError):
    """A stored file is not as it was written."""


def check_format(path: Path, found: int, known: int, error: type[Exception] = InputError) -> None:
    if found > known:
        raise error(f"{path} has format {found}: upgrade flsuite to read it")
