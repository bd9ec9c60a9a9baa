"""What has left a real site, to whom, and under which approval: one SQLite file in its state.

`sent` has a row for each message, written before it leaves.
`readings` has a digest and counts of the rows that each run without noise last answered from.
"""

import json
import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from flsuite.system.files.sqlite import private_transaction

FORMAT = 1
FILE_NAME = "log.sqlite"
_TABLES = (
    "sent (time TEXT, server TEXT, approval TEXT, run TEXT, kind TEXT, how TEXT, bytes INTEGER)",
    "readings (terms TEXT PRIMARY KEY, digest TEXT, counts TEXT)",
)
Kind: TypeAlias = Literal[
    "standing",
    "greeting",
    "keys",
    "survey",
    "training",
    "analysis",
    "scores",
    "vertical",
    "receipt",
    "error",
]


class Sent(NamedTuple):
    """All messages of one kind in one run."""

    first: str
    server: str
    approval: str
    run: str
    kind: Kind
    how: str  # what protected them
    messages: int
    size: int


class LastRead(NamedTuple):
    digest: str
    counts: dict[str, int]  # of the training rows, by class and by level


@dataclass(frozen=True)
class Logbook:
    state: Path

    def enter(self, server: str, approval: str, run: str, kind: Kind, how: str, size: int) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._transaction() as book:
            entry = (now, server, approval, run, kind, how, size)
            book.execute("INSERT INTO sent VALUES (?, ?, ?, ?, ?, ?, ?)", entry)

    def sent(self) -> list[Sent]:
        """Oldest first."""
        same = "server, approval, run, kind, how"
        with self._transaction() as book:
            found = book.execute(
                f"SELECT min(time), {same}, count(*), sum(bytes) FROM sent "
                f"GROUP BY date(time), {same} ORDER BY min(rowid)"
            )
            return [Sent(*row) for row in found]

    def has_trained(self, run: str) -> bool:
        with self._transaction() as book:
            find = "SELECT 1 FROM sent WHERE run = ? AND kind = 'training'"
            return bool(book.execute(find, [run]).fetchone())

    def last_read(self, terms: str) -> LastRead | None:
        with self._transaction() as book:
            find = "SELECT digest, counts FROM readings WHERE terms = ?"
            row = book.execute(find, [terms]).fetchone()
        return LastRead(row[0], json.loads(row[1])) if row else None

    def note_read(self, terms: str, read: LastRead) -> None:
        with self._transaction() as book:
            entry = (terms, read.digest, json.dumps(read.counts))
            book.execute("REPLACE INTO readings VALUES (?, ?, ?)", entry)

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return private_transaction(self.state / FILE_NAME, "the site's log", FORMAT, _TABLES)
