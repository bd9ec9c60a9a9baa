"""Downloads from a data set's publisher: the only code in the package that uses the network."""

import hashlib
import http.client
import io
import ssl
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from flclassificationdata.builtin.catalog import source_named
from flclassificationdata.builtin.tables import values_digest, workbook_to_csv
from flclassificationdata.errors import InputError
from flclassificationdata.source import Download
from flclassificationdata.storage.files import atomic_write

# Told the file's name, the bytes so far, and the total if the server states it.
Progress: TypeAlias = Callable[[str, int, int | None], None]

_CHUNK_BYTES = 2**16
_UNZIPPED_BYTES = 2**28  # a longer member is cut off here, and so fails its checksum
_TIMEOUT_S = 60  # of silence, not for the whole file
_LONGEST_BYTES = 2**29  # no publisher's file is near it, and an impostor cannot fill the disk
_NO_ISSUER = {20, 21}  # OpenSSL's codes for a chain of certificates that breaks off


def fetch(
    name: str,
    progress: Progress = lambda file, done, total: None,
    note: Callable[[str], None] = lambda text: None,
) -> list[Path]:
    """Put all that a data set needs into the data directory, and return the paths.

    A file that is there and verifies is kept. Any other is replaced, but only by one that verifies.
    """
    downloads = source_named(name).downloads
    for download in downloads:
        present = download.path.is_file()
        try:
            if not present or _fault(download, download.path):
                _replace(download, progress, note)
        except OSError as error:
            reason = ", which is not the publisher's file" if present else ""
            raise InputError(
                f"Cannot write {download.path}{reason}: {error.strerror}. "
                "Set FLSUITE_DATA to a folder that can be written."
            ) from error
    return [download.path for download in downloads]


def _replace(download: Download, progress: Progress, note: Callable[[str], None]) -> None:
    with atomic_write(download.path) as file:
        chunks = _chunks(download, progress, note)
        file.writelines([_unzip(download, b"".join(chunks))] if download.zipped else chunks)
        file.flush()
        if fault := _fault(download, Path(file.name)):
            raise _failure(download, fault)


def _chunks(download: Download, progress: Progress, note: Callable[[str], None]) -> Iterator[bytes]:
    done = 0
    try:
        with _open(download, note) as response:
            total = response.length
            progress(download.path.name, done, total)
            while chunk := response.read(_CHUNK_BYTES):
                if (done := done + len(chunk)) > _LONGEST_BYTES:
                    raise _failure(download, f"it is longer than {_LONGEST_BYTES:,} bytes")
                progress(download.path.name, done, total)
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise _failure(download, str(error)) from error
    if total is not None and done < total:
        raise _failure(download, f"it broke off after {done:,} of {total:,} bytes")


def _open(download: Download, note: Callable[[str], None]) -> Any:
    """Where the host cannot be verified, the pinned checksum alone vouches for the file."""
    try:
        return urllib.request.urlopen(download.url, timeout=_TIMEOUT_S)
    except urllib.error.URLError as error:
        no_issuer = getattr(error.reason, "verify_code", None) in _NO_ISSUER
        if not (no_issuer and download.omits_intermediate and download.checksum):
            raise
    note(
        f"{download.path.name}: its host's certificate cannot be traced to a known authority. "
        "The file is kept only if it has the pinned checksum."
    )
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    return urllib.request.urlopen(download.url, timeout=_TIMEOUT_S, context=unverified)


def _unzip(download: Download, content: bytes) -> bytes:
    wanted = download.workbook or download.path.name
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if PurePosixPath(name).name == wanted]
            if not names:
                raise _failure(download, f"it lacks {wanted}")
            with archive.open(names[0]) as file:
                member = file.read(_UNZIPPED_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _failure(download, "it is not a whole zip archive") from error
    try:
        return workbook_to_csv(member) if download.workbook else member
    except ValueError as error:
        raise _failure(download, f"its workbook cannot be read ({error})") from error


def _fault(download: Download, path: Path) -> str | None:
    """Why the file at `path` is not the one wanted."""
    if download.checksum:
        algorithm, _, expected = download.checksum.partition(":")
        if algorithm == "values":
            try:
                found = values_digest(path)
            except InputError as error:
                return str(error)
        else:
            with path.open("rb") as file:
                found = hashlib.file_digest(file, algorithm).hexdigest()
        return None if found == expected else f"its {algorithm} checksum is {found}, not {expected}"
    try:
        with zipfile.ZipFile(path) as archive:
            if missing := set(download.members) - set(archive.namelist()):
                return f"it lacks {min(missing)}"
            damaged = archive.testzip()
    except (zipfile.BadZipFile, zlib.error, EOFError):
        return "it is not a whole zip archive"
    return f"its member {damaged} is damaged" if damaged else None


def _failure(download: Download, reason: str) -> InputError:
    return InputError(
        f"Could not fetch {download.url}: {reason}. "
        f"Try again, or get the file another way and put it at {download.path}"
    )
