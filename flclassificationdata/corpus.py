"""From messages to distinct, tokenised mails."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from flclassificationdata.cache import Stored
from flclassificationdata.errors import InputError
from flclassificationdata.mail import Mail
from flclassificationdata.parallel import in_order
from flclassificationdata.text import Texts, Tokeniser, mail_words

MIN_WORDS = 10

Parser: TypeAlias = Callable[[bytes, str], Mail]


@dataclass(frozen=True)
class Message:
    source: str
    raw: bytes
    label: int
    site: int  # or whatever else the data set groups its mail by


@dataclass(frozen=True)
class _Dropped:
    reason: str


def build_corpus(messages: Sequence[Message], parse: Parser, tokeniser: Tokeniser) -> Stored:
    """Tokenise on all cores, then drop short mails and all but the first of equal ones.

    Returns the counts of dropped mails by reason, and the arrays of the `Texts` and the
    `Tokeniser` beside `labels` and `sites`, (mails,) int64.
    """
    kept: dict[str, Message] = {}
    dropped: Counter[str] = Counter()
    work = functools.partial(_tokenise, parse=parse, tokeniser=tokeniser)
    lines = in_order(work, messages, size=lambda message: len(message.raw))
    for message, line in zip(messages, lines, strict=True):
        if isinstance(line, _Dropped):
            dropped[line.reason] += 1
        elif line in kept:
            dropped["duplicate"] += 1
        else:
            kept[line] = message
    arrays = Texts.of(line.split() for line in kept).arrays() | tokeniser.arrays()
    arrays["labels"] = np.array([message.label for message in kept.values()], np.int64)
    arrays["sites"] = np.array([message.site for message in kept.values()], np.int64)
    return {"dropped": dict(dropped)}, arrays


def _tokenise(message: Message, parse: Parser, tokeniser: Tokeniser) -> str | _Dropped:
    """The message's tokens as one string, which is far cheaper to send and keep than a list."""
    try:
        mail = parse(message.raw, message.source)
    except InputError:
        return _Dropped("too large or too deeply nested")
    words = mail_words(mail)
    if len(words) < MIN_WORDS:
        return _Dropped(f"under {MIN_WORDS} words")
    return " ".join(tokeniser(words)) or _Dropped("no word left after filtering")
