"""A site's record of the masked sums that it took part in: one SQLite file, beside its key.

A run is a study on the site's data as it stands, and both are kept as digests.
`rosters` has the one roster for which each round of a run is answered.
`nonces` has the nonce of each first contact, and the last round masked with it.
Every mask depends on that nonce, so a site that loses this file cannot repeat a mask either.
"""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.errors import RefusalError, RunError
from flsuite.system.files.sqlite import private_transaction

FORMAT = 2
FILE_NAME = "sums.sqlite"
_NONCES = "nonces (nonce TEXT PRIMARY KEY, round INTEGER)"
_TABLES = (
    "rosters (study TEXT, data TEXT, round INTEGER, roster TEXT, PRIMARY KEY (study, round, data))",
    _NONCES,
)
_ASK_ANEW = "only a new run can ask again, so change a key of the study, if only `deadline`"


@dataclass(frozen=True)
class Sum:
    study: str
    data: str
    round: int
    roster: str


@dataclass(frozen=True)
class SumsRecord:
    path: Path
    shares_noise: bool

    def new_nonce(self) -> str:
        """Earlier ones stay good, so that a second start of a run cannot break the first."""
        with self._transaction() as book:
            book.execute("INSERT INTO nonces VALUES (?, NULL)", [nonce := secrets.token_hex(16)])
        return nonce

    def knows(self, study: str) -> bool:
        with self._transaction() as book:
            return bool(book.execute("SELECT 1 FROM rosters WHERE study = ?", [study]).fetchone())

    def enter(self, own: Sum, nonce: str) -> None:
        """Record that the site masks this round, for this roster. It is on disk on return."""
        with self._transaction() as book:
            self._keep_to_one_sum(book, own)
            last = book.execute("SELECT round FROM nonces WHERE nonce = ?", [nonce]).fetchone()
            if last is None:
                raise RunError("its state has changed since the run began")
            if last[0] is not None and own.round <= last[0]:
                raise RefusalError(f"round {own.round} comes too late: a mask is used only once")
            book.execute("UPDATE nonces SET round = ? WHERE nonce = ?", (own.round, nonce))

    def _keep_to_one_sum(self, book: sqlite3.Connection, own: Sum) -> None:
        """Sites whose data is unchanged repeat their stored answers, with the same noise.

        So a second sum would show what has changed here, under this site's shares of noise alone.
        """
        entry = (own.study, own.data, own.round, own.roster)
        book.execute("INSERT OR IGNORE INTO rosters VALUES (?, ?, ?, ?)", entry)
        find = "SELECT data, roster FROM rosters WHERE study = ? AND round = ?"
        by_data = dict(book.execute(find, (own.study, own.round)))
        if by_data[own.data] != own.roster:
            raise RefusalError(
                f"round {own.round} was answered for other sites, and two sums would give a site's "
                f"answer away; {_ASK_ANEW}"
            )
        if self.shares_noise and len(by_data) > 1:
            raise RefusalError(
                f"round {own.round} was answered before this site's data changed, and under shared "
                f"noise two sums would give the change away; {_ASK_ANEW}"
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with private_transaction(self.path, "the record of sums", FORMAT, _TABLES) as book:
            if book.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
                book.execute("DROP TABLE contacts")  # a run that goes on is given new nonces
                book.execute(f"CREATE TABLE {_NONCES}")
                book.execute(f"PRAGMA user_version = {FORMAT}")
            yield book
