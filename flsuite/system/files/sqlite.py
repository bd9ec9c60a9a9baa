"""What the suite's SQLite files have in common: a format, kept in `user_version`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from flclassificationdata.errors import RefusalError
from flsuite.system.files.formats import check_format


def begin(book: sqlite3.Connection, path: Path, known: int, tables: Iterable[str]) -> None:
    """Begin a write. A new file gets the tables, and one of a later format is refused."""
    book.execute("BEGIN IMMEDIATE")
    (version,) = book.execute("PRAGMA user_version").fetchone()
    check_format(path, version, known, RefusalError)
    if version == 0:
        for table in tables:
            book.execute(f"CREATE TABLE {table}")
        book.execute(f"PRAGMA user_version = {known}")


@contextmanager
def private_transaction(
    path: Path, what: str, known: int, tables: Iterable[str]
) -> Iterator[sqlite3.Connection]:
    """A write to a file that only its owner can read. It is on the disk when the block ends."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=60)) as book, book:
            # A commit deletes the journal, and only EXTRA waits until that is on the disk.
            book.execute("PRAGMA synchronous = EXTRA")
            begin(book, path, known, tables)
            yield book
    except (OSError, sqlite3.Error) as error:
        raise RefusalError(f"cannot keep {what} {path}: {error}") from error
