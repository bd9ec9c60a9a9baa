"""Choosing a table's reader by the file's content, since files get renamed."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Literal, TypeAlias

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once, listed
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.limits import check_cells
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.parts import parts_of, read_text_parts, with_partitions
from flclassificationdata.readers.tables.table import Table, Verbatim

TypedKind: TypeAlias = Literal["parquet", "spss", "stata", "sas"]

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


def read_table(
    path: Path,
    verbatim: Verbatim = None,
    encoding: Encoding = None,
    header: Sequence[str] | None = None,
) -> Table:
    """Read a table in any format of docs/inputs.md. What is ambiguous raises InputError.

    Text in the column named `verbatim` stays text: as ids, "1.10" and "1.1" are two people.
    Without an `encoding` that of a text file is guessed. `header` names the columns of a file
    that has no names of its own.
    """
    return settled(read_unsettled(path, verbatim, encoding, header))


def read_unsettled(
    path: Path,
    verbatim: Verbatim = None,
    encoding: Encoding = None,
    header: Sequence[str] | None = None,
) -> Table:
    """As `read_table`, with the `doubts` left to the caller."""
    # These import pandas and Arrow, which a process that reads no table can do without.
    from flclassificationdata.readers.arrays import is_array_file, read_arrays
    from flclassificationdata.readers.tables.delimited import read_text
    from flclassificationdata.readers.tables.headers import HEADER_KEY, Header
    from flclassificationdata.readers.tables.workbook import read_workbook

    if is_array_file(path):
        return read_arrays(path).table()
    check_once(HEADER_KEY, header or [])
    source, given = str(path), Header(header) if header else None

    def text(data: bytes, name: str = "") -> Table:
        return read_text(data, source, verbatim, encoding, given, is_sql=name.endswith(".sql"))

    if parts := parts_of(path):
        return _of_parts(path, parts, text, encoding)
    name, data = content(path)
    match binary_kind(name, data, source):
        case "workbook":
            return read_workbook(data, source, verbatim, given)
        case None:
            return text(data, name)
        case kind:
            return read_typed(path, data, kind, encoding)


def _of_parts(
    folder: Path, parts: list[str], text: Callable[[bytes], Table], encoding: Encoding
) -> Table:
    """The limits hold for all parts together."""
    from flclassificationdata.readers.tables.joining import joined, lacking
    from flclassificationdata.readers.tables.parquet import stated_size

    source, packed = str(folder), sum((folder / part).stat().st_size for part in parts)
    contents, size, rows = [], _TextSize(packed, source), 0
    for part in parts:
        name, data = content(folder / part)
        contents.append((kind := binary_kind(name, data, str(folder / part)), data))
        if kind != contents[0][0] or kind not in (None, "parquet"):
            raise InputError(f"{folder}: {part} is not of the kind of the other parts.")
        if kind:
            own, columns = stated_size(data)
            check_cells(rows := rows + own, columns, packed, source)
        else:
            size.add(data)
    if not contents[0][0]:
        return read_text_parts(folder, parts, [data for _, data in contents], text)
    pairs = zip(parts, contents, strict=True)
    tables = [read_typed(folder / part, data, "parquet", encoding) for part, (_, data) in pairs]
    filled = [table for table in tables if len(table)] or tables[:1]
    table = joined(source, filled)
    for name, files in lacking(filled, table.columns).items():
        table.notes.append(f"the column '{name}' is empty in the rows of {files}, which lack it")
    return with_partitions(table, parts, list(map(len, tables)))


def read_typed(
    path: Path,
    data: bytes,
    kind: TypedKind,
    encoding: Encoding,
    named: Sequence[str] | None = None,
) -> Table:
    """A file that states its columns' types. If given, only those `named` read as their labels."""
    from flclassificationdata.readers.tables.parquet import read_parquet
    from flclassificationdata.readers.tables.statistical import read_statistical

    packed = min(path.stat().st_size or len(data), len(data))
    codec = encoding if isinstance(encoding, str) else None
    if kind == "parquet":
        return read_parquet(data, str(path), codec, packed)
    return read_statistical(data, str(path), kind, packed, codec, named)


def binary_kind(name: str, data: bytes, source: str) -> Literal["workbook"] | TypedKind | None:
    """None for text."""
    if name.endswith(".ods"):
        raise InputError(f"{source}: .ods workbooks are not read. Save it as xlsx or CSV.")
    if name.endswith((".orc", ".avro")):
        raise InputError(f"{source}: ORC and Avro are not read. Write it as Parquet or CSV.")
    if data.startswith(b"**COMPRESSED**"):
        raise InputError(f"{source}: only SAS reads the files of PROC CPORT. Export it as CSV.")
    if data.startswith(_WORKBOOKS):
        return "workbook"
    if b"\0" not in data[:4096] and b"\0" not in data[-4096:]:
        return None
    begun = (kind for kind, (start, _) in _TYPED.items() if re.match(start, data))
    named = (
        kind for kind, (_, ends) in _TYPED.items() if name.endswith(ends) and b"\0\0\0" in data
    )
    return next(begun, None) or next(named, None)


def content(path: Path) -> tuple[str, bytes]:
    """The name, in lower case, and the bytes of the file, or of the one that is packed in it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    is_zip = data.startswith(_ZIP) and path.suffix.lower() == ".zip"
    if not (is_zip or data.startswith(_COMPRESSED)):
        return path.name.lower(), data

    from flclassificationdata.readers.mail.archives import archive_entries
    from flclassificationdata.readers.tables.recognition import zip_members

    names, unpacked, wanted = [], b"", None
    for name, stream in archive_entries(path):
        if is_zip and wanted is None:  # now that it is known to be whole
            wanted = set(zip_members(path))
        if stream and (wanted is None or name in wanted):
            names.append(name)
            unpacked = _unpacked(stream, name, len(data), str(path)) if len(names) == 1 else b""
    if len(names) != 1:
        raise InputError(
            f"{path} holds {len(names)} tables ({listed(names, 5)}), and only one can be read "
            "from an archive. Unpack it: a folder may hold a table for each site."
        )
    return names[0].lower(), unpacked


def _unpacked(stream: IO[bytes], name: str, packed: int, source: str) -> bytes:
    """Text states no size, so its lines and cells are counted as they come."""
    chunks, size = [stream.read(1 << 20)], _TextSize(packed, source)
    is_text = binary_kind(name.lower(), chunks[0], source) is None
    while chunks[-1]:
        if is_text:
            size.add(chunks[-1])
        chunks.append(stream.read(1 << 20))
    return b"".join(chunks)


class _TextSize:
    """Refuses text that is too large for the `packed` bytes that it came from."""

    def __init__(self, packed: int, source: str) -> None:
        self.packed, self.source, self.size, self.counts = packed, source, 0, Counter[int]()

    def add(self, chunk: bytes) -> None:
        self.counts.update({mark: chunk.count(mark) for mark in b"\r\n,;\t|"})
        self.size += len(chunk)
        rows = max(1, *(self.counts[mark] for mark in b"\r\n"))
        columns = 1 + max(self.counts[mark] for mark in b",;\t|") // rows
        text_bytes = max(_TEXT_COPIES * (self.size - rows * columns), _LINE_BYTES * rows)
        check_cells(rows, columns, self.packed, self.source, text_bytes)
