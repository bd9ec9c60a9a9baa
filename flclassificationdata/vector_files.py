"""Word vectors from a file: word2vec's text or binary format, or GloVe's text format."""

import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from gensim import utils
from gensim.models import KeyedVectors

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.text import split_words

_HEADER = re.compile(rb"(\d+) (\d+)\s*")  # words and width
_NUMBER = re.compile(rb"-?\d+(\.\d+)?(e[-+]?\d+)?")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08]")


def read_vectors(path: Path) -> tuple[list[str], Array]:
    """The words that mail can hold as tokens, and their (words, width) float32 table.

    Tokens are in lower case, so an entry in another case stands in if there is no exact one.
    """
    table: dict[str, Array] = {}
    try:
        for entry, vector in _entries(path):
            if not np.isfinite(vector).all():
                raise ValueError(f"the vector of {entry!r:.40} is not finite")
            word = entry.lower()
            if split_words(word) == [word] and (word == entry or word not in table):
                table[word] = vector
    except (ValueError, EOFError, OSError, MemoryError, zlib.error) as error:
        raise InputError(
            f"data.vectors: cannot read {path} as word2vec or GloVe vectors: {error}"
        ) from error
    if not table:
        raise InputError(f"data.vectors: {path} holds no word that a mail's tokens could match.")
    return list(table), np.stack(list(table.values()))


def _entries(path: Path) -> Iterator[tuple[str, Array]]:
    with utils.open(str(path), "rb") as file:  # unpacks .gz and .bz2
        header = _HEADER.fullmatch(file.readline(100).removeprefix(b"\xef\xbb\xbf"))
        if header is None:
            file.seek(0)
            yield from _text_entries(enumerate(file, 1), width=None)
            return
        promised, width = map(int, header.groups())
        start = file.tell()
        if path.suffix == ".bin" or _CONTROL_BYTE.search(file.read(1024)):
            # The original tool cuts long words, sometimes in the middle of a letter.
            table = KeyedVectors.load_word2vec_format(
                str(path), binary=True, unicode_errors="replace"
            )
            yield from zip(table.index_to_key, table.vectors, strict=True)
            return
        file.seek(start)
        found = 0
        for entry in _text_entries(enumerate(file, 2), width):
            found += 1
            yield entry
        if found != promised:
            raise ValueError(f"line 1 promises {promised} words, but {found} follow")


def _text_entries(
    lines: Iterable[tuple[int, bytes]], width: int | None
) -> Iterator[tuple[str, Array]]:
    """Not gensim's reader, which names no line and spreads a lone number over a whole vector."""
    for number, line in lines:
        if not (fields := line.split()):
            continue
        width = width or max(len(fields) - 1, 1)
        entry, numbers = fields[:-width], fields[-width:]
        try:
            # Some GloVe entries hold spaces. A line with a number too many must not pass for one.
            if not entry or any(_NUMBER.fullmatch(part) for part in entry[1:]):
                raise ValueError
            word = b" ".join(entry).decode("utf-8-sig")
            with np.errstate(over="ignore"):  # too large a number is refused as not finite
                vector = np.array(numbers, np.float32)
        except UnicodeDecodeError:
            raise ValueError(f"line {number} is not UTF-8") from None
        except ValueError:
            raise ValueError(f"line {number} is not a word and {width} numbers") from None
        yield word, vector
