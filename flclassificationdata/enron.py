"""The two forms of the Enron-Spam corpus, read straight from their archives."""

from pathlib import PurePosixPath

from flclassificationdata.cache import Stored
from flclassificationdata.corpus import Message, build_corpus
from flclassificationdata.errors import InputError
from flclassificationdata.lexicon import english_tokeniser
from flclassificationdata.mail import Mail, archive_members, parse_mail
from flclassificationdata.sources import ENRON, RAW_HAM, RAW_SPAM, Download

CLASSES = ("ham", "spam")


def read_preprocessed() -> Stored:
    """The corpus, with a site for each of the six archives."""
    messages = []
    for site, archive in enumerate(ENRON.values()):
        found = [
            Message(name, raw, CLASSES.index(folder), site)
            for name, raw in _members(archive)
            if (folder := PurePosixPath(name).parent.name) in CLASSES  # all but Summary.txt
        ]
        if not found:
            raise InputError(f"{archive.path} holds no ham or spam folder. Fetch it again.")
        messages += found
    meta, arrays = build_corpus(messages, parse_preprocessed, english_tokeniser())
    return meta | {"classes": CLASSES}, arrays


def read_raw() -> Stored:
    """The corpus by archive: `sites` counts through the six owners, then the three spam sources."""
    messages = [
        Message(name, raw, int(site >= len(RAW_HAM)), site)
        for site, archive in enumerate([*RAW_HAM.values(), *RAW_SPAM.values()])
        for name, raw in _members(archive)
    ]
    meta, arrays = build_corpus(messages, parse_mail, english_tokeniser())
    return meta | {"classes": CLASSES, "messages": len(messages)}, arrays


def parse_preprocessed(raw: bytes, source: str) -> Mail:
    """A subject line, then the body with no blank line between: not a mail that MIME can read."""
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        # The corpus kept 8-bit bytes but not their charsets. Most are Western.
        text = raw.decode("cp1252", errors="replace")
    subject, _, body = text.partition("\n")
    return Mail(source, subject.removeprefix("Subject:").strip(), body)


def _members(archive: Download) -> list[tuple[str, bytes]]:
    """By name, so that the order in which an archive was packed does not matter."""
    return sorted(archive_members(archive.path))
