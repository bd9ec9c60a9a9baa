"""The filter's headers. The mail is never parsed and written anew, so its bytes stay."""

import re
from email.header import Header

LABEL, PROBABILITY, REASONS = "X-Flsuite-Label", "X-Flsuite-Probability", "X-Flsuite-Reasons"

_OWN = re.compile(
    rf"^(?:{LABEL}|{PROBABILITY}|{REASONS})[ \t]*+:.*+\n?(?:[ \t].*+\n?)*+".encode(),
    re.IGNORECASE | re.MULTILINE,
)
# An mbox separator stays first, and an indented line would become a part of the last field.
_STAYS_FIRST = re.compile(rb"(?:From .*+\n)?(?:[ \t].*+\n)*+")
_EMPTY_LINE = re.compile(rb"(?:\A|\n)\r?\n")


def stamped(mail: bytes, fields: dict[str, str]) -> tuple[bytes, memoryview]:
    """The header block, with `fields` first and no other of their names, and all after it.

    The block includes the empty line that ends it. Without that line, it is the whole mail.
    """
    if b"\r" in mail and b"\n" not in mail:
        empty = re.search(rb"(?:\A|\r)\r", mail)
        end = empty.end() if empty else len(mail)
        head, _ = stamped(mail[:end].replace(b"\r", b"\n"), fields)
        return head.replace(b"\n", b"\r"), memoryview(mail)[end:]
    end = empty.end() if (empty := _EMPTY_LINE.search(mail)) else len(mail)
    head = _OWN.sub(b"", mail[:end])
    at = first.end() if (first := _STAYS_FIRST.match(head)) else 0
    # The separator may end otherwise than the mail's own lines do.
    example = head[at : head.find(b"\n", at) + 1] or mail[: mail.find(b"\n") + 1]
    end_of_line = b"\r\n" if example.endswith(b"\r\n") else b"\n"
    lines = [_field(name, value) + end_of_line for name, value in fields.items()]
    return b"".join([head[:at], *lines, head[at:]]), memoryview(mail)[end:]


def _field(name: str, value: str) -> bytes:
    """A class may have any name, so what is not printable ASCII goes as RFC 2047 says."""
    value = " ".join(value.split())
    if not (value.isascii() and value.isprintable()):
        value = Header(value, "utf-8").encode(maxlinelen=0)
    return f"{name}: {value}".encode()
