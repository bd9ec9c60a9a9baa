"""Where an unfinished run stands: one SQLite file in its folder, written after every exchange.

`rounds` has each finished round, as in `run.json`. `head` has one row: the last exchange, the rest
of the history as JSON, and the server's arrays as safetensors. A write that fails is rolled back.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from flclassificationdata.errors import RunError
from flsuite.classifier import State
from flsuite.server.history import History
from flsuite.store.records import Round
from flsuite.system.files.sqlite import begin

FORMAT = 1
FILE_NAME = "checkpoint.sqlite"
_TABLES = (
    "rounds (round INTEGER PRIMARY KEY, record TEXT)",
    "head (id INTEGER PRIMARY KEY, exchange INTEGER, data TEXT, history TEXT, arrays BLOB)",
)


class Checkpoint:
    def __init__(self, folder: Path, digests: dict[str, str], *, durable: bool) -> None:
        """`digests` identify each site's rows. A `durable` write also outlives a power cut.

        A site answers each private question once, so a private run must never fall back behind a
        question that it has sent. Other runs can do a few rounds again, and spare the disk's wait.
        """
        self.path, self._digests = folder / FILE_NAME, digests
        with self._guard(), ExitStack() as on_failure:
            self._book = book = sqlite3.connect(self.path, timeout=0)
            on_failure.callback(book.close)  # or a file that is refused would stay locked
            book.execute("PRAGMA locking_mode = EXCLUSIVE")  # held until it is closed
            book.execute("PRAGMA journal_mode = WAL")
            book.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with book:
                begin(book, self.path, FORMAT, _TABLES)
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._book.close()

    def save(self, number: int, state: State, history: History) -> None:
        arrays = {
            f"{part}/{name}": np.asarray(array, order="C")
            for part, named in vars(state).items()
            for name, array in named.items()
        }
        head = (number, json.dumps(self._digests), history.rest(), save(arrays))
        # An exchange changes no round but the last two.
        rounds = [(entry.round, entry.model_dump_json()) for entry in history.rounds[-2:]]
        with self._guard(), self._book as book:
            book.executemany("REPLACE INTO rounds VALUES (?, ?)", rounds)
            book.execute("REPLACE INTO head VALUES (0, ?, ?, ?, ?)", head)

    def restore(self, history: History) -> tuple[int, State] | None:
        """The last exchange and the state after it, if there was one. Fills the history."""
        with self._guard():
            head = self._book.execute("SELECT exchange, data, history, arrays FROM head").fetchone()
            rounds = self._book.execute("SELECT record FROM rounds ORDER BY round").fetchall()
        if head is None:
            return None
        number, data, rest, block = head
        before, now = json.loads(data), self._digests
        if changed := [site for site in before.keys() & now.keys() if before[site] != now[site]]:
            raise RunError(
                f"the data of {', '.join(sorted(changed))} has changed since this run began: "
                f"put it back, or delete {self.path} to start afresh"
            )
        self._digests = before | now
        history.resume(number, [Round.model_validate_json(text) for (text,) in rounds], rest)
        state = State({}, {})
        for key, array in load(block).items():
            part, _, name = key.partition("/")
            getattr(state, part)[name] = array
        return number, state

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RunError(f"cannot keep the checkpoint {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise RunError(f"{self.path} is damaged: delete it to start afresh") from error
