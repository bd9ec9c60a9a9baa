"""From text to tokens."""

import array
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import regex  # type: ignore[import-untyped]

from flclassificationdata.readers.accents import normalised
from flclassificationdata.rows import Array

if TYPE_CHECKING:
    from flclassificationdata.readers.mail import Mail

MIN_LETTERS = 3

# Not `\w`, which breaks Indic, Arabic and Hebrew words at their vowel marks.
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*")
_ASCII_WORD = regex.compile(r"[a-z0-9]+")
_DIGIT = regex.compile(r"\p{N}")
_MARK = regex.compile(r"[\p{P}\p{S}]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"[{_UNSPACED}]+")
_SHORT_WORD_SCRIPT = regex.compile(rf"[{_UNSPACED}\p{{Hangul}}]")


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case.

    Punctuation separates words as a space does, so it does not matter whether a corpus has already
    put spaces around it. Scripts that are written without spaces give overlapping pairs.
    """
    if text.isascii():
        return list(_ASCII_WORD.findall(text.lower()))
    text = normalised("NFKC", _INVISIBLE.sub("", text)).lower()
    return list(_WORD.findall(_UNSPACED_RUN.sub(lambda run: _pairs(run[0]), text)))


def mail_words(mail: "Mail") -> list[str]:
    """The words of subject and text, in training and in prediction."""
    return split_words(mail.subject) + split_words(mail.text)


def mail_marks(mail: "Mail") -> list[str]:
    """The distinct punctuation marks and symbols of subject and text, in order."""
    characters = "".join(set(normalised("NFKC", f"{mail.subject} {mail.text}")))
    return sorted(_MARK.findall(characters))


def domain_words(mail: "Mail") -> list[str]:
    """Such as "from:example.org" and "link:shop.example.org", which no text can give.

    A host counts by its last two labels and by its last three, so that both `example.org` and
    `example.co.uk` are recognised under any subdomain.
    """
    hosts = [("from", mail.sender), *(("link", host) for host in mail.links)]
    return sorted({f"{kind}:{name}" for kind, host in hosts if host for name in _domains(host)})


def _domains(host: str) -> list[str]:
    labels = host.split(".")
    return ["ip-address"] if labels[-1].isdigit() else [".".join(labels[-n:]) for n in (2, 3)]


def _pairs(run: str) -> str:
    letters = regex.findall(r"\X", run)
    pairs = ["".join(letters[start : start + 2]) for start in range(max(len(letters) - 1, 1))]
    return f" {' '.join(pairs)} "


def is_plain_word(word: str) -> bool:
    """Whether a word from `split_words` is long enough and free of digits."""
    if word.isascii():
        return len(word) >= MIN_LETTERS and word.isalpha()
    long_enough = len(word) >= MIN_LETTERS or _SHORT_WORD_SCRIPT.match(word) is not None
    return long_enough and not _DIGIT.search(word)


@dataclass(frozen=True)
class Tokeniser:
    """Keeps the plain words that are not stop words, and replaces each by its lemma."""

    stop_words: frozenset[str]
    lemmas: Mapping[str, str]  # only the forms that differ from their lemma
    plain_only: bool = True

    def __call__(self, words: Iterable[str]) -> list[str]:
        return [
            self.lemmas.get(word, word)
            for word in words
            if word not in self.stop_words and (not self.plain_only or is_plain_word(word))
        ]

    def within(self, vocabulary: Iterable[str]) -> "Tokeniser":
        """A smaller tokeniser that differs only in tokens outside the vocabulary."""
        known = set(vocabulary)
        lemmas = {
            form: lemma for form, lemma in self.lemmas.items() if form in known or lemma in known
        }
        return Tokeniser(self.stop_words, lemmas, self.plain_only)

    def arrays(self) -> dict[str, Array]:
        return {
            "stop_words": pack_words(sorted(self.stop_words)),
            "lemmas": pack_words(word for pair in sorted(self.lemmas.items()) for word in pair),
            "plain_only": np.array([self.plain_only]),
        }

    @classmethod
    def load(cls, arrays: Mapping[str, Array]) -> Self:
        pairs = unpack_words(arrays["lemmas"])
        lemmas = dict(zip(pairs[::2], pairs[1::2], strict=True))
        plain_only = bool(arrays["plain_only"][0])
        return cls(frozenset(unpack_words(arrays["stop_words"])), lemmas, plain_only)


# For mail in any language. In a text message, short words and numbers are much of what there is.
EVERY_WORD = Tokeniser(frozenset(), {}, plain_only=False)


@dataclass(frozen=True)
class Texts:
    """Tokenised texts. Text `i` is the `words` numbered `ids[offsets[i]:offsets[i + 1]]`."""

    words: Sequence[str]
    ids: Array  # (all tokens,) int32
    offsets: Array  # (texts + 1,) int64, from 0

    @classmethod
    def of(cls, texts: Iterable[Iterable[str]]) -> Self:
        numbers: dict[str, int] = {}
        ids = array.array("i")
        offsets = [0]
        for tokens in texts:
            ids.extend([numbers.setdefault(token, len(numbers)) for token in tokens])
            offsets.append(len(ids))
        return cls(list(numbers), np.array(ids, np.int32), np.array(offsets, np.int64))

    def __getitem__(self, row: int) -> list[str]:
        return [self.words[i] for i in self.ids[self.offsets[row] : self.offsets[row + 1]].tolist()]

    def followed_by(self, other: "Texts") -> "Texts":
        """Each text, and then the one in the same place of `other`."""
        ends = np.repeat(self.offsets[1:], np.diff(other.offsets))
        ids = np.insert(self.ids, ends, other.ids + len(self.words))
        return Texts([*self.words, *other.words], ids, self.offsets + other.offsets)

    def arrays(self) -> dict[str, Array]:
        return {"words": pack_words(self.words), "ids": self.ids, "offsets": self.offsets}

    @classmethod
    def load(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(unpack_words(arrays["words"]), arrays["ids"], arrays["offsets"])


def pack_words(words: Iterable[str]) -> Array:
    """Words as deflated UTF-8 lines, (bytes,) uint8: a string array pads each to the longest."""
    lines = "".join(f"{word}\n" for word in words)
    return np.frombuffer(zlib.compress(lines.encode()), np.uint8)


def unpack_words(packed: Array) -> list[str]:
    return zlib.decompress(packed.tobytes()).decode().split("\n")[:-1]
