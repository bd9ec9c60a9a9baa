"""What the suite's SQLite files have in common: a format, kept in `user_version`."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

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


@dataclass
class Journal:
    """A file that one process keeps to itself. What is written counts only from the next commit.

    It is made at the first write. A `durable` commit also outlives a power cut.
    """

    path: Path
    known: int
    tables: tuple[str, ...]
    durable: bool
    # That of the run under way, if its server and all of its sites are in this process.
    shared: ClassVar["Journal | None"] = None

    def __post_init__(self) -> None:
        self._book: sqlite3.Connection | None = None
        self._lock, self._ended = threading.RLock(), ""

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """After a fault SQLite may have undone earlier writes, so no later one is taken."""
        with self._lock:
            if self._ended:
                raise sqlite3.OperationalError(self._ended)
            try:
                book = self._book = self._book or self._open()
                if not book.in_transaction:
                    book.execute("BEGIN")
                yield book
            except sqlite3.Error as error:
                self._ended = str(error)
                raise

    def close(self) -> None:
        with self._lock:
            self._ended = "it is closed"
            if self._book:
                self._book.close()

    def _open(self) -> sqlite3.Connection:
        with ExitStack() as on_failure:
            book = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
            on_failure.callback(book.close)  # or a file that is refused would stay locked
            book.execute("PRAGMA locking_mode = EXCLUSIVE")  # held until it is closed
            book.execute("PRAGMA journal_mode = WAL")
            book.execute(f"PRAGMA synchronous = {'FULL' if self.durable else 'NORMAL'}")
            begin(book, self.path, self.known, self.tables)
            on_failure.pop_all()
        return book


@contextmanager
def private_transaction(
    path: Path, what: str, known: int, tables: Iterable[str]
) -> Iterator[sqlite3.Connection]:
    """A write to a file that only its owner can read. It is on the disk when the block ends.

    Only a write to the shared journal waits for that one's commit.
    """
    try:
        if (journal := Journal.shared) and path == journal.path:
            with journal.opened() as book:
                yield book
            return
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with closing(sqlite3.connect(path, timeout=60)) as book, book:
            # A commit deletes the journal, and only EXTRA waits until that is on the disk.
            book.execute("PRAGMA synchronous = EXTRA")
            begin(book, path, known, tables)
            yield book
    except (OSError, sqlite3.Error) as error:
        raise RefusalError(f"cannot keep {what} {path}: {error}") from error
