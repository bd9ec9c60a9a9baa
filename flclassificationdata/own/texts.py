"""A user's mails as distinct, tokenised rows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.corpus import TokenisedMail, build_corpus
from flclassificationdata.features.tokens import EVERY_WORD, mail_marks, mail_words
from flclassificationdata.own.labels import number_rows
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored

NO_WORD = "no word in subject or text"


class WordLine(NamedTuple):
    """Each as one string, which is far cheaper to send and keep than a list."""

    words: str
    marks: str


def word_line(mail: Mail) -> WordLine:
    return WordLine(" ".join(mail_words(mail)), " ".join(mail_marks(mail)))


def mail_rows(
    source: str,
    lines: Sequence[WordLine],
    labels: Sequence[object],
    sites: Sequence[object] | None,
    settings: DataSettings,
    dropped: Counter[str],
    notes: list[str],
    domains: Sequence[str] | None = None,
    *,
    days: Array | None = None,
    arrivals: Array | None = None,
) -> Stored:
    """The corpus of these mails, less a site's duplicates and those with no word.

    The array `copies` marks the mails that an earlier site has too.
    Rows are ordered by their words, so that no file name or way of packing changes the split.
    `domains` has a line for each mail, if they came with headers. With `days`, only mails of one
    day are duplicates, so that what a period holds depends on no other. Without them, the array
    `arrivals` has the first of each row's.
    """
    if settings.domains and domains is None:
        raise InputError(f"data.domains needs mail with headers, and {source} is a table.")
    meta, classes, homes = number_rows(source, labels, sites, settings)
    words, marks = (line.words for line in lines), (line.marks for line in lines)
    further = domains or repeat(""), marks, repeat(""), repeat(0) if days is None else days.tolist()
    mails = sorted(map(TokenisedMail, homes.tolist(), words, classes.tolist(), *further))
    left_out, arrays = build_corpus(
        (mail if mail.line else NO_WORD for mail in mails),
        EVERY_WORD,
        distinct_by_label=True,
        distinct_by_site=True,
    )
    arrays["copies"] = _copies(arrays)
    if arrivals is not None:
        keys = zip(homes.tolist(), (line.words for line in lines), classes.tolist(), strict=True)
        arrays["arrivals"] = _earliest(keys, arrivals)
    dropped.update(left_out)
    for what, key, found in (("label", "classes", classes), ("site", "sites", homes)):
        left = arrays["labels" if key == "classes" else "sites"][~arrays["copies"]]
        if len(lost := np.setdiff1d(found, left)):
            raise InputError(
                f"{source}: no mail is left for the {what} '{meta[key][lost[0]]}': each is empty "
                "or a duplicate of another."
            )
    notes = [*notes, *meta["notes"]]
    return meta | {"kind": "mail", "dropped": dict(+dropped), "notes": notes}, arrays


def _earliest(mails: Iterable[tuple[int, str, int]], days: Array) -> Array:
    """For each distinct site, words and label, in the order of the rows. 0 is no date."""
    first: dict[tuple[int, str, int], int] = {}
    for mail, day in zip(mails, days.tolist(), strict=True):
        first[mail] = min(filter(None, (day, first.get(mail))), default=0)
    return np.array([first[mail] for mail in sorted(first) if mail[1]], np.int64)


def _copies(arrays: Arrays) -> Array:
    firsts: dict[tuple[int, bytes], int] = {}
    mails = enumerate(zip(arrays["labels"].tolist(), pairwise(arrays["offsets"]), strict=True))
    keys = ((row, (label, arrays["ids"][a:b].tobytes())) for row, (label, (a, b)) in mails)
    return np.array([firsts.setdefault(key, row) != row for row, key in keys], bool)
