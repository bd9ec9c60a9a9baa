"""One message: from its bytes to its subject and text, as they were sent."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from flclassificationdata.readers.accents import normalised
from flclassificationdata.readers.mail import tags
from flclassificationdata.readers.mail.charset_labels import MailDecoder
from flclassificationdata.readers.mail.domains import link_hosts, sender_host
from flclassificationdata.readers.mail.headers import decode_subject
from flclassificationdata.readers.mail.markup import has_html_tags, html_text, is_html_document
from flclassificationdata.readers.mail.mime import Allowance, MimePart, PastLimitError, tree

_CHARSET = re.compile(r"charset\s*=\s*(?:3D)?[\"']?([\w.:-]+)", re.IGNORECASE)
_SOFT_BREAKS = re.compile(r"delsp\s*=\s*\"?yes", re.IGNORECASE)
_FLAGS = ("x-spam", "x-spam-flag", "x-spam-status")
_PIECE_LETTERS = 1 << 16
REPORT, TAG = "report", "subject tag"


@dataclass(frozen=True)
class Mail:
    """Decoded and free of markup, but neither filtered nor tokenised."""

    source: str
    subject: str
    text: str
    guessed: tuple[str, ...] = field(default=(), compare=False)  # encodings that no label stated
    sender: str = field(default="", compare=False)  # the host of its From address
    links: tuple[str, ...] = field(default=(), compare=False)  # the hosts that it links to
    date: str = field(default="", compare=False)  # its Date header, as written
    removed: tuple[str, ...] = field(default=(), compare=False)  # REPORT and TAG, if it had them
    # What it says if that is the sender's own work, which nothing rules out. Only where that
    # held free text: there is no room for spam in a tag such as "[SPAM]".
    cover: "Mail | None" = field(default=None, compare=False)
    fault: str = field(default="", compare=False)  # the limit that kept it from being read
    received: str = field(default="", compare=False)  # the date in its topmost Received header


def reading_notes(guessed: Iterable[str], removed: Iterable[str]) -> list[str]:
    """What to tell a user, given the `guessed` and the `removed` of all mails."""
    templates = (
        "mail without a usable charset label was read by a guess: {}; "
        "if letters look wrong, set data.encoding",
        "mail is read as it was sent, without what an earlier filter added: {}",
    )
    return [
        template.format(", ".join(f"{name} ({mails:,})" for name, mails in counts.most_common()))
        for template, counts in zip(templates, map(Counter, (guessed, removed)), strict=True)
        if counts
    ]


def parse_mail(
    raw: bytes, source: str, encoding: str | None = None, *, as_sent: bool = True
) -> Mail:
    """Read one message, or text with no headers.

    Text that has no usable charset label is read as `encoding`, or else by a guess. Without
    `as_sent`, the tags and reports of earlier filters stay. A message past a limit is empty and
    has a `fault`: anyone can send one, so it must not keep the others from being read.
    """
    try:
        return _read(raw, source, _Reader(Allowance(), MailDecoder(encoding), as_sent))
    except PastLimitError as error:
        return Mail(source, "", "", fault=str(error))


def _read(raw: bytes, source: str, reader: "_Reader") -> Mail:
    reader.budget.spend(size=len(raw))
    links: set[str] = set()
    delivered = tree(raw, reader.budget)
    sent, subject, text = reader.message(delivered, links)
    cover = None
    if aside := _Text.joined(reader.aside):
        # A report is read without the mail behind it, and a tag only with its mail.
        alone = REPORT in reader.removed
        seen = aside if alone else _Text.joined([aside, _Text.of(subject), text])
        hosts = tuple(sorted(reader.aside_links if alone else links))
        sender = sender_host(delivered.header("from"))
        cover = Mail(source, "", str(seen), sender=sender, links=hosts)
    return Mail(
        source,
        subject,
        str(text),
        tuple(sorted(set(reader.decode.guesses))),
        sender_host(sent.header("from")),
        tuple(sorted(links)),
        sent.header("date") or delivered.header("date"),
        tuple(sorted(reader.removed)),
        cover,
        received=(delivered.header("received") or sent.header("received")).rpartition(";")[2],
    )


class _Text(NamedTuple):
    """Joined only once, however deep the parts nest."""

    pieces: list[str]
    words: int

    @classmethod
    def of(cls, text: str) -> "_Text":
        return cls([text] if text else [], len(text.split()))

    @classmethod
    def joined(cls, texts: "list[_Text]") -> "_Text":
        return cls([piece for text in texts for piece in text.pieces], sum(t.words for t in texts))

    def __bool__(self) -> bool:
        return bool(self.pieces)

    def __str__(self) -> str:
        # macOS writes an accent apart from its letter, which would split the word.
        return normalised("NFC", "\n\n".join(self.pieces))


@dataclass
class _Reader:
    """`links` gains the hosts that any part links to, also an alternative that is not taken."""

    budget: Allowance
    decode: MailDecoder
    as_sent: bool
    removed: set[str] = field(default_factory=set)
    aside: list[_Text] = field(default_factory=list)
    aside_links: set[str] = field(default_factory=set)

    def message(self, message: MimePart, links: set[str]) -> tuple[MimePart, str, _Text]:
        """The message inside any reports of filters, with its subject and text."""
        written = self._header(message, "subject")
        if not self.as_sent:
            return message, written, self._text(message, links)
        subject, tag = tags.before_rewriting(written, self._header(message, "x-spam-prev-subject"))
        (subject, words), tag = tags.untagged(subject), " ".join(tags.untagged(tag))
        self.aside.append(_Text.of(f"{tag} {words}".strip()))
        if subject != written:
            self.removed.add(TAG)
        if (original := self._original(message, subject, tagged=subject != written)) is None:
            return message, subject, self._text(message, links)
        self.removed.add(REPORT)
        others = [part for part in message.children if part is not original]
        self.aside += [_Text.of(subject), *(self._text(part, self.aside_links) for part in others)]
        sent, own_subject, text = self.message(original.message, links)
        # An original in plain text is shown as it is, with whatever poses as its headers.
        if shown := "" if original.is_message else self._body(original, self.aside_links):
            read = set(str(text).splitlines())
            self.aside.append(_Text.of("\n".join(x for x in shown.splitlines() if x not in read)))
        return sent, own_subject, text

    def _original(self, message: MimePart, subject: str, *, tagged: bool) -> MimePart | None:
        """The part that holds the mail, if `message` is a filter's report on it.

        A person who forwards a mail gives the new one an id and a subject of its own.
        """
        if message.get_content_type() not in ("multipart/mixed", "multipart/report"):
            return None
        attached = [
            part
            for part in message.children
            if part.is_message or (part.is_original and part.get_content_type() == "text/plain")
        ]
        if len(attached) != 1:
            return None
        if (part := attached[0]).is_original:
            return part
        own_id = message.header("message-id").strip()
        same_id = own_id and own_id == part.message.header("message-id").strip()
        flagged = any(message.header(name).strip().lower().startswith("yes") for name in _FLAGS)
        if not (same_id or tagged or flagged):
            return None
        inner = tags.untagged(self._header(part.message, "subject"))[0]
        return part if subject == inner or (same_id and subject.endswith(inner)) else None

    def _header(self, message: MimePart, name: str) -> str:
        if not (raw := message.header(name).encode("ascii", "surrogateescape")):
            return ""
        self.budget.spend(parts=raw.count(b"=?"))
        return normalised("NFC", decode_subject(raw, self.decode))

    def _text(self, part: MimePart, links: set[str]) -> _Text:
        kind = part.get_content_type()
        if part.is_message:
            _, subject, text = self.message(part.message, links)
            return _Text.joined([_Text.of(subject), text])
        if not part.is_multipart():
            return _Text.of(self._body(part, links))
        if kind.startswith("message/"):  # delivery reports and such: nothing but headers
            return _Text.of("")
        texts = [self._text(child, links) for child in part.children]
        if kind != "multipart/alternative":
            return _Text.joined(texts)
        # Plain text, unless it is a stub such as "This mail needs HTML".
        most = max(text.words for text in texts)
        full = [i for i, text in enumerate(texts) if 3 * text.words >= 2 * most]
        plain = [i for i in full if part.children[i].get_content_type() == "text/plain"]
        return texts[(plain or full)[0]]

    def _body(self, part: MimePart, links: set[str]) -> str:
        declared = part.header("content-type")
        main, sub = part.get_content_type().split("/")
        # A multipart that has no parts lost its boundary; its content is still text.
        if main != "multipart" and (main != "text" or sub not in ("plain", "html", "enriched")):
            return ""
        if part.is_attachment:
            return ""

        data = part.content
        self.budget.spend(text_bytes=len(data))
        label = _CHARSET.search(declared)
        if not label and sub == "html":
            label = _CHARSET.search(data[:2048].decode("ascii", "replace"))
        text = self.decode(data, label[1] if label else None).replace("\0", "")
        self._spend_on_ligatures(text)
        links |= link_hosts(text)
        if (
            sub in ("html", "enriched")
            or is_html_document(text)
            or (not declared and has_html_tags(text))
        ):
            return html_text(text)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if _SOFT_BREAKS.search(declared):
            text = text.replace(" \n", "")  # RFC 3676: these breaks may fall inside a word
        text = "\n".join(map(str.rstrip, text.split("\n"))).strip()
        text, report = tags.without_report(text) if self.as_sent else (text, "")
        if report:
            self.removed.add(REPORT)
            self.aside.append(_Text.of(report))
        return text

    def _spend_on_ligatures(self, text: str) -> None:
        """Words are cut from text in NFKC, where one character can become eighteen."""
        for start in range(0, 0 if text.isascii() else len(text), _PIECE_LETTERS):
            piece = text[start : start + _PIECE_LETTERS]
            self.budget.spend(text_bytes=3 * max(len(normalised("NFKC", piece)) - len(piece), 0))
