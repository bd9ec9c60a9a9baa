"""A message's MIME tree, within limits that hold for all of its parts together.

The standard library builds the tree. docs/reference/mail-inputs.md says why mail-parser cannot.
"""

import quopri
import re
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesFeedParser
from functools import cached_property, partial
from typing import Any, cast

from flclassificationdata.readers import limits
from flclassificationdata.readers.mail.charset_labels import wide_encoding
from flclassificationdata.readers.mail.headers import lenient_base64, with_sound_headers
from flclassificationdata.readers.mail.wrapping import unwrapped

# Senders forget the semicolon and the quotes, which the standard library insists on.
_TYPE = re.compile(r"[\s\"']*([\w.+-]+)\s*/\s*([\w.+-]+)")
_BOUNDARY = re.compile(r'boundary\s*=\s*(?:"([^"]*)"|"?([^;\s"]+))', re.IGNORECASE)
_FILE_NAME = re.compile(r"\b(?:file)?name[*\d]*\s*=", re.IGNORECASE)
_ORIGINAL = re.compile(r"x-spam-type\s*=\s*\"?original|original message before spam", re.IGNORECASE)
_DELIMITER = re.compile(rb"^--(.{1,200})\ncontent-", re.IGNORECASE | re.MULTILINE)
_BASE64_LINES = re.compile(rb"(?:\s*+[A-Za-z0-9+/]++=*+[ \t]*+(?:\r?\n|\Z))*+")
_PADDED_BREAK = re.compile(rb"=[ \t]++(?=\r?\n)")
_NESTED = ("message/rfc822", "message/global", "message/news")
_UNPARSED = "application/x-unparsed-message"
_LINE_BYTES = 76  # of base64. Longer lines cost the parser as much as several
_PIECE_BYTES = 8192
_READ_HEADERS = {
    *("content-type", "content-disposition", "content-transfer-encoding", "content-description"),
    *("subject", "from", "date", "received", "message-id", "x-spam-prev-subject"),
    *("x-spam", "x-spam-flag", "x-spam-status"),
}


class PastLimitError(Exception):
    """Its text names the limit."""


@dataclass
class Allowance:
    """What one mail has used of the limits, with the messages inside it."""

    size: int = 0
    parts: int = 0
    lines: int = 0
    nested_lines: int = 0
    header_bytes: int = 0
    text_bytes: int = 0

    def spend(self, **amounts: int) -> None:
        for name, amount in amounts.items():
            setattr(self, name, getattr(self, name) + amount)
        for used, most, what in (
            (self.size, limits.MAIL_BYTES, "bytes"),
            (self.parts, limits.MIME_PARTS, "MIME parts and encoded words"),
            (self.lines, limits.MAIL_LINES, "lines"),
            (self.nested_lines, limits.MAIL_NESTED_LINES, "lines times levels of MIME nesting"),
            (self.header_bytes, limits.MAIL_HEADER_BYTES, "bytes of headers"),
            (self.text_bytes, limits.MAIL_TEXT_BYTES, "bytes of text"),
        ):
            if used > most:
                raise PastLimitError(f"more than the limit of {most:,} {what}")


@dataclass
class _Parse:
    """One pass of the parser, which tries each line on the boundary of every level around it."""

    budget: Allowance
    lines: int
    deepest: int

    def reach(self, depth: int) -> None:
        if depth > limits.MIME_DEPTH:
            raise PastLimitError(
                f"more than the limit of {limits.MIME_DEPTH} levels of MIME nesting"
            )
        if depth > self.deepest:
            self.deepest = depth
            self.budget.spend(nested_lines=self.lines)


