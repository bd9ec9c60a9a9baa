"""Bytes to text, where nothing states their character set."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

# A codec's name, or the candidates from which chardet chooses one. With None it has them all.
Encoding: TypeAlias = str | tuple[str, ...] | None
_UNICODE = ("utf-8", "ascii", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def decode(data: bytes, encoding: Encoding = None) -> tuple[str, str]:
    """The text in `data`, and the codec that read it: `encoding`, or else chardet's guess.

    Bytes that mean nothing in that codec become U+FFFD.
    """
    codec = encoding if isinstance(encoding, str) else guess_encoding(data, encoding)
    return data.decode(codec, "replace").lstrip("\ufeff"), codec


def guess_encoding(data: bytes, among: Sequence[str] | None = None) -> str:
    """A codec's name. Plain ASCII counts as UTF-8, as do bytes that are no text at all."""
    import chardet

    guess = chardet.detect(
        data,
        max_bytes=len(data) or 1,
        encoding_era=chardet.EncodingEra.ALL if among else chardet.EncodingEra.MODERN_WEB,
        include_encodings=among,
        no_match_encoding=among[0] if among else "cp1252",
        prefer_superset=not data.isascii(),
        compat_names=False,
    )["encoding"]
    return "utf-8" if guess in (None, "ascii") else str(guess)


def candidates(encodings: Iterable[str], words: Iterable[str] = ()) -> Encoding:
    """For a file that goes with others: their `encodings`, and Unicode.

    Unicode files name no code page, so theirs are those in which their `words` can be written.
    """
    pages = [name for name in encodings if not name.lower().startswith(("utf", "ascii"))]
    letters = "".join({letter for word in words for letter in word if not letter.isascii()})
    if not (pages or letters):
        return None
    from chardet import EncodingEra, registry

    if unknown := [name for name in pages if not registry.lookup_encoding(name)]:
        return unknown[0]  # only a user can have named it
    if not pages:
        usual = (each.name for each in registry.get_candidates(EncodingEra.MODERN_WEB))
        pages = [name for name in usual if letters.encode(name, "ignore").decode(name) == letters]
    return tuple(dict.fromkeys([*pages, *_UNICODE]))
