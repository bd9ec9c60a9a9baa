"""From messages to distinct, tokenised mails."""

import functools
import multiprocessing
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from flclassificationdata.cache import State
from flclassificationdata.errors import InputError
from flclassificationdata.mail import Mail
from flclassificationdata.text import Texts, Tokeniser, split_words

MIN_WORDS = 10
_BATCH = 1000  # messages for one task of a worker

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


def build_corpus(messages: Sequence[Message], parse: Parser, tokeniser: Tokeniser) -> State:
    """Tokenise on all cores, then drop short mails and all but the first of equal ones.

    Returns the counts of dropped mails by reason, and the arrays of the `Texts` and the
    `Tokeniser` beside `labels` and `sites`, (mails,) int64.
    """
    kept: dict[str, Message] = {}
    dropped: Counter[str] = Counter()
    for message, line in zip(messages, _tokenise_all(messages, parse, tokeniser), strict=True):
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


def _tokenise_all(
    messages: Sequence[Message], parse: Parser, tokeniser: Tokeniser
) -> list[str | _Dropped]:
    work = functools.partial(_tokenise, parse=parse, tokeniser=tokeniser)
    batches = [messages[start : start + _BATCH] for start in range(0, len(messages), _BATCH)]
    workers = min(cpu_count(), len(batches))
    if workers < 2 or multiprocessing.current_process().daemon:  # a daemon may have no children
        return work(messages)
    # Not `joblib.Parallel`, which keeps its workers alive for minutes.
    with ProcessPoolExecutor(workers) as executor:
        return [line for lines in executor.map(work, batches) for line in lines]


def _tokenise(
    messages: Sequence[Message], parse: Parser, tokeniser: Tokeniser
) -> list[str | _Dropped]:
    """Each message's tokens as one string, which is far cheaper to send and keep than a list."""
    lines: list[str | _Dropped] = []
    for message in messages:
        try:
            mail = parse(message.raw, message.source)
        except InputError:
            lines.append(_Dropped("too large or too deeply nested"))
            continue
        words = split_words(mail.subject) + split_words(mail.text)
        if len(words) < MIN_WORDS:
            lines.append(_Dropped(f"under {MIN_WORDS} words"))
        else:
            lines.append(" ".join(tokeniser(words)) or _Dropped("no word left after filtering"))
    return lines
