"""Reasons as text. A mail filter starts with NumPy alone, so this imports no more."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from flclassificationdata.features.mail import HashedWords, MailEncoder
from flclassificationdata.features.tokens import mail_words
from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Array

MOST = 5  # entries for one row
_LONGEST_WORD = 30
_MOST_OF_A_BUCKET = 3  # words


def word_reasons(
    tokens: Sequence[str], bucket: Callable[[str], int], buckets: Array, contributions: Array
) -> str:
    """Names the largest `contributions` of a mail's `buckets` by the `tokens` that fall there."""
    top = largest(contributions)
    words: dict[int, list[str]] = {own: [] for own in buckets[top].tolist()}
    for token in dict.fromkeys(tokens):
        if (sharing := words.get(bucket(token))) is not None:
            sharing.append(token)
    pairs = zip(words.values(), contributions[top].tolist(), strict=True)
    return entries([(_shared(own), value) for own, value in pairs if own])


def mail_reasons(encoder: HashedWords, mail: Mail, buckets: Array, contributions: Array) -> str:
    numbers = {token: encoder.bucket(token) for token in encoder.texts([mail]).words}
    return written_reasons(encoder, mail, numbers, buckets, contributions)


def written_reasons(
    encoder: MailEncoder, mail: Mail, numbers: dict[str, int], places: Array, contributions: Array
) -> str:
    """As `word_reasons`, with each word as the mail has it where the encoder reads its lemma.

    `numbers` has each token's among the `places`.
    """
    forms = _written_forms(encoder, mail)
    written = {forms.get(token, token): number for token, number in numbers.items()}
    return word_reasons([*written], written.__getitem__, places, contributions)


def _written_forms(encoder: MailEncoder, mail: Mail) -> dict[str, str]:
    """For each lemma, the first word of the mail that has it."""
    tokeniser, forms = encoder.tokeniser, dict[str, str]()
    for word in dict.fromkeys(mail_words(mail)) if tokeniser.lemmas else ():
        for lemma in tokeniser([word]):
            forms.setdefault(lemma, word)
    return forms


def never_seen(frequency: Array) -> Array:
    """(buckets,) bool: where Naive Bayes has only its smoothing, in every class.

    All of these have one weight, which tells of the classes' sizes and of no word.
    """
    least = (frequency == frequency.min(axis=1, keepdims=True)).all(axis=0)
    return np.asarray(least & (least.sum() > 1))  # a single one may be just rare


def largest(values: Array) -> Array:
    """Along the last axis, the positions of the `MOST` largest in size, the largest first."""
    return np.argsort(-np.abs(values), kind="stable")[..., :MOST]


def entries(named: Sequence[tuple[str, float]]) -> str:
    """Of pairs with the largest first. That one sets the decimals, and what rounds to 0 goes."""
    if not (named and (size := abs(named[0][1]))):
        return ""
    style = style_for(size)
    least = size / 1000 if style.endswith("e") else 0.5 / 10 ** int(style[1:-1])
    return ", ".join(f"{name} {own:+{style}}" for name, own in named if abs(own) > least)


def style_for(size: float) -> str:
    """The format of figures up to this size."""
    if not 1e-6 <= size < 1e9:
        return ".2e"
    return f".{0 if size >= 100 else max(2, 1 - math.floor(math.log10(size)))}f"


def shown(name: str, longest: int = _LONGEST_WORD) -> str:
    """Safe in a header or a cell. A mark is quoted, so that it is no separator or formula."""
    text = "".join(char if char.isprintable() else "?" for char in name[:longest])
    text += "..." * (len(name) > longest)
    return text if text[:1].isalnum() else f'"{text}"'


def _shared(words: Sequence[str]) -> str:
    more = "/..." * (len(words) > _MOST_OF_A_BUCKET)
    return "/".join(map(shown, words[:_MOST_OF_A_BUCKET])) + more
