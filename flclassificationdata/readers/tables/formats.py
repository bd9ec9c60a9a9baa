"""Choosing a table's reader by the file's content."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_once
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.limits import check_cells
from flclassificationdata.readers.tables.content import Content, TextSize, content
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.parts import parts_of, read_text_parts, with_partitions
from flclassificationdata.readers.tables.table import Table, Verbatim


def read_table(
    path: Path,
    verbatim: Verbatim = None,
    encoding: Encoding = None,
    header: Sequence[str] | None = None,
) -> Table:
    """Read a table in any format of docs/reference/inputs.md. What is ambiguous raises InputError.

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
    (table,) = read_blocks(path, verbatim, encoding, header, whole=True)
    return replace(table, cells_of=None)  # which holds on to all of the file's text


def read_blocks(
    path: Path,
    verbatim: Verbatim = None,
    encoding: Encoding = None,
    header: Sequence[str] | None = None,
    *,
    whole: bool = False,
) -> Iterator[Table]:
    """As `read_unsettled`, a few megabytes of delimited text or of Parquet at a time.

    The first block settles the layout, and each block's columns are typed by their own cells.
    Any other format comes as one block, and so does all that is read `whole`.
    """
    # These import pandas and Arrow, which a process that reads no table can do without.
    from flclassificationdata.readers.arrays import is_array_file, read_arrays
    from flclassificationdata.readers.tables.delimited import read_text
    from flclassificationdata.readers.tables.headers import HEADER_KEY, Header
    from flclassificationdata.readers.tables.workbook import read_workbook

    check_once(HEADER_KEY, header or [])
    source, given = str(path), Header(header) if header else None

    def text(chunks: Iterable[bytes], name: str = "", whole: bool = True) -> Iterator[Table]:
        is_sql = name.endswith(".sql")
        return read_text(chunks, source, verbatim, encoding, given, is_sql=is_sql, whole=whole)

    if is_array_file(path):
        yield read_arrays(path).table()
    elif parts := parts_of(path):
        yield _of_parts(path, parts, lambda chunks: next(text(chunks)), encoding)
    elif (file := content(path)).kind == "workbook":
        yield read_workbook(file.whole(), source, verbatim, given)
    elif file.kind:
        yield from read_typed(file, encoding, whole=whole)
    else:
        yield from text(file, file.name, whole)


def _of_parts(
    folder: Path, parts: list[str], text: Callable[[list[bytes]], Table], encoding: Encoding
) -> Table:
    """The limits hold for all parts together."""
    from flclassificationdata.readers.tables.joining import joined, lacking
    from flclassificationdata.readers.tables.parquet import stated_size

    source, packed = str(folder), sum((folder / part).stat().st_size for part in parts)
    files = [content(folder / part) for part in parts]
    texts, size, rows = [], TextSize(packed, source), 0
    for part, file in zip(parts, files, strict=True):
        if file.kind != files[0].kind or file.kind not in (None, "parquet"):
            raise InputError(f"{folder}: {part} is not of the kind of the other parts.")
        if file.kind:
            own, columns = stated_size(file.whole())
            check_cells(rows := rows + own, columns, packed, source)
        else:
            texts.append(file.whole())
            size.add(texts[-1])
    if texts:
        return read_text_parts(folder, parts, texts, text)
    tables = [next(read_typed(file, encoding)) for file in files]
    filled = [table for table in tables if len(table)] or tables[:1]
    table = joined(source, filled)
    for name, others in lacking(filled, table.columns).items():
        table.notes.append(f"the column '{name}' is empty in the rows of {others}, which lack it")
    return with_partitions(table, parts, list(map(len, tables)))


def read_typed(
    file: Content, encoding: Encoding, named: Sequence[str] | None = None, *, whole: bool = True
) -> Iterator[Table]:
    """A file that states its columns' types. If given, only those `named` read as their labels."""
    from flclassificationdata.readers.tables.parquet import read_parquet
    from flclassificationdata.readers.tables.statistical import read_statistical

    source, codec = str(file.path), encoding if isinstance(encoding, str) else None
    packed = len(file.piped or b"") or file.path.stat().st_size
    if file.kind == "spss" or file.kind == "stata" or file.kind == "sas":
        yield read_statistical(file.whole(), source, file.kind, packed, codec, named)
        return
    with io.BytesIO(file.whole()) if file.is_packed or file.piped else file.path.open("rb") as own:
        yield from read_parquet(own, source, codec, packed, whole=whole)
