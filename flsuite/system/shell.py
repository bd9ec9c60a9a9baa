"""Paths on a command line, which Windows' shells neither expand nor quote as the others do."""

import glob
import re
import shlex
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.storage.windows import WINDOWS


def quoted(path: Path | str) -> str:
    """For a command that the user will paste. Both cmd and PowerShell take double quotes."""
    if not WINDOWS:
        return shlex.quote(str(path))
    return str(path) if re.fullmatch(r"[\w.:\\/-]+", str(path)) else f'"{path}"'


def expanded(path: Path) -> list[Path]:
    """What `*` and `?` stand for. On Windows no file's name can hold them."""
    if not (WINDOWS and set("*?") & set(str(path).removeprefix("\\\\?\\"))):
        return [path]
    matches = glob.glob(str(path).replace("[", "[[]"))  # noqa: PTH207, as it may be absolute
    if not matches:
        raise InputError(f"no file matches {path}")
    return list(map(Path, sorted(matches)))


def with_wildcards_expanded(value: object) -> object:
    """An argument's value: a path, a list of them, or anything else, which stays as it is."""
    if isinstance(value, list) and all(isinstance(each, Path) for each in value):
        return [match for path in value for match in expanded(path)]
    if not isinstance(value, Path):
        return value
    first, *others = expanded(value)
    if others:
        raise InputError(f"{value} matches both {first} and {others[0]}: name one")
    return first
