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
    rb"From .{0,400}? \w{3} +(?P<month>\w{3}) +(?P<day>\d\d?) +\d\d?:\d\d"
    rb"(?P<year>[ :+\w-]{0,20}\d{4}[ +\w-]*+)\s*+$"
)
_YEAR = re.compile(rb" (\d{4})\b")  # a zone may stand before it or after
_QUOTED = re.compile(rb">+From ")


def is_mbox(start: bytes) -> bool:
    """Whether a file that begins with these bytes begins with a separator."""
    first, _, rest = start.lstrip().partition(b"\n")
    return first.startswith(b"From ") and bool(_DATED.match(first) or KNOWN_HEADER.match(rest))


def split_mbox(lines: Iterable[bytes], source: str) -> Iterator[bytes]:
    """Each message, without its separator and with ">From " unquoted."""
    return (message for message, _ in dated_messages(lines, source))


def dated_messages(lines: Iterable[bytes], source: str) -> Iterator[tuple[bytes, str]]:
    """Those of `split_mbox`, each with its separator's day as a header would have it, or ""."""
    message, number, previous, stored = bytearray(), 0, b"", ""
    for line, following in pairwise(chain(lines, [b""])):
        if line.startswith(b"From ") and _separates(previous, line, following):
            if number:
                yield bytes(message), stored
            message.clear()
            number, stored = number + 1, _date_in(line)
        else:
            message += line[1:] if _QUOTED.match(line) else line
            if len(message) > limits.MAIL_BYTES:
                limits.check_mail_size(len(message), f"{source}#{number}")
        previous = line
    yield bytes(message), stored


def _date_in(separator: bytes) -> str:
    if not ((found := _DATED.match(separator)) and (year := _YEAR.search(found["year"]))):
        return ""
    return b" ".join([found["day"], found["month"], year[1], b"00:00"]).decode()


def _separates(previous: bytes, line: bytes, following: bytes) -> bool:
    if _DATED.match(line):
        return True
    bare = len(line.split()) <= 2
    return (bare or not previous.strip()) and bool(KNOWN_HEADER.match(following))