class MimePart(Message):
    """A MIME part that forgives sloppy headers, and stops the parser once past a limit."""

    def __init__(self, parse: _Parse, depth: int, **options: Any) -> None:
        super().__init__(**options)
        self._parse, self._depth = parse, depth
        self._first: dict[str, str] = {}
        parse.budget.spend(parts=1)

    def header(self, name: str) -> str:
        """The first such header, with raw bytes as surrogates: `part[name]` would replace them."""
        assert name in _READ_HEADERS
        return self._first.get(name, "")

    @property
    def children(self) -> "list[MimePart]":
        return cast("list[MimePart]", self.get_payload()) if self.is_multipart() else []

    @property
    def is_message(self) -> bool:
        return self.get_content_type() in (*_NESTED, _UNPARSED)

    @cached_property
    def is_original(self) -> bool:
        """Whether it bears the mark by which SpamAssassin and Amavis find a mail that they wrap."""
        return any(_ORIGINAL.search(self.header(f"content-{n}")) for n in ("type", "description"))

    @cached_property
    def message(self) -> "MimePart":
        """The message that this part holds."""
        if self.is_multipart():
            return self.children[0]
        return tree(self.content, self._parse.budget, self._depth + 1)

    @property
    def is_attachment(self) -> bool:
        """A part with a file name is one, unless it asks to be shown inline."""
        disposition = self.header("content-disposition").strip().lower()
        if disposition.startswith(("attachment", "inline")):
            return disposition.startswith("attachment")
        return bool(_FILE_NAME.search(f"{self.header('content-type')};{disposition}"))

    @property
    def content(self) -> bytes:
        """The part's bytes, with the transfer encoding undone."""
        encoding = self._transfer_encoding
        del self["content-transfer-encoding"]
        if encoding.isascii() and encoding not in ("base64", "quoted-printable"):
            self["Content-Transfer-Encoding"] = encoding
        data = cast("bytes", self.get_payload(decode=True))
        if encoding == "quoted-printable":  # a gateway may pad a soft line break (RFC 2045, 6.7)
            return quopri.decodestring(_PADDED_BREAK.sub(b"=", data))
        if encoding != "base64":
            return data
        # Mailing lists append a plain footer, and some senders never encode at all.
        end = encoded.end() if (encoded := _BASE64_LINES.match(data)) else 0
        decoded = b"".join(map(lenient_base64, filter(None, data[:end].split(b"="))))
        return decoded + b"\n" + data[end:] if data[end:].strip() else decoded

    @property
    def _transfer_encoding(self) -> str:
        return self.header("content-transfer-encoding").strip("\"'; \t\r\n").lower()

    # The rest is what the parser calls.

    def set_raw(self, name: str, value: Any) -> None:
        if (key := name.lower()) in _READ_HEADERS and key not in self._first:
            self._first[key] = value
            self._parse.budget.spend(header_bytes=len(value))

    def attach(self, payload: Any) -> None:
        payload._depth = self._depth + 1
        self._parse.reach(payload._depth)
        super().attach(payload)

    def get_content_type(self) -> str:
        return self._type

    @cached_property
    def _type(self) -> str:
        """The parser asks again for each child."""
        match = _TYPE.match(self.header("content-type").lower())
        kind = "/".join(match.groups()) if match else self.get_default_type()
        # The parser would take base64 for the text, and an original is mended as any other mail.
        whole = kind in _NESTED and (self._transfer_encoding == "base64" or self.is_original)
        return _UNPARSED if whole else kind

    def get_boundary(self, failobj: Any = None) -> Any:
        match = _BOUNDARY.search(self.header("content-type"))
        if not match:
            return failobj
        if len(boundary := (match[1] or match[2] or "").rstrip()) > limits.MIME_BOUNDARY:
            raise PastLimitError(f"a MIME boundary over the limit of {limits.MIME_BOUNDARY} bytes")
        return boundary


def lines_in(raw: bytes) -> int:
    """As the parser ends them."""
    lone = raw.count(b"\r") - raw.count(b"\r\n") if b"\r" in raw else 0
    return max(raw.count(b"\n") + lone, len(raw) // _LINE_BYTES)


def tree(raw: bytes, budget: Allowance, depth: int = 0) -> MimePart:
    if wide := wide_encoding(raw):
        raw = raw.decode(wide, "replace").encode()
    budget.spend(lines=(lines := lines_in(raw)))

    def parsed(data: bytes) -> MimePart:
        parse = _Parse(budget, lines, depth - 1)
        parse.reach(depth)
        parser = BytesFeedParser(partial(MimePart, parse, depth))
        for start in range(0, len(data), _PIECE_BYTES):  # it keeps four bytes for each that it gets
            parser.feed(data[start : start + _PIECE_BYTES])
        return parser.close()

    message = parsed(raw := with_sound_headers(unwrapped(raw.removeprefix(b"\xef\xbb\xbf"))))
    lost_parts = message.get_content_maintype() == "multipart" and not message.is_multipart()
    if lost_parts and (boundary := _DELIMITER.search(raw)):
        # The header names a boundary that the body does not use. The first header counts.
        kind = message.get_content_type().encode("ascii", "replace")
        message = parsed(b'Content-Type: %s; boundary="%s"\n' % (kind, boundary[1].rstrip()) + raw)
    return message
