"""What a protocol or a mail program wrote around a message, and is no part of it."""

import re

from flclassificationdata.readers.mail.headers import with_line_feeds

_HEADERS = rb"(?=[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+[!-9;-~]++:|subject:)"
_POP3 = re.compile(rb"\s*+(?:\+OK\b.*+\n)++" + _HEADERS, re.IGNORECASE)
_IMAP = re.compile(rb"\s*+\* \d+ FETCH .*\{(\d{1,10})\}\r?\n" + _HEADERS, re.IGNORECASE)
_SMTP = re.compile(
    rb"\s*+(?:(?:EHLO |HELO |MAIL FROM:|RCPT TO:).*+\n)++DATA\r?\n" + _HEADERS, re.IGNORECASE
)
_QUOTED_SEPARATOR = re.compile(rb">From (?>.{0,400}\d:\d\d).*+\n" + _HEADERS, re.IGNORECASE)
_LAST_DOT = re.compile(rb"^\.\r?$", re.MULTILINE)
_STUFFED_DOT = re.compile(rb"^\.(?=\.)", re.MULTILINE)
_EMLX = re.compile(rb"(\d{1,10}) *+\r?\n(?=[!-9;-~]++:|From )")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_EMLX_DELETED = 0b10


def unwrapped(raw: bytes) -> bytes:
    """The message in an Apple Mail .emlx file, or in a saved POP3, IMAP or SMTP exchange."""
    raw = with_line_feeds(raw)
    if opening := _POP3.match(raw) or _SMTP.match(raw):
        return _STUFFED_DOT.sub(b"", _LAST_DOT.split(raw[opening.end() :], maxsplit=1)[0])
    if opening := _IMAP.match(raw):
        return raw[opening.end() :][: int(opening[1])]
    if opening := _QUOTED_SEPARATOR.match(raw):
        return raw[opening.end() :]
    return _emlx(raw)[0]


def is_deleted_emlx(raw: bytes) -> bool:
    flags = _EMLX_FLAGS.search(_emlx(with_line_feeds(raw))[1])
    return bool(flags and int(flags[1]) & _EMLX_DELETED)


def _emlx(raw: bytes) -> tuple[bytes, bytes]:
    """The message and the property list that follow a line with the message's length."""
    if not (length := _EMLX.match(raw)):
        return raw, b""
    rest = raw[length.end() :]
    # The length is wrong once a copy has changed the line ends.
    if rest.rstrip().endswith(b"</plist>") and (end := rest.rfind(b"<?xml")) >= 0:
        return rest[:end], rest[end:]
    return (rest, b"") if len(rest) == int(length[1]) else (raw, b"")
