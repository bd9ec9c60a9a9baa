"""Subject tags in a site's own wording, which show only in how much of its junk has them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from flclassificationdata.features.tokens import mail_marks, split_words
from flclassificationdata.own.checks import named, some
from flclassificationdata.own.texts import WordLine
from flclassificationdata.readers.mail import Mail

_OPENING = re.compile(
    r"\[[^\[\]]{1,50}\]|\{[^{}]{1,50}\}|\([^()]{1,50}\)|<{1,9}[^<>]{1,50}>{1,9}|【[^【】]{1,50}】"
    r"|(?P<mark>[*=#+!_-])(?P=mark){0,8}+[\w ?.()]{1,50}?(?P=mark){1,9}+|[\w-]{4,20}:"
)
_LEAST_MAILS = 10
_LEAST_SHARE = 0.3  # of the junk. Its owner adds what the filter missed
_LEAST_RATIO = 5  # to the share in other mail, where the filter's mistakes lie


class Opening(NamedTuple):
    """What stands apart at the start of a subject: a tag, a mailing list's name or anything."""

    name: str  # with 0 for each number, which may be a score
    words: int
    other_marks: str  # those of the mail without it


def opening_of(mail: Mail) -> Opening | None:
    if not (found := _OPENING.match(mail.subject)):
        return None
    rest = replace(mail, subject=mail.subject[found.end() :])
    words = len(split_words(mail.subject)) - len(split_words(rest.subject))
    return Opening(re.sub(r"-?\d[\d.]*", "0", found[0]), words, " ".join(mail_marks(rest)))


def tags_among(mails: Iterable[tuple[bool, Opening | None]]) -> list[str]:
    """Given, for each of one site's mails, whether it is junk and how its subject opens."""
    junk, others = Counter[str](), Counter[str]()
    for is_junk, opening in mails:
        (junk if is_junk else others)[opening.name if opening else ""] += 1
    least = max(_LEAST_MAILS, _LEAST_SHARE * junk.total())
    return sorted(
        name
        for name, count in junk.items()
        if name
        and count >= least
        and count * others.total() >= _LEAST_RATIO * others[name] * junk.total()
    )


def without(tags: Collection[str], opening: Opening | None, line: WordLine) -> WordLine:
    if opening is None or opening.name not in tags:
        return line
    rest = line.words.split(" ", opening.words)[opening.words :]
    return WordLine("".join(rest), opening.other_marks)


def tag_notes(tags: Collection[str]) -> list[str]:
    said = f"subjects are read without {some(list(map(named, sorted(tags))))}, a tag of the junk"
    return [said] if tags else []
