"""A site's own account of its privacy budget: one SQLite file, which outlives every process.

`runs` has the (epsilon, delta) that each run was granted, charged in full at its first question,
and the settings that decided its held-out rows.
`answers` has each noisy answer, stored before it is sent, with a digest of its question.
"""

import hashlib
import io
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flsuite.classifier import Arrays, Question
from flsuite.databases import begin
from flsuite.protocol import RefusalError

FORMAT = 1
_TABLES = (
    "runs (run TEXT PRIMARY KEY, epsilon REAL NOT NULL, delta REAL NOT NULL, split TEXT)",
    "answers (run TEXT, round INTEGER, question TEXT, answer BLOB, PRIMARY KEY (run, round))",
)
_ROUNDING = 1 + 1e-12  # ten runs of 0.1 fit a budget of 1

_log = logging.getLogger("flwr")


@dataclass(frozen=True)
class Budget:
    epsilon: float  # infinite where no bound holds
    delta: float


@dataclass(frozen=True)
class Ledger:
    path: Path
    run: str
    rounds: range  # the questions that the run's budget pays for, once each
    budget: Budget
    lifetime: Budget | None
    split: str  # what decides which rows are held out

    def open(self) -> None:
        """Charge the run to the site, if that has not been done yet."""
        with self._transaction() as book:
            self._charge(book)

    def answer(self, question: Question, draw: Callable[[], Arrays]) -> Arrays:
        """The one answer that this round ever gets. `draw` runs only if there is none yet."""
        if question.round not in self.rounds:
            raise RefusalError(f"the run's privacy budget is spent after round {self.rounds[-1]}")
        key = (self.run, question.round)
        find = "SELECT question, answer FROM answers WHERE run = ? AND round = ?"
        with self._transaction() as book:
            self._charge(book)
            stored = book.execute(find, key).fetchone()
        if stored is None:
            entry = (*key, _digest(question), _to_bytes(draw()))
            with self._transaction() as book:  # if a retry overtook this call, its answer stands
                book.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", entry)
                stored = book.execute(find, key).fetchone()
        if stored[0] != _digest(question):
            raise RefusalError(
                f"the privacy budget of round {question.round} is spent, on another question; "
                "only a new run, with a budget of its own, can ask again"
            )
        return dict(np.load(io.BytesIO(stored[1]), allow_pickle=False))

    def _charge(self, book: sqlite3.Connection) -> None:
        """Runs add up by basic composition, which holds however each run's budget was chosen."""
        own = (self.run, self.budget.epsilon, self.budget.delta, self.split)
        is_new = book.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?)", own).rowcount
        epsilon, delta = book.execute("SELECT sum(epsilon), sum(delta) FROM runs").fetchone()
        if not is_new or (limit := self.lifetime) is None:
            return
        # Scores on held-out rows are exact, so a row that one run protects may never be among them.
        if other := book.execute(
            "SELECT split FROM runs WHERE split != ?", [self.split]
        ).fetchone():
            _log.error("this site keeps to the split with %s", other[0])  # it holds a hash of rows
            raise RefusalError(
                "a site with a lifetime budget keeps to one split: its name, its rows, the seed "
                "and the data keys must be those of its first run, which its log names"
            )
        if max(epsilon / limit.epsilon, delta / limit.delta) > _ROUNDING:
            raise RefusalError(
                f"this run would bring the site to epsilon {epsilon:g} and delta {delta:g}, past "
                f"its lifetime budget of {limit.epsilon:g} and {limit.delta:g}"
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            with closing(sqlite3.connect(self.path, timeout=60)) as book, book:
                begin(book, self.path, FORMAT, _TABLES)
                yield book
        except (OSError, sqlite3.Error) as error:
            raise RefusalError(f"cannot keep the privacy ledger {self.path}: {error}") from error


def _digest(question: Question) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(question.arrays.items()):
        digest.update(repr((name, array.dtype.str, array.shape)).encode() + array.tobytes())
    return digest.hexdigest()


def _to_bytes(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()
