"""SpamAssassin's spamd protocol, version 1.5: what a request says, and the bytes that answer it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from flsuite.filtering.headers import stamped
from flsuite.filtering.judge import Verdict
from flsuite.prediction.rule import UNSURE

REQUIRED = 5.0  # the score from which a mail is spam, as is usual with SpamAssassin
HEAD_BYTES = 4096  # of a request, before its mail

_FIRST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3})\.(\d{1,3})\r?\n")
_EMPTY_LINE = re.compile(rb"\n\r?\n")
_COMMANDS = ("CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")
_CODES = {"EX_DATAERR": 65, "EX_UNAVAILABLE": 69, "EX_TEMPFAIL": 75, "EX_PROTOCOL": 76}
_VALUE_BYTES = 700  # with its name and in base64, a field then fits a line of 998
_OK = "SPAMD/1.1 0 EX_OK"

Reply = list[bytes | memoryview]
WITHOUT_MAIL = {"PING": b"SPAMD/1.5 0 PONG\r\n", "SKIP": b""}


class Model(Protocol):
    def __call__(self, raw: bytes, /, *, explain: bool = False) -> Verdict: ...
    def tell(self, raw: bytes, is_spam: bool | None, /) -> bool: ...


class RefusedError(Exception):
    def __init__(
        self, code: Literal["EX_DATAERR", "EX_UNAVAILABLE", "EX_TEMPFAIL", "EX_PROTOCOL"], why: str
    ) -> None:
        super().__init__(why)
        said = f"SPAMD/1.5 {_CODES[code]} {code} {' '.join(why.split())[:200]}\r\n"
        self.reply = said.encode("ascii", "replace")


@dataclass(frozen=True)
class Request:
    command: str
    version: tuple[int, int]
    length: int | None = None  # of the mail; without one, it ends when the client stops sending
    is_spam: bool | None = None  # what TELL says of it; None forgets


def parse(received: bytes, *, allow_tell: bool) -> tuple[Request, bytes] | None:
    """The request and the start of its mail, or None if more must be received first."""
    if b"\n" not in received and len(received) < HEAD_BYTES:
        return None
    if not (first := _FIRST_LINE.match(received)):
        raise RefusedError("EX_PROTOCOL", "the first line is not COMMAND SPAMC/VERSION")
    command, version = first[1].decode(), (int(first[2]), int(first[3]))
    if command in WITHOUT_MAIL:  # Monit sends no empty line after its PING
        return Request(command, version), b""
    if command not in _COMMANDS:
        raise RefusedError("EX_PROTOCOL", f"there is no command {command}")
    if not (empty := _EMPTY_LINE.search(received, 0, HEAD_BYTES)):
        if len(received) < HEAD_BYTES:
            return None
        raise RefusedError("EX_PROTOCOL", "no empty line follows the request's headers")
    fields = {}
    for line in received[first.end() : empty.start()].lower().splitlines():
        name, colon, value = line.partition(b":")
        if not colon:
            raise RefusedError("EX_PROTOCOL", "no empty line follows the request's headers")
        fields[name.strip()] = value.strip()
    if b"compress" in fields:
        raise RefusedError("EX_DATAERR", "compressed mail is not read: call spamc without -z")
    if (length := fields.get(b"content-length")) is not None and not length.isdigit():
        raise RefusedError("EX_PROTOCOL", "Content-length is not a number")
    is_spam = _told(fields, allow_tell) if command == "TELL" else None
    request = Request(command, version, None if length is None else int(length), is_spam)
    return request, received[empty.end() :]


def _told(fields: dict[bytes, bytes], allowed: bool) -> bool | None:
    sets, removes = fields.get(b"set", b""), fields.get(b"remove", b"")
    if b"remote" in sets + removes:
        raise RefusedError("EX_UNAVAILABLE", "no mail is reported to anyone: use spamc -L, not -C")
    if not allowed:
        raise RefusedError("EX_UNAVAILABLE", "to take corrections, start serve with --allow-tell")
    if (sets, removes) == (b"", b"local"):
        return None
    if (sets, removes) == (b"local", b"") and fields.get(b"message-class") in (b"spam", b"ham"):
        return fields[b"message-class"] == b"spam"
    raise RefusedError(
        "EX_PROTOCOL", "TELL needs Set: local and a Message-class of spam or ham, or Remove: local"
    )


def answer(
    request: Request, mail: bytes, model: Model, limit: int, note: Callable[[str], None]
) -> Reply:
    """A mail of over `limit` bytes is unsure. Refused, it would keep any forged label."""
    command = request.command
    too_large = f"the mail: it is over the limit of {limit:,} bytes (--max-size)."
    if command == "TELL":
        if len(mail) > limit:
            raise RefusedError("EX_DATAERR", f"cannot learn from {too_large}")
        did = "DidRemove: local" if request.is_spam is None else "DidSet: local"
        return [_head(_OK, did) if model.tell(mail, request.is_spam) else _head(_OK)]
    if len(mail) > limit:
        verdict = Verdict(UNSURE, fault=too_large)
    else:
        verdict = model(mail, explain=command.startswith("REPORT"))
    if verdict.fault:
        note(f"Unsure of {verdict.fault}")
    body, lines = _body(command, mail, verdict), [_OK]
    # Exim speaks version 1.2, and fails on a length before a report.
    if command in ("PROCESS", "HEADERS") or (request.version >= (1, 3) and command != "CHECK"):
        lines.append(f"Content-length: {sum(map(len, body))}")
    lines.append(f"Spam: {verdict.is_spam} ; {score(verdict):.1f} / {REQUIRED:.1f}")
    return [_head(*lines), *body]


def score(verdict: Verdict) -> float:
    """The log-odds, shifted so that exactly the spam reaches `REQUIRED`, also once rounded."""
    if verdict.margin is None:
        return 0.0
    low, high = (REQUIRED, 99.9) if verdict.is_spam else (-99.9, REQUIRED - 0.1)
    return math.floor(10 * min(max(REQUIRED + verdict.margin, low), high) + 1e-9) / 10


def _head(*lines: str) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode()


def _body(command: str, mail: bytes, verdict: Verdict) -> Reply:
    if command in ("PROCESS", "HEADERS"):
        head, rest = stamped(mail, verdict.fields)
        return [head, rest] if command == "PROCESS" else [head]
    if command == "SYMBOLS":
        return [f"FLSUITE_{re.sub('[^A-Z0-9]', '_', verdict.label.upper())}".encode()]
    if command == "REPORT" or (command == "REPORT_IFSPAM" and verdict.is_spam):
        return [stamped(b"", {name: _cut(value) for name, value in verdict.fields.items()})[0]]
    return []


def _cut(value: str) -> str:
    """Exim makes headers of a report, and will not relay a mail with too long a line."""
    if len(encoded := value.encode()) <= _VALUE_BYTES:
        return value
    return encoded[:_VALUE_BYTES].decode(errors="ignore") + "..."
