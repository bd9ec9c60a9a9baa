"""Where an unfinished run stands: one SQLite file in its folder, written after every exchange.

`rounds` has each finished round, as in `run.json`. `head` has one row: the last exchange, the rest
of the history as JSON, and the server's arrays as safetensors. A write that fails is rolled back.

An in-process experiment writes only every few seconds, and when it fails. If its sites keep
ledgers, those are in the same file, outside the results, and are committed with it. So a kill
undoes whole rounds, of which nothing has left the process, and their noise may be drawn again.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors.numpy import load, save

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Arrays
from flsuite.classifier import State
from flsuite.server.history import History
from flsuite.site.ledger import database
from flsuite.store.ledgers import drop_journal, journal_of
from flsuite.store.records import Round
from flsuite.system.files.sqlite import Journal

FORMAT = 1
FILE_NAME = "checkpoint.sqlite"
_TABLES = (
    "rounds (round INTEGER PRIMARY KEY, record TEXT)",
    "head (id INTEGER PRIMARY KEY, exchange INTEGER, data TEXT, history TEXT, arrays BLOB)",
)
_EVERY_S = 2.0


class _Unwritten(NamedTuple):
    """An exchange as it ended. The next one changes no round but the last."""

    number: int
    rest: str
    arrays: Arrays
    rounds: int
    last_round: str


class Checkpoint:
    def __init__(
        self, folder: Path, digests: dict[str, str], *, durable: bool, in_process: bool = False
    ) -> None:
        """`digests` identify each site's rows. A `durable` write also outlives a power cut.

        A site answers each private question once, so a private run must never fall back behind a
        question that it has sent. Other runs can do a few rounds again, and spare the disk's wait.
        """
        if in_process and durable and (path := journal_of(folder)):
            self._journal = Journal(path, database.FORMAT, database.TABLES + _TABLES, durable)
        else:
            self._journal = Journal(folder / FILE_NAME, FORMAT, _TABLES, durable)
            in_process &= not durable
        self.path, self._digests, self._in_process = self._journal.path, digests, in_process
        self._unwritten: _Unwritten | None = None
        self._rounds: list[Round] = []
        self._written, self._committed = 0, time.monotonic()

    def __enter__(self) -> Self:
        Journal.shared = self._journal if self._in_process else None
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """All noise is on the disk before a record or a model tells of it."""
        Journal.shared = None
        try:
            if self._in_process and (self._journal.durable or (failure and self._unwritten)):
                self._commit()
        except RunError:
            for last in self._rounds[-1:]:  # its scores may have come after the last commit
                last.scores = None
            raise
        finally:
            if self._in_process and self._journal.durable:  # later rounds may get new noise
                del self._rounds[self._written :]
            self._journal.close()

    def save(self, number: int, state: State, history: History) -> None:
        arrays = {
            f"{part}/{name}": np.array(array, order="C")
            for part, named in vars(state).items()
            for name, array in named.items()
        }
        self._rounds = rounds = history.rounds
        last = rounds[-1].model_dump_json() if rounds else ""
        self._unwritten = _Unwritten(number, history.rest(), arrays, len(rounds), last)
        if not self._in_process or time.monotonic() > self._committed + _EVERY_S:
            self._commit()

    def restore(self, history: History) -> tuple[int, State] | None:
        """The last exchange and the state after it, if there was one. Fills the history."""
        self._rounds = history.rounds
        if self._in_process and not self.path.exists():
            return None
        with self._guard(), self._journal.opened() as book:
            head = book.execute("SELECT exchange, data, history, arrays FROM head").fetchone()
            rounds = book.execute("SELECT record FROM rounds ORDER BY round").fetchall()
        if head is None:
            return None
        number, data, rest, block = head
        before, now = json.loads(data), self._digests
        if changed := [site for site in before.keys() & now.keys() if before[site] != now[site]]:
            raise RunError(
                f"the data of {', '.join(sorted(changed))} has changed since this run began: "
                f"put it back, or delete {self.path} to start afresh"
            )
        self._digests, self._written = before | now, len(rounds)
        history.resume(number, [Round.model_validate_json(text) for (text,) in rounds], rest)
        state = State({}, {})
        for key, array in load(block).items():
            part, _, name = key.partition("/")
            getattr(state, part)[name] = array
        return number, state

    def _commit(self) -> None:
        with self._guard(), self._journal.opened() as book:
            if own := self._unwritten:
                changed = self._rounds[max(self._written - 1, 0) : own.rounds]
                texts = [*(entry.model_dump_json() for entry in changed[:-1]), own.last_round]
                rounds = zip((entry.round for entry in changed), texts, strict=False)
                book.executemany("REPLACE INTO rounds VALUES (?, ?)", rounds)
                head = own.number, json.dumps(self._digests), own.rest, save(own.arrays)
                book.execute("REPLACE INTO head VALUES (0, ?, ?, ?, ?)", head)
            book.commit()
        self._written = own.rounds if own else self._written
        self._unwritten, self._committed = None, time.monotonic()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RunError(f"cannot keep the checkpoint {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise RunError(f"{self.path} is damaged: delete it to start afresh") from error


def remove(folder: Path, *, private: bool) -> None:
    """Of a complete run. A private one keeps its journal, and so is never redone with new noise."""
    (folder / FILE_NAME).unlink(missing_ok=True)
    if not private:
        drop_journal(folder)
