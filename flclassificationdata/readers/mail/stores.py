"""What mail programs keep beside their mail, and how they mark a message."""

import csv
import re
from collections.abc import Sequence

from flclassificationdata.readers.mail.charset_labels import MailDecoder
from flclassificationdata.readers.mail.headers import decode_subject, with_line_feeds

BOOKKEEPING = "an index or settings file"
DELETED = "marked as deleted"

_BOOKKEEPING_FILE = re.compile(
    r"thumbs\.db|desktop\.ini|maildirfolder|maildirsize|subscriptions"
    r"|dovecot(-uid.*|-keywords|-acl.*|-quota|-virtual|\..*(index|log).*)|.*\.(sieve|svbin)"
    r"|courier(imap|pop)\w+"
    r"|table_of_contents|.*\.(plist|emlxpart)"  # Apple Mail; the rest is Thunderbird's
    r"|.*\.(msf|mab|sqlite(-wal|-shm)?)|(msgfilterrules|popstate|rules|training|traits)\.dat"
    r"|(filter|junk)log\.html|(prefs|user)\.js|(profiles|installs|compatibility)\.ini",
    re.IGNORECASE,
)
_BOOKKEEPING_FOLDER = re.compile(r"courierimap\w+|MailData|.*\.(mozmsgs|wdseml)")
_TRASHED_NAME = re.compile(r"[:;!]2,[A-S]*T[A-Za-z]*$")  # ";" and "!" stand for ":" on Windows
_HEADERS_END = re.compile(rb"\n\r?\n")
_DELETED_HEADER = re.compile(
    rb"^X-(?:Mozilla-Status: *[0-9a-f]{3}[89a-f]\b"  # bit 0x8, expunged
    rb"|Mozilla-Status2: *[0-9a-f]{2}[2367abef][0-9a-f]{5}\b"  # bit 0x200000, deleted on the server
    rb"|Status: *[AFT]*D[AFT]*\r?$)",
    re.IGNORECASE | re.MULTILINE,
)
_FOLDER_DATA = b"\nSubject: DON'T DELETE THIS MESSAGE -- FOLDER INTERNAL DATA"
_GMAIL_LABELS = re.compile(rb"^X-Gmail-Labels:(.*+(?:\n[ \t].*+)*+)", re.IGNORECASE | re.MULTILINE)


def unwanted(folders: Sequence[str], file: str) -> str | None:
    """Why a file holds no mail to read, where the names on its path tell."""
    if _BOOKKEEPING_FILE.fullmatch(file) or any(map(_BOOKKEEPING_FOLDER.fullmatch, folders)):
        return BOOKKEEPING
    if "Attachments" in folders and "Data" in folders[: folders.index("Attachments")]:
        return "an attachment that Apple Mail keeps apart"
    return DELETED if _TRASHED_NAME.search(file) else None


def header_block(raw: bytes) -> bytes:
    raw = with_line_feeds(raw)
    end = _HEADERS_END.search(raw)
    return raw[: end.start()] if end else raw


def unwanted_in_mbox(headers: bytes) -> str | None:
    """A message that was deleted or moved stays in its mbox until the program compacts that."""
    if _FOLDER_DATA in headers:
        return BOOKKEEPING
    return DELETED if _DELETED_HEADER.search(headers) else None


def gmail_labels(headers: bytes) -> tuple[str, ...] | None:
    """The labels that Google Takeout gave the message, or None if it is not from there."""
    if not (header := _GMAIL_LABELS.search(headers)):
        return None
    names = next(csv.reader([decode_subject(header[1][:10_000], MailDecoder("utf-8"))]), [])
    return tuple(filter(None, map(str.strip, names)))
