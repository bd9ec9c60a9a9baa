"""TOML as people type it, or paste it from a page: an error names the cause."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flsuite.system.files.formats import check_format

_BACKSLASHES = (
    "between double quotes, backslashes begin escapes. Write the path with forward slashes, or "
    r"between single quotes, as in 'C:\data\rows.csv'"
)
_PATH_KEYS = ("path", "parties", "files", "vectors")
_STRING_OR_COMMENT = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|#.*""")
# Each pattern is sought in the line at fault, once its strings are emptied.
_SLIPS = {
    "[“”„‘’«»]": 'these quotes are typographic. Use straight ones, as in "forest"',
    r"= *(True|False|TRUE|FALSE|yes|no) *$": "write true or false, in lower case",
    r"= *-?\d+,\d+ *$": "write a number with a decimal point, and no thousands separator",
    r"= *-?\.\d": "write a digit before the decimal point, as in 0.5",
    r"[=\[,] *(?!true\b|false\b)[A-Za-z/~.][^=]*$(?<!\])|= *\[.*\b(?!true|false)[A-Za-z]{2}": (
        'text needs quotes around it, as in "forest"'
    ),
    r"^ *[\w.-]+ *:": "write = between a key and its value",
}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be") from error
    try:
        tree = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        lines = text.rstrip().split("\n")
        number = min(int(place[1]), len(lines)) if place else len(lines)
        cause = _cause(lines[number - 1], str(error))
        raise InputError(
            f"{path}, line {number}: {cause}" if cause else f"{path}: {error}"
        ) from error
    for key, value in _paths(tree):
        if re.search(r"[\b\t\n\f\r]", value):  # "data\new.csv" is valid TOML, with a line break
            raise InputError(f"{path}: {key} reads as {value!r}, because {_BACKSLASHES}")
    return tree


def read_versioned_toml(path: Path, known: int) -> dict[str, Any]:
    """Refuses a `format` above `known`. Any other fault in that key is the caller's to name."""
    content = read_toml(path)
    if isinstance(version := content.get("format"), int):
        check_format(path, version, known)
    return content


def _cause(line: str, error: str) -> str | None:
    if "\\" in line and re.search("hex value|Unescaped|scalar value|Illegal char|Unterm", error):
        return _BACKSLASHES
    bare = _STRING_OR_COMMENT.sub(lambda match: "" if match[0][0] == "#" else '""', line)
    for char in bare:
        if char != " " and unicodedata.category(char) in ("Zs", "Cf"):
            name = unicodedata.name(char, "hidden character").lower()
            return f"it holds a {name} (U+{ord(char):04X}), as pasted text may. Type the line again"
    return next((cause for slip, cause in _SLIPS.items() if re.search(slip, bare)), None)


def _paths(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """The texts under the keys that name files."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths(inner, key)
    elif isinstance(value, str) and key.rpartition(".")[2] in _PATH_KEYS:
        yield key, value
