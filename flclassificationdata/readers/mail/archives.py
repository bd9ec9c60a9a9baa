"""Tar and zip archives and compressed files, read as streams. Nothing is written to disk."""

import bz2
import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

from flclassificationdata.errors import InputError
from flclassificationdata.readers import limits

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[IO[bytes]], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
}
_SUFFIXES = (".tar", ".tgz", ".tbz2", ".txz", ".zip", ".gz", ".bz2", ".xz")
_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

# A member's name and content. Links and devices have no content.
Member = tuple[str, IO[bytes] | None]


def is_archive(name: str, start: bytes) -> bool:
    """By name too, so that a damaged archive is not taken for a message."""
    packed = any(start.startswith(marks) for marks in (_ZIP, *_DECOMPRESSORS))
    return packed or _is_tar(start) or name.lower().endswith(_SUFFIXES)


def archive_members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The name and content of each regular file, in the archive's own order."""
    for name, stream in archive_entries(path):
        if stream is not None:
            yield name, read_message(stream, f"{path}/{name}")


def read_message(stream: IO[bytes], source: str, start: bytes = b"") -> bytes:
    """`start` and the rest of `stream`, up to the limit for one message."""
    chunks, size = [start], len(start)
    while chunk := stream.read(1 << 16):
        chunks.append(chunk)
        size += len(chunk)
        limits.check_mail_size(size, source)
    return b"".join(chunks)


def archive_entries(path: Path) -> Iterator[Member]:
    """Every member but folders. Each stream is valid until the next is asked for."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    with file, _damage_named(path):
        start = file.peek(8)
        if start.startswith(_ZIP):
            yield from _zip_entries(file, path)
            return
        unpack = next((f for marks, f in _DECOMPRESSORS.items() if start.startswith(marks)), None)
        stream = io.BufferedReader(_Guarded(unpack(file) if unpack else file, path))
        if unpack and not _is_tar(stream.peek(512)) and not _named_tar(path):
            yield path.stem, stream
        else:
            yield from _tar_entries(stream, path)


def _is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in start[:257]


def _named_tar(path: Path) -> bool:
    return ".tar" in path.suffixes or path.suffix in (".tgz", ".tbz2", ".txz")


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path}: not a whole archive or compressed file ({error}). Copy or pack it again."
        ) from error


class _Guarded(io.RawIOBase):
    """Unpacked bytes. Damage and boundless expansion raise InputError, whoever is reading."""

    def __init__(self, stream: IO[bytes], path: Path) -> None:
        self.stream, self.path = stream, path
        self.packed, self.expanded = path.stat().st_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _damage_named(self.path):
            data = self.stream.read(len(buffer))
        self.expanded += len(data)
        limits.check_expansion(self.expanded, self.packed, str(self.path))
        buffer[: len(data)] = data
        return len(data)


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the true end; the class is not public
                raise
            raise tarfile.ReadError(str(error)) from error


def _tar_entries(stream: IO[bytes], path: Path) -> Iterator[Member]:
    packed, declared = path.stat().st_size, 0
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader) as archive:
        for member in archive:
            declared += member.size
            limits.check_expansion(declared, packed, str(path))
            name = member.name.removeprefix("./")
            if member.isfile() and (content := archive.extractfile(member)):
                yield name, io.BufferedReader(_Guarded(content, path))
            elif not member.isdir():
                yield name, None
    while stream.read(1 << 16):  # the checksum is at the very end
        pass


def _zip_entries(file: IO[bytes], path: Path) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        # zipfile reads no more than the declared sizes.
        limits.check_expansion(sum(m.file_size for m in members), path.stat().st_size, str(path))
        for member in members:
            name = member.filename.replace("\\", "/").removeprefix("./")
            if member.flag_bits & 1:
                raise InputError(f"{path}: needs a password. Unpack it and name the folder.")
            if stat.S_ISLNK(member.external_attr >> 16):
                yield name, None
            elif not name.endswith("/"):
                with archive.open(member) as content:
                    yield name, io.BufferedReader(_Guarded(content, path))
