"""What a model is given: a path, standard input or a frame."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.features.table_text import TEXT_COLUMNS
from flclassificationdata.names import header_key, listed, suggestion
from flclassificationdata.readers.by_path import is_table
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.mail.headers import KNOWN_HEADER
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.formats import read_unsettled

STANDARD_INPUT = Path("-")

Note = Callable[[str], None]


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # for the user, where `path` is only a temporary copy

    def named(self, text: str) -> str:
        return text.replace(str(self.path), self.name)


@contextmanager
def on_disk(content: bytes, name: str, suffix: str) -> Iterator[File]:
    """The readers take paths. An error inside the block speaks of `name`."""
    with tempfile.TemporaryDirectory(prefix="flsuite-") as scratch:
        file = File(Path(scratch, f"input{suffix}"), name)
        file.path.write_bytes(content)
        try:
            yield file
        except InputError as error:
            raise InputError(file.named(str(error))) from error


@contextmanager
def opened(path: Path, reads: str, text: str | None = None) -> Iterator[File]:
    """`text` is the column that a model of mail was trained on, if any."""
    if path != STANDARD_INPUT:
        yield File(path, str(path))
        return
    if not (content := sys.stdin.buffer.read()).strip():
        raise InputError("standard input is empty")
    tabular = reads == "table" or (reads == "mail" and _is_table_of_mail(content, text))
    with on_disk(content, "stdin", ".csv" if tabular else "") as file:
        yield file


def _is_table_of_mail(content: bytes, column: str | None) -> bool:
    if content.startswith(b"From ") or KNOWN_HEADER.match(content):
        return False
    with suppress(InputError), on_disk(content, "", ".csv") as file:
        table = read_unsettled(file.path)
        return any(map(table.spelling, [column, *TEXT_COLUMNS] if column else TEXT_COLUMNS))
    return False


def header_for(
    path: Path, header: dict[str, Any], needed: Sequence[str], encoding: Encoding
) -> list[str] | None:
    """The names for a file that, like those in training, has none. It may lack the labels."""
    if not (names := header.get("file_header")) or not is_table(path, expected=True):
        return None
    with suppress(InputError):
        if needed and all(map(read_unsettled(path, encoding=encoding).spelling, needed)):
            return None
    label, read = header_key(header.get("label") or ""), set(map(header_key, needed))
    unlabelled = [name for name in names if header_key(name) != label]
    features = [name for name in names if header_key(name) in read]
    for candidate in (names, unlabelled, features):
        with suppress(InputError):
            if candidate and read_unsettled(path, encoding=encoding, header=candidate).lines:
                return list(candidate)
    return list(names)  # for which the reader then names the fault


def spelled(table: Table, name: str) -> str:
    if (own := table.spelling(name)) is None:
        raise InputError(
            f"--keep: {table.source} has no column '{name}'.{suggestion(name, table.columns)} "
            f"It has: {listed(table.columns)}."
        )
    return own


def as_written(
    path: Path, table: Table, name: str, encoding: Encoding, header: list[str] | None = None
) -> list[str]:
    """A column's cells in the table's rows, from a reading that turns none into a number."""
    again = read_unsettled(path, verbatim=spelled(table, name), encoding=encoding, header=header)
    cells = dict(zip(again.lines, again.column(name), strict=True))
    return ["" if cells[line] is None else str(cells[line]) for line in table.lines]
