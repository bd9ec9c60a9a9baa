"""What a model is given: a path, standard input or a frame."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.table_text import TEXT_COLUMNS
from flclassificationdata.names import header_key, listed, suggestion
from flclassificationdata.readers.by_path import is_table
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.mail.headers import KNOWN_HEADER
from flclassificationdata.readers.tables.formats import read_blocks
from flclassificationdata.readers.tables.table import Table, coded

STANDARD_INPUT = Path("-")

Note = Callable[[str], None]


@dataclass
class InputFile:
    path: Path
    name: str  # for the user, where `path` is only a temporary copy

    def named(self, text: str) -> str:
        return text.replace(str(self.path), self.name)


@contextmanager
def on_disk(content: IO[bytes], name: str, suffix: str) -> Iterator[InputFile]:
    """The readers take paths. An error inside the block speaks of `name`."""
    with tempfile.TemporaryDirectory(prefix="flsuite-") as scratch:
        file = InputFile(Path(scratch, f"input{suffix}"), name)
        with file.path.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        try:
            yield file
        except InputError as error:
            raise InputError(file.named(str(error))) from error


@contextmanager
def opened(path: Path, reads: str, text: str | None = None) -> Iterator[InputFile]:
    """A pipe is copied, as a table may be read twice. `text` is a mail model's column, if any."""
    if path != STANDARD_INPUT and not path.is_fifo():
        yield InputFile(path, str(path))
        return
    name, suffix = "stdin" if path == STANDARD_INPUT else str(path), ".csv" * (reads == "table")
    with (
        nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as pipe,
        on_disk(pipe, name, suffix) as file,
    ):
        with file.path.open("rb") as copy:
            start = copy.read(1 << 20)
        if not start.strip():
            raise InputError(f"{'standard input' if path == STANDARD_INPUT else path} is empty")
        if reads == "mail" and _is_table_of_mail(file.path, start, text):
            file.path = file.path.rename(file.path.with_suffix(".csv"))
        yield file


def _is_table_of_mail(path: Path, start: bytes, column: str | None) -> bool:
    if start.startswith(b"From ") or KNOWN_HEADER.match(start):
        return False
    with suppress(InputError):
        table = next(read_blocks(path))
        return any(map(table.spelling, [column, *TEXT_COLUMNS] if column else TEXT_COLUMNS))
    return False


def header_for(
    path: Path, header: dict[str, Any], needed: Sequence[str], encoding: Encoding
) -> list[str] | None:
    """The names for a file that, like those in training, has none. It may lack the labels."""
    if not (names := header.get("file_header")) or not is_table(path, expected=True):
        return None
    with suppress(InputError):
        if needed and all(map(next(read_blocks(path, encoding=encoding)).spelling, needed)):
            return None
    label, read = header_key(header.get("label") or ""), set(map(header_key, needed))
    unlabelled = [name for name in names if header_key(name) != label]
    features = [name for name in names if header_key(name) in read]
    for candidate in (names, unlabelled, features):
        with suppress(InputError):
            if candidate and next(read_blocks(path, encoding=encoding, header=candidate)).lines:
                return list(candidate)
    return list(names)  # for which the reader then names the fault


def spelled(table: Table, name: str) -> str:
    if (own := table.spelling(name)) is None:
        raise InputError(
            f"--keep: {table.source} has no column '{name}'.{suggestion(name, table.columns)} "
            f"It has: {listed(table.columns)}."
        )
    return own


def as_written(block: Table, name: str) -> list[str]:
    """A column's cells as text, with none turned into a number on the way."""
    cells = block.cells_of(spelled(block, name)) if block.cells_of else None
    places, found = coded(block.array(spelled(block, name)) if cells is None else cells)
    texts = np.array(["" if cell is None else str(cell) for cell in found], object)
    return list(texts[places])
