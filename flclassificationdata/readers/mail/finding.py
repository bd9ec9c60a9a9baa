"""Finding the messages in a file, a folder tree or an archive."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from pathlib import Path, PurePosixPath
from typing import IO

from flclassificationdata.errors import InputError
from flclassificationdata.readers.mail import stores
from flclassificationdata.readers.mail.archives import archive_entries, is_archive, read_message
from flclassificationdata.readers.mail.charset_labels import wide_encoding
from flclassificationdata.readers.mail.headers import KNOWN_HEADER
from flclassificationdata.readers.mail.mbox import dated_messages, is_mbox
from flclassificationdata.readers.mail.message import Mail, parse_mail
from flclassificationdata.readers.mail.places import Address, address_of, plain_name
from flclassificationdata.readers.mail.wrapping import is_deleted_emlx
from flclassificationdata.storage.files import is_hidden, is_maildir
from flclassificationdata.storage.walk import walk

_START_BYTES = 4096
_PATH_LETTERS = 4096
_NOT_MAIL = frozenset(
    ".csv .docx .json .jsonl .md .ods .odt .parquet .pdf .pptx .py .toml .tsv .xls .xlsx".split()  # noqa: SIM905
)
_OUTLOOK = (b"\xd0\xcf\x11\xe0", b"!BDN")
_UNDELIVERED = "not yet delivered (in a Maildir's tmp folder)"
_PROFILE_MAIL = ("Mail", "ImapMail")
_address = lru_cache(maxsize=64)(address_of)  # the files of a folder share one


@dataclass(frozen=True)
class Found:
    """A message that is not yet parsed."""

    source: str
    raw: bytes
    address: Address
    stored: str = ""  # the date of its separator in an mbox


@dataclass(frozen=True)
class Skipped:
    """A file or folder that was not read as mail."""

    source: str
    reason: str


def read_mail(path: Path, encoding: str | None = None) -> Iterator[Mail | Skipped]:
    """All that `path` holds. `encoding` is for text without a usable charset label."""
    for item in find_mail(path):
        yield parse_mail(item.raw, item.source, encoding) if isinstance(item, Found) else item


def find_mail(path: Path) -> Iterator[Found | Skipped]:
    """All that `path` holds: folders in order of name, archives and mboxes in their own order.

    Content decides what a file is, since mail files end in anything from ".eml" to a checksum.
    """
    try:
        yield from _folder(path) if path.is_dir() else _file(path, None)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _folder(root: Path) -> Iterator[Found | Skipped]:
    for folders, leaves in groupby(walk(root, maildirs=True), key=lambda leaf: leaf.folders):
        unwanted = _unwanted_folder(root, folders)
        for leaf in leaves:
            path = Path(leaf.entry)
            reason = unwanted or leaf.skipped or _unwanted_file(folders, path.name)
            yield from [Skipped(str(path), reason)] if reason else _file(path, folders)


def _unwanted_folder(root: Path, folders: tuple[str, ...]) -> str | None:
    for level, name in enumerate([*folders, None]):
        parent = root.joinpath(*folders[:level])
        if name == "tmp" and is_maildir(parent):
            return _UNDELIVERED
        if name not in _PROFILE_MAIL and _is_profile(parent):
            return stores.BOOKKEEPING
    return None


def _is_profile(folder: Path) -> bool:
    """Whether it is Thunderbird's, where all but two folders hold settings and caches."""
    has_mail = any((folder / name).is_dir() for name in _PROFILE_MAIL)
    return has_mail and (folder / "prefs.js").is_file()


def _unwanted_file(folders: Sequence[str], name: str) -> str | None:
    return "hidden" if is_hidden(name) else stores.unwanted(folders, name)


def _unwanted_member(name: str) -> str | None:
    """As for folders, but a stream shows only the member's own path."""
    if len(name) > _PATH_LETTERS:
        return "a longer path than any file has"
    *folders, file = name.split("/")
    in_maildir = folders[-1:] in (["cur"], ["new"]) and "__MACOSX" not in folders
    if any(map(is_hidden, folders)) and not in_maildir:
        return "hidden"
    if folders[-1:] == ["tmp"] and re.match(r"\d{9,}\.", file):
        return _UNDELIVERED
    return _unwanted_file(folders, file)


def _file(path: Path, folders: tuple[str, ...] | None) -> Iterator[Found | Skipped]:
    """`folders` is None for the path that the user named, whose own name says nothing."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
        if path.suffix.lower() in _NOT_MAIL or not is_archive(path.name, start):
            indexed = not KNOWN_HEADER.match(start) and os.path.isfile(f"{path}.msf")  # noqa: PTH113
            yield from _messages(start, file, str(path), folders or (), indexed=indexed)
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
            yield from _messages(start, stream, source, _member_folders(folders, path, name))


def _member_folders(outer: tuple[str, ...] | None, archive: Path, name: str) -> tuple[str, ...]:
    inner = tuple(folder for folder in name.split("/")[:-1] if folder not in ("", ".", ".."))
    if outer is None:
        return inner
    if name == archive.stem:  # one compressed file, which stands where the archive does
        return outer
    repeated = inner and plain_name(inner[0]) == plain_name(archive.name)
    return outer + (inner if repeated else (archive.name, *inner))


def _messages(
    start: bytes, rest: IO[bytes], source: str, folders: tuple[str, ...], *, indexed: bool = False
) -> Iterator[Found | Skipped]:
    """`indexed` says that Thunderbird's index lies beside the file."""
    suffix = PurePosixPath(source).suffix.lower()
    wide = wide_encoding(start)
    opening = start.decode(wide, "replace").encode() if wide else start
    opening = opening.removeprefix(codecs.BOM_UTF8)
    if suffix != ".eml" and is_mbox(opening.replace(b"\r\n", b"\n").replace(b"\r", b"\n")):
        marked = not suffix and b"\nX-Mozilla-Status:" in stores.header_block(opening)
        thunderbird = indexed or marked or "ImapMail" in folders
        yield from _mbox(_lines(start, rest, wide), source, folders, thunderbird, indexed)
    elif indexed and not opening.strip():
        yield Skipped(source, "an empty mail folder")
    elif reason := _not_mail(opening, suffix):
        yield Skipped(source, reason)
    elif is_deleted_emlx(raw := read_message(rest, source, start)):
        yield Skipped(source, stores.DELETED)
    else:
        yield Found(source, raw, _address(folders))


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


def _mbox(
    lines: Iterator[bytes], source: str, folders: tuple[str, ...], thunderbird: bool, indexed: bool
) -> Iterator[Found | Skipped]:
    messages = dated_messages(lines, source)
    first, file = list(islice(messages, 2)), PurePosixPath(source)
    # Many files of one message keep the separator that they were delivered with.
    named = indexed or file.suffix.lower() == ".mbox" or file.name == "mbox"
    if not named and len(first) == 1:
        raw, stored = first[0]
        yield Found(source, raw, _address(folders), stored)
        return
    address = address_of((*folders, file.name), thunderbird=thunderbird)
    for number, (raw, stored) in enumerate(chain(first, messages), 1):
        headers, numbered = stores.header_block(raw), f"{source}#{number}"
        if reason := stores.unwanted_in_mbox(headers):
            yield Skipped(numbered, reason)
        elif address.store is None and (labels := stores.gmail_labels(headers)) is not None:
            yield Found(numbered, raw, Address(address.place, len(address.place), labels), stored)
        else:
            yield Found(numbered, raw, address, stored)
