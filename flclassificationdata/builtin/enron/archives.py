"""The two forms of the Enron-Spam corpus, read straight from their archives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import TypeAlias

from flclassificationdata.builtin.catalog import ENRON, RAW_HAM, RAW_SPAM
from flclassificationdata.builtin.enron.lexicon import english_tokeniser
from flclassificationdata.errors import InputError
from flclassificationdata.features.corpus import TokenisedMail, build_corpus
from flclassificationdata.features.tokens import Tokeniser, mail_marks, mail_words
from flclassificationdata.readers.mail import Mail, archive_members, parse_mail
from flclassificationdata.source import Download
from flclassificationdata.storage.cache import Stored
from flclassificationdata.storage.parallel import in_order

CLASSES = ("ham", "spam")
MIN_WORDS = 10

_Parser: TypeAlias = Callable[[bytes, str], Mail]


@dataclass(frozen=True)
class _Message:
    source: str
    raw: bytes
    label: int
    site: int


def read_preprocessed() -> Stored:
    """The corpus, with a site for each of the six archives."""
    messages = []
    for site, archive in enumerate(ENRON.values()):
        found = [
            _Message(name, raw, CLASSES.index(folder), site)
            for name, raw in _members(archive)
            if (folder := PurePosixPath(name).parent.name) in CLASSES  # all but Summary.txt
        ]
        if not found:
            raise InputError(f"{archive.path} holds no ham or spam folder. Fetch it again.")
        messages += found
    return _corpus(messages, parse_preprocessed)


def read_raw() -> Stored:
    """The corpus by archive: `sites` counts through the six owners, then the three spam sources."""
    messages = [
        _Message(name, raw, int(site >= len(RAW_HAM)), site)
        for site, archive in enumerate([*RAW_HAM.values(), *RAW_SPAM.values()])
        for name, raw in _members(archive)
    ]
    # The published study took the corpus as it is, with the tags of its collectors' filters.
    meta, arrays = _corpus(messages, partial(parse_mail, as_sent=False))
    return meta | {"messages": len(messages)}, arrays


def parse_preprocessed(raw: bytes, source: str) -> Mail:
    """A subject line, then the body with no blank line between: not a mail that MIME can read."""
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        # The corpus kept 8-bit bytes but not their charsets. Most are Western.
        text = raw.decode("cp1252", errors="replace")
    subject, _, body = text.partition("\n")
    return Mail(source, subject.removeprefix("Subject:").strip(), body)


def _corpus(messages: Sequence[_Message], parse: _Parser) -> Stored:
    tokeniser = english_tokeniser()
    work = partial(_tokenise, parse=parse, tokeniser=tokeniser)
    mails = in_order(work, messages, size=lambda message: len(message.raw))
    dropped, arrays = build_corpus(mails, tokeniser, distinct_by_label=False)
    return {"dropped": dict(dropped), "classes": CLASSES}, arrays


def _tokenise(message: _Message, parse: _Parser, tokeniser: Tokeniser) -> TokenisedMail | str:
    """The message by the mail study's rules, or the reason why they drop it."""
    if (mail := parse(message.raw, message.source)).fault:
        return "too large or too deeply nested"
    if len(words := mail_words(mail)) < MIN_WORDS:
        return f"under {MIN_WORDS} words"
    if not (line := " ".join(tokeniser(words))):
        return "no word left after filtering"
    marks, unfiltered = " ".join(mail_marks(mail)), " ".join(dict.fromkeys(words))
    return TokenisedMail(message.site, line, message.label, marks=marks, unfiltered=unfiltered)


def _members(archive: Download) -> list[tuple[str, bytes]]:
    """By name, so that the order in which an archive was packed does not matter."""
    return sorted(archive_members(archive.path))
