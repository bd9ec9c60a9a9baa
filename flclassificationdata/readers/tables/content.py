"""A table file's bytes, a chunk at a time, and the kind of file that they show it to be."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal, TypeAlias

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.readers.limits import check_cells

TypedKind: TypeAlias = Literal["parquet", "spss", "stata", "sas"]

CHUNK_BYTES = 4 << 20
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ\0", *(b"BZh%d1AY&SY" % level for level in range(1, 10)))
_ZIP = b"PK\x03\x04"
_WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")
# How each begins, and the names by which a file is known whose beginning is damaged.
_TYPED: dict[TypedKind, tuple[bytes, tuple[str, ...]]] = {
    "parquet": (rb"PAR1", (".parquet", ".pq")),
    "spss": (rb"\$FL[23]", (".sav", ".zsav")),
    "stata": (rb"<stata_dta>|[f-s][\0-\2]\x01", (".dta",)),
    "sas": (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", (".sas7bdat", ".xpt")),
}
_TEXT_COPIES, _LINE_BYTES = 8, 150  # in memory while text becomes lines, and those become cells


@dataclass(frozen=True)
class Content:
    """Of the file, or of the one that is packed in it. Each iteration reads its chunks anew."""

    path: Path
    name: str  # in lower case
    kind: Literal["workbook"] | TypedKind | None  # None for text
    is_packed: bool
    piped: bytes | None  # all that came from a pipe, which cannot be read again

    def __iter__(self) -> Iterator[bytes]:
        if self.piped is not None:
            return _pieces(self.piped)
        return (chunk for _, chunk in _unpacked(self.path)) if self.is_packed else _read(self.path)

    def whole(self) -> bytes:
        return b"".join(self)


def content(path: Path) -> Content:
    """The kind goes by the first chunk, since files get renamed."""
    piped = None if path.is_file() else b"".join(_read(path))
    name, start = path.name, next(_read(path), b"") if piped is None else piped
    is_zip = start.startswith(_ZIP) and path.suffix.lower() == ".zip"
    if is_packed := is_zip or start.startswith(_COMPRESSED):
        name, start = next(_unpacked(path))
    return Content(path, name.lower(), _kind(name.lower(), start, str(path)), is_packed, piped)


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def _chunks(stream: IO[bytes]) -> Iterable[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def _read(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from _chunks(file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error


def _kind(name: str, start: bytes, source: str) -> Literal["workbook"] | TypedKind | None:
    if name.endswith(".ods"):
        raise InputError(f"{source}: .ods workbooks are not read. Save it as xlsx or CSV.")
    if name.endswith((".orc", ".avro")):
        raise InputError(f"{source}: ORC and Avro are not read. Write it as Parquet or CSV.")
    if start.startswith(b"**COMPRESSED**"):
        raise InputError(f"{source}: only SAS reads the files of PROC CPORT. Export it as CSV.")
    if start.startswith(_WORKBOOKS):
        return "workbook"
    if b"\0" not in start:
        return None
    begun = (kind for kind, (mark, _) in _TYPED.items() if re.match(mark, start))
    named = (
        kind for kind, (_, ends) in _TYPED.items() if name.endswith(ends) and b"\0\0\0" in start
    )
    return next(begun, None) or next(named, None)


def _unpacked(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each chunk of the one table in an archive, with its name. The last chunk is empty."""
    from flclassificationdata.readers.mail.archives import archive_entries
    from flclassificationdata.readers.tables.recognition import zip_members

    names, wanted, size = [], None, TextSize(path.stat().st_size, str(path))
    for name, stream in archive_entries(path):
        if wanted is None and next(_read(path)).startswith(_ZIP):  # it is now known to be whole
            wanted = set(zip_members(path))
        if stream and (wanted is None or name in wanted):
            names.append(name)
            is_text = None
            for chunk in _chunks(stream) if len(names) == 1 else ():
                is_text = not _kind(name.lower(), chunk, str(path)) if is_text is None else is_text
                size.add(chunk if is_text else b"")
                yield name, chunk
    if len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} tables ({listed(names, 5)}), and only one can be read "
            "from an archive. Unpack it: a folder may hold a table for each site."
        )
    yield names[0], b""


class TextSize:
    """Refuses text that is too large for the `packed` bytes that it came from.

    Text states no size, so its lines and cells are counted as they come.
    """

    def __init__(self, packed: int, source: str) -> None:
        self.packed, self.source, self.size, self.counts = packed, source, 0, Counter[int]()

    def add(self, chunk: bytes) -> None:
        self.counts.update({mark: chunk.count(mark) for mark in b"\r\n,;\t|" if mark in chunk})
        self.size += len(chunk)
        rows = max(1, *(self.counts[mark] for mark in b"\r\n"))
        columns = 1 + max(self.counts[mark] for mark in b",;\t|") // rows
        text_bytes = max(_TEXT_COPIES * (self.size - rows * columns), _LINE_BYTES * rows)
        check_cells(rows, columns, self.packed, self.source, text_bytes)
