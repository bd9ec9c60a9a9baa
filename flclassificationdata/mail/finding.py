"""Finding the messages in a file, a folder tree or an archive."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, TypeAlias

from flclassificationdata.charsets import wide_charset
from flclassificationdata.errors import InputError
from flclassificationdata.files import is_hidden, is_maildir, printable_name
from flclassificationdata.mail.archives import archive_entries, is_archive, read_message
from flclassificationdata.mail.headers import KNOWN_HEADER
from flclassificationdata.mail.mbox import is_mbox, split_mbox
from flclassificationdata.mail.message import Mail, parse_mail

_START_BYTES = 4096
_BOOKKEEPING = re.compile(
    r"thumbs\.db|desktop\.ini|maildirfolder|maildirsize|subscriptions|table_of_contents"
    r"|dovecot(-uid.*|-keywords|\..*(index|log).*)|courier(imap|pop)\w+|.*\.msf",
    re.IGNORECASE,
)
_NOT_MAIL = frozenset(
    ".csv .docx .json .jsonl .md .ods .odt .parquet .pdf .pptx .py .toml .tsv .xls .xlsx".split()  # noqa: SIM905
)
_OUTLOOK = (b"\xd0\xcf\x11\xe0", b"!BDN")
_UNDELIVERED = "not yet delivered (in a Maildir's tmp folder)"
_PACKING = re.compile(r"(?<=.)(\.(mbox|mbx|tar|tgz|tbz2|txz|zip|gz|bz2|xz))+$", re.IGNORECASE)

# The folders, archives and mbox that a message lies in, from the outside in, without suffixes.
Place: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Found:
    """A message that is not yet parsed."""

    source: str
    raw: bytes
    place: Place


@dataclass(frozen=True)
class Skipped:
    """A file or folder that was not read as mail."""

    source: str
    reason: str


def read_mail(path: Path) -> Iterator[Mail | Skipped]:
    for item in find_mail(path):
        yield parse_mail(item.raw, item.source) if isinstance(item, Found) else item


def find_mail(path: Path) -> Iterator[Found | Skipped]:
    """All that `path` holds: folders in order of name, archives and mboxes in their own order.

    Content decides what a file is, since mail files end in anything from ".eml" to a checksum.
    """
    try:
        yield from _folder(path, (), frozenset()) if path.is_dir() else _file(path, None)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _folder(folder: Path, place: Place, above: frozenset[Path]) -> Iterator[Found | Skipped]:
    if folder.resolve() in above:
        yield Skipped(str(folder), "a link to a folder above it")
        return
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if not path.is_dir():
            reason = _unwanted_file(path.name) if path.is_file() else "not a regular file"
            yield from [Skipped(str(path), reason)] if reason else _file(path, place)
        elif is_hidden(path.name) and not is_maildir(path):  # Maildir keeps ".Sent" and ".Junk"
            yield Skipped(str(path), "hidden")
        elif path.name == "tmp" and is_maildir(folder):
            yield from (Skipped(str(file), _UNDELIVERED) for file in sorted(path.iterdir()))
        else:
            yield from _folder(path, _within(place, path.name), above)


def _within(place: Place, *names: str) -> Place:
    kept = (name for name in names if name not in ("", ".", ".."))
    return (*place, *(_PACKING.sub("", printable_name(name)).removeprefix(".") for name in kept))


def _unwanted_file(name: str) -> str | None:
    if is_hidden(name):
        return "hidden"
    if _BOOKKEEPING.fullmatch(name):
        return "an index or settings file"
    return None


def _unwanted_member(name: str) -> str | None:
    """As for folders, but a stream shows only the member's own path."""
    *folders, file = name.split("/")
    in_maildir = folders[-1:] in (["cur"], ["new"]) and "__MACOSX" not in folders
    if any(map(is_hidden, folders)) and not in_maildir:
        return "hidden"
    if folders[-1:] == ["tmp"] and re.match(r"\d{9,}\.", file):
        return _UNDELIVERED
    return _unwanted_file(file)


def _file(path: Path, place: Place | None) -> Iterator[Found | Skipped]:
    """`place` is None for the path that the user named, whose own name says nothing."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
        if path.suffix.lower() in _NOT_MAIL or not is_archive(path.name, start):
            yield from _messages(start, file, str(path), place or ())
            return
    for name, stream in archive_entries(path):
        source = f"{path}/{name}"
        if reason := _unwanted_member(name):
            yield Skipped(source, reason)
        elif stream is None:
            yield Skipped(source, "not a regular file")
        elif is_archive(name, start := stream.read(_START_BYTES)):
            yield Skipped(source, "an archive inside an archive; unpack the outer one")
        else:
            yield from _messages(start, stream, source, _member_place(place, path, name))


def _member_place(place: Place | None, archive: Path, name: str) -> Place:
    own, folders = _within((), archive.name), _within((), *name.split("/")[:-1])
    if place is None:
        return folders
    if name == archive.stem:  # one compressed file, which stands where the archive does
        return place
    return place + (folders if folders[:1] == own else own + folders)


def _messages(
    start: bytes, rest: IO[bytes], source: str, place: Place
) -> Iterator[Found | Skipped]:
    suffix = PurePosixPath(source).suffix.lower()
    wide = wide_charset(start)
    opening = start.decode(wide, "replace").encode() if wide else start
    opening = opening.removeprefix(codecs.BOM_UTF8)
    if suffix != ".eml" and is_mbox(opening.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
        yield from _mbox(_lines(start, rest, wide), source, place, numbered=suffix == ".mbox")
    elif reason := _not_mail(opening, suffix):
        yield Skipped(source, reason)
    else:
        yield Found(source, read_message(rest, source, start), place)


def _not_mail(opening: bytes, suffix: str) -> str | None:
    if KNOWN_HEADER.match(opening):
        return None
    if suffix in _NOT_MAIL:
        return f"a {suffix} file, not mail"
    if opening.startswith(_OUTLOOK):
        return "an Outlook or Office file; export mail as .eml or mbox"
    controls = len(re.findall(rb"[\0-\x08\x0e-\x19\x1c-\x1f]", opening))
    if controls > len(opening) / 50 and not KNOWN_HEADER.search(opening):
        return "not text"
    return None


def _lines(start: bytes, rest: IO[bytes], wide: str | None) -> Iterator[bytes]:
    """The lines of a file of any size, whatever ends them, transcoded if it is UTF-16."""
    start = start.removeprefix(codecs.BOM_UTF8)
    chunks: Iterator[bytes] = chain([start], iter(partial(rest.read, 1 << 20), b""))
    if wide:
        chunks = (text.encode() for text in codecs.iterdecode(chunks, wide, "replace"))
    unfinished = b""
    for chunk in filter(None, chunks):
        *lines, unfinished = (unfinished + chunk).splitlines(keepends=True)
        yield from lines
        if len(unfinished) > 1 << 20:  # no separator is this long, so it can go in pieces
            yield unfinished
            unfinished = b""
    yield unfinished


def _mbox(lines: Iterator[bytes], source: str, place: Place, numbered: bool) -> Iterator[Found]:
    messages = split_mbox(lines, source)
    first = list(islice(messages, 2))
    # Many files of one message keep the separator that they were delivered with.
    numbered = numbered or len(first) > 1
    place = _within(place, PurePosixPath(source).name) if numbered else place
    for number, raw in enumerate(chain(first, messages), 1):
        yield Found(f"{source}#{number}" if numbered else source, raw, place)
