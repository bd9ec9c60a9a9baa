"""One message: from its bytes to its subject and text.

mail-parser tells bodies from attachments and plain text from HTML. It is handed one decoded part
at a time, because on a whole message it returns both forms of an alternative, forgets their
order, leaves ISO-2022-JP undecoded and garbles text whose charset label is wrong or missing.
Only its reader for Outlook's .msg files starts another program, and that is never called.
"""

import re
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesParser
from functools import partial
from itertools import count
from typing import Any, cast
from unicodedata import normalize

from flclassificationdata.charsets import decode, wide_charset
from flclassificationdata.errors import InputError
from flclassificationdata.mail import limits
from flclassificationdata.mail.headers import decode_subject, lenient_base64, with_sound_headers
from flclassificationdata.mail.markup import has_html_tags, html_text, is_html_document

# Senders forget the semicolon and the quotes, which the standard library insists on.
_TYPE = re.compile(r"[\s\"']*([\w.+-]+)\s*/\s*([\w.+-]+)")
_CHARSET = re.compile(r"charset\s*=\s*(?:3D)?[\"']?([\w.:-]+)", re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary\s*=\s*(?:"([^"]*)"|"?([^;\s"]+))', re.IGNORECASE)
_FILE_NAME = re.compile(r"\b(?:file)?name[*\d]*\s*=", re.IGNORECASE)
_DELIMITER = re.compile(rb"^--(.{1,200})\ncontent-", re.IGNORECASE | re.MULTILINE)
_NESTED = ("message/rfc822", "message/global", "message/news")
_ENCODED_MESSAGE = "application/x-encoded-message"


@dataclass(frozen=True)
class Mail:
    """Decoded and free of markup, but neither filtered nor tokenised."""

    source: str
    subject: str
    text: str


def parse_mail(raw: bytes, source: str) -> Mail:
    """Read one message, or text with no headers. Only a message past the limits is refused."""
    limits.check_mail_size(len(raw), source)
    message = _tree(raw, source)
    # macOS writes an accent apart from its letter, which would split the word.
    return Mail(
        source, normalize("NFC", _subject(message)), normalize("NFC", _text(message, source))
    )


class _Part(Message):
    """A MIME part that forgives sloppy headers, and stops the parser once past a limit."""

    def __init__(self, source: str, numbers: "count[int]", **options: Any) -> None:
        super().__init__(**options)
        self.source, self.depth = source, 0
        if next(numbers) > limits.MIME_PARTS:
            raise InputError(f"{source}: more than the limit of {limits.MIME_PARTS} MIME parts.")

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        if payload.depth > limits.MIME_DEPTH:
            raise InputError(
                f"{self.source}: MIME parts nest deeper than the limit of {limits.MIME_DEPTH}."
            )
        super().attach(payload)

    def get_content_type(self) -> str:
        match = _TYPE.match(_header(self, "content-type").lower())
        kind = "/".join(match.groups()) if match else self.get_default_type()
        if kind in _NESTED and _transfer_encoding(self) == "base64":
            return _ENCODED_MESSAGE  # the parser would take the base64 for its text
        return kind

    def get_boundary(self, failobj: Any = None) -> Any:
        match = _BOUNDARY.search(_header(self, "content-type"))
        return (match[1] or match[2] or "").rstrip() if match else failobj


def _tree(raw: bytes, source: str) -> Message:
    if wide_charset(raw):
        raw = decode(raw)[0].encode()
    raw = with_sound_headers(raw.removeprefix(b"\xef\xbb\xbf"))
    message = BytesParser(partial(_Part, source, count())).parsebytes(raw)
    lost_parts = message.get_content_maintype() == "multipart" and not message.is_multipart()
    if lost_parts and (boundary := _DELIMITER.search(raw)):
        # The header names a boundary that the body does not use. The first header counts.
        kind = message.get_content_type().encode("ascii", "replace")
        header = b'Content-Type: %s; boundary="%s"\n' % (kind, boundary[1].rstrip())
        message = BytesParser(partial(_Part, source, count())).parsebytes(header + raw)
    return message


def _header(part: Message, name: str) -> str:
    """The first such header, with raw bytes as surrogates: `part[name]` would replace them."""
    return next((value for key, value in part.raw_items() if key.lower() == name), "")


def _subject(message: Message) -> str:
    return decode_subject(_header(message, "subject").encode("ascii", "surrogateescape"))


def _text(part: Message, source: str) -> str:
    kind = part.get_content_type()
    if kind == _ENCODED_MESSAGE:
        kind, children = _NESTED[0], [_tree(_content(part), source)]
    elif part.is_multipart():
        children = cast("list[Message]", part.get_payload())
    else:
        return _body(part)

    if kind in _NESTED:
        texts = [text for inner in children for text in (_subject(inner), _text(inner, source))]
    elif kind.startswith("message/"):  # delivery reports and such: nothing but headers
        texts = []
    else:
        texts = [_text(child, source) for child in children]
    if kind == "multipart/alternative":
        # Plain text, unless it is a stub such as "This mail needs HTML".
        most = max((len(text.split()) for text in texts), default=0)
        full = [i for i, text in enumerate(texts) if 3 * len(text.split()) >= 2 * most]
        plain = [i for i in full if children[i].get_content_type() == "text/plain"]
        texts = [texts[i] for i in (plain or full)[:1]]
    return "\n\n".join(filter(None, texts))


def _body(part: Message) -> str:
    from mailparser import MailParser

    declared = _header(part, "content-type")
    main, sub = part.get_content_type().split("/")
    # A multipart that has no parts lost its boundary; its content is still text.
    if main != "multipart" and (main != "text" or sub not in ("plain", "html", "enriched")):
        return ""

    data = _content(part)
    label = _CHARSET.search(declared)
    if not label and sub == "html":
        label = _CHARSET.search(data[:2048].decode("ascii", "replace"))
    text = decode(data, label[1] if label else None)[0].replace("\0", "")
    html = (
        sub in ("html", "enriched")
        or is_html_document(text)
        or (not declared and has_html_tags(text))
    )

    # Only what mail-parser needs in order to know an attachment: a file name, or a disposition.
    decoded = Message()
    disposition = _header(part, "content-disposition").strip().lower()
    named = "; name=x" if _FILE_NAME.search(f"{declared};{disposition}") else ""
    decoded["Content-Type"] = ("text/html" if html else "text/plain") + named
    if stated := re.match("inline|attachment", disposition):
        decoded["Content-Disposition"] = stated[0]
    decoded.set_payload(text)
    parsed = MailParser(decoded)
    if parsed.text_html:
        return html_text(parsed.text_html[0])
    text = "".join(parsed.text_plain).replace("\r\n", "\n").replace("\r", "\n")
    if re.search(r"delsp\s*=\s*\"?yes", declared, re.IGNORECASE):
        text = text.replace(" \n", "")  # RFC 3676: these breaks may fall inside a word
    return text.strip()


def _transfer_encoding(part: Message) -> str:
    return _header(part, "content-transfer-encoding").strip("\"'; \t\r\n").lower()


def _content(part: Message) -> bytes:
    """The part's bytes, with the transfer encoding undone."""
    encoding = _transfer_encoding(part)
    del part["content-transfer-encoding"]
    if encoding.isascii() and encoding != "base64":
        part["Content-Transfer-Encoding"] = encoding
    data = cast("bytes", part.get_payload(decode=True))
    if encoding != "base64":
        return data
    # Mailing lists append a plain footer, and some senders never encode at all.
    encoded = re.match(rb"(?:\s*+[A-Za-z0-9+/]++=*+[ \t]*+(?:\r?\n|\Z))*+", data)
    end = encoded.end() if encoded else 0
    decoded = b"".join(map(lenient_base64, data[:end].split(b"=")))
    return decoded + b"\n" + data[end:] if data[end:].strip() else decoded
