"""A user's mails as distinct, tokenised rows."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from flclassificationdata.cache import Stored
from flclassificationdata.errors import InputError
from flclassificationdata.mail import Mail
from flclassificationdata.own.labels import number_rows
from flclassificationdata.settings import DataSettings
from flclassificationdata.text import EVERY_WORD, Texts, mail_words


def word_line(mail: Mail) -> str:
    """The mail's words as one string, which is far cheaper to send and keep than a list."""
    return " ".join(mail_words(mail))


def mail_rows(
    source: str,
    lines: Sequence[str],
    labels: Sequence[object],
    sites: Sequence[object] | None,
    settings: DataSettings,
    dropped: Counter[str],
    notes: list[str],
) -> Stored:
    """Leave out mails with no word, and repeats, which would be tested on after training.

    Rows are ordered by their words, so that no file name or way of packing changes the split.
    """
    meta, classes, homes = number_rows(source, labels, sites, settings)
    kept: dict[tuple[str, int], int] = {}
    for site, line, label in sorted(zip(homes.tolist(), lines, classes.tolist(), strict=True)):
        if not line:
            dropped["no word in subject or text"] += 1
        elif (line, label) in kept:
            dropped["duplicate"] += 1
        else:
            kept[line, label] = site
    arrays = Texts.of(line.split() for line, _ in kept).arrays() | EVERY_WORD.arrays()
    arrays["labels"] = np.array([label for _, label in kept], np.int64)
    arrays["sites"] = np.array(list(kept.values()), np.int64)
    for what, key, found in (("label", "classes", classes), ("site", "sites", homes)):
        left = arrays["labels" if key == "classes" else "sites"]
        if len(lost := np.setdiff1d(found, left)):
            raise InputError(
                f"{source}: no mail is left for the {what} '{meta[key][lost[0]]}': each is empty "
                "or repeats another."
            )
    return meta | {"kind": "mail", "dropped": dict(+dropped), "notes": notes}, arrays
