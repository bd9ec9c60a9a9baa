"""Names that people type: headers, labels, sites and categories. Case and spaces do not count."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from hashlib import blake2b
from itertools import takewhile

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array

_DECIMAL = re.compile(r"-?\d+\.\d+", re.ASCII)
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_QUOTES = "'\"“”‘’ "


def header_key(name: str) -> str:
    """The form in which two headers are compared: no case, no stray spaces."""
    return tidy_header(unicodedata.normalize("NFKC", name)).casefold()


def tidy_header(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").replace("\u200b", "").split())


def column_name(name: object) -> str:
    """A frame's name for a column, as text. The levels of a nested name are joined by spaces."""
    return tidy_header(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))


def value_key(value: object) -> str:
    """As `header_key`, and "1.50" is 1.5: a reader types a cell by the rest of its column."""
    key = header_key(str(value))
    return key.rstrip("0").removesuffix(".") if _DECIMAL.fullmatch(key) else key


def bare_key(value: object) -> str:
    """As `value_key`, without quotes around it or a stray mark at its end."""
    key = value_key(value)
    return value_key(key.strip(_QUOTES).rstrip(".,;:" + _QUOTES)) or key


def name_hashes(names: Iterable[str]) -> Array:
    """A uint64 for each name, the same on every machine."""
    digests = (blake2b(n.encode(errors="surrogatepass"), digest_size=8).digest() for n in names)
    return np.frombuffer(b"".join(digests), "<u8")


def distinct(values: Iterable[object]) -> list[str]:
    """Each value once, in its commonest spelling. Numbers come first, by size.

    The values may come counted already, as a `Counter`.
    """
    counts, spellings = Counter[str](), dict[str, str]()
    for value, count in Counter(values).items():
        counts[str(value)] += count
    for text, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(value_key(text), tidy_header(text))
    order = sorted(spellings, key=lambda k: (0, float(k), k) if _NUMBER.fullmatch(k) else (1, 0, k))
    return [spellings[key] for key in order]


def places_in(names: Sequence[str], values: Sequence[object]) -> list[int]:
    """The position of each value among the names, or -1. None has no place.

    A value that is not among them takes the place of one that differs by a stray mark.
    """
    places = {value_key(name): place for place, name in enumerate(names)}
    found = {value: places.get(value_key(value), -1) for value in set(values) - {None}}
    if lost := [value for value, place in found.items() if place < 0]:
        bare = {bare_key(name): place for place, name in enumerate(names)} | places
        found |= {value: bare.get(bare_key(value), -1) for value in lost}
    return [found.get(value, -1) for value in values]


def shared_start(lists: Iterable[Sequence[str]]) -> int:
    """With how many names all the lists begin."""
    return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*lists, strict=False))))


def check_once(key: str, names: Sequence[str]) -> None:
    """Refuse a list in the settings that names one thing twice, or nothing."""
    seen: set[str] = set()
    for name in names:
        if not value_key(name):
            raise InputError(f"{key} holds an empty name.")
        if value_key(name) in seen:
            raise InputError(f"{key} names '{name}' more than once.")
        seen.add(value_key(name))


def check_encoding(key: str, name: str | None) -> None:
    """Refuse a name that is not that of a text encoding."""
    try:
        "a".encode("utf-8" if name is None else name, "replace")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"{key}: '{name}' is no known encoding. Give a name such as utf-8, utf-16, cp1252, "
            "gb18030 or shift_jis."
        ) from error


def suggestion(name: str, known: Iterable[str]) -> str:
    """For an error: the known name that is close to a mistyped one, if any is."""
    spelled = {header_key(each): each for each in known}
    close = get_close_matches(header_key(name), spelled, n=1)
    return f" Did you mean '{spelled[close[0]]}'?" if close else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")
