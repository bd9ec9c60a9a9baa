"""Downloads from a data set's publisher: the only code in the package that uses the network."""

import hashlib
import http.client
import io
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write
from flclassificationdata.sources import Download, source_named

# Told the file's name, the bytes so far, and the total if the server states it.
Progress: TypeAlias = Callable[[str, int, int | None], None]

_CHUNK_BYTES = 2**16
_UNZIPPED_BYTES = 2**28  # a longer member is cut off here, and so fails its checksum
_TIMEOUT_S = 60  # of silence, not for the whole file


def fetch(name: str, progress: Progress = lambda file, done, total: None) -> list[Path]:
    """Put all that a data set needs into the data directory, and return the paths.

    A file that is there and verifies is kept. Any other is replaced, but only by one that verifies.
    """
    downloads = source_named(name).downloads
    for download in downloads:
        present = download.path.is_file()
        try:
            if not present or _fault(download, download.path):
                _replace(download, progress)
        except OSError as error:
            reason = ", which is not the publisher's file" if present else ""
            raise InputError(
                f"Cannot write {download.path}{reason}: {error.strerror}. "
                "Set FLSUITE_DATA to a folder that can be written."
            ) from error
    return [download.path for download in downloads]


def _replace(download: Download, progress: Progress) -> None:
    with atomic_write(download.path) as file:
        chunks = _chunks(download, progress)
        file.writelines([_unzip(download, b"".join(chunks))] if download.zipped else chunks)
        file.flush()
        if fault := _fault(download, Path(file.name)):
            raise _failure(download, fault)


def _chunks(download: Download, progress: Progress) -> Iterator[bytes]:
    done = 0
    try:
        with urllib.request.urlopen(download.url, timeout=_TIMEOUT_S) as response:
            total = response.length
            progress(download.path.name, done, total)
            while chunk := response.read(_CHUNK_BYTES):
                done += len(chunk)
                progress(download.path.name, done, total)
                yield chunk
    except (OSError, http.client.HTTPException) as error:
        raise _failure(download, str(error)) from error
    if total is not None and done < total:
        raise _failure(download, f"it broke off after {done:,} of {total:,} bytes")


def _unzip(download: Download, content: bytes) -> bytes:
    member = _member(download, content, download.workbook or download.path.name)
    if not download.workbook:
        return member
    from flclassificationdata.credit import workbook_to_csv

    try:
        return workbook_to_csv(member)
    except ValueError as error:
        raise _failure(download, f"its workbook cannot be read ({error})") from error


def _member(download: Download, content: bytes, wanted: str) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                if PurePosixPath(name).name == wanted:
                    with archive.open(name) as member:
                        return member.read(_UNZIPPED_BYTES)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise _failure(download, "it is not a whole zip archive") from error
    raise _failure(download, f"it lacks {wanted}")


def _fault(download: Download, path: Path) -> str | None:
    """Why the file at `path` is not the one wanted."""
    if download.checksum:
        algorithm, _, expected = download.checksum.partition(":")
        if algorithm == "values":
            from flclassificationdata.credit import values_digest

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
