"""Splitting an mbox as it streams by.

The standard library's `mailbox` needs a file on disk, fails on a separator that is not ASCII,
and splits at every body line that begins with "From ".
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from flclassificationdata.readers import limits
from flclassificationdata.readers.mail.headers import KNOWN_HEADER

_DATED = re.compile(
    rb"From .{0,400}? \w{3} +\w{3} +\d\d? +\d\d?:\d\d[ :+\w-]{0,20}\d{4}[ +\w-]*+\s*+$"
)
_QUOTED = re.compile(rb">+From ")


def is_mbox(start: bytes) -> bool:
    """Whether a file that begins with these bytes begins with a separator."""
    first, _, rest = start.lstrip().partition(b"\n")
    return first.startswith(b"From ") and bool(_DATED.match(first) or KNOWN_HEADER.match(rest))


def split_mbox(lines: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Each message, without its separator and with ">From " unquoted."""
    message, number, previous = bytearray(), 0, b""
    for line, following in pairwise(chain(lines, [b""])):
        if line.startswith(b"From ") and _separates(previous, line, following):
            if number:
                yield bytes(message)
            message.clear()
            number += 1
        else:
            message += line[1:] if _QUOTED.match(line) else line
            if len(message) > limits.MAIL_BYTES:
                limits.check_mail_size(len(message), f"{source}#{number}")
        previous = line
    yield bytes(message)


def _separates(previous: bytes, line: bytes, following: bytes) -> bool:
    if _DATED.match(line):
        return True
    bare = len(line.split()) <= 2
    return (bare or not previous.strip()) and bool(KNOWN_HEADER.match(following))
