"""A site's own account of its privacy budget: one SQLite file, which outlives every process.

`runs` has the (epsilon, delta) that each run was granted, charged in full at its first question.
Before format 4 it also had the `split`: the settings that decided the run's held-out rows.
`digests` has the whole digest of the first run of each name, since a server can find two studies
for one name. Any later one is entered under its name and its digest, and is charged for itself.
`answers` has each spent round with a digest of its question, written before any row is read. Its
answer is NULL until it is drawn, is stored before it is sent, and is empty once it is discarded.
`memories` has what a site carried out of its last two rounds, if its classifier remembers.
`periods` has the days whose rows a run read, if it read only some.
`approvals` has the approval under which a real site was charged for each run.
Arrays are stored as safetensors, and were NumPy's archives before format 5.
"""

import hashlib
import io
import json
import math
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load, save

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Arrays
from flsuite.classifier import Question
from flsuite.site.ledger.growth import Period, most_on_one_row
from flsuite.system.files.sqlite import private_transaction

FORMAT = 5
TABLES = (
    "runs (run TEXT PRIMARY KEY, epsilon REAL NOT NULL, delta REAL NOT NULL, split TEXT)",
    "answers (run TEXT, round INTEGER, question TEXT, answer BLOB, PRIMARY KEY (run, round))",
    "memories (run TEXT, round INTEGER, arrays BLOB, PRIMARY KEY (run, round))",
    "digests (run TEXT PRIMARY KEY, digest TEXT)",
    "periods (run TEXT PRIMARY KEY, time TEXT, since TEXT, before TEXT)",
    "approvals (run TEXT PRIMARY KEY, approval TEXT)",
)
_LARGE = 100_000  # bytes; a larger answer is kept for two rounds, which is enough to resume a run
_ARCHIVE = (b"PK\3\4", b"PK\5\6")  # how a zip file begins, and an empty one
_ASK_ANEW = "only a new run, with a budget of its own, can ask again"
_ROUNDING = 1 + 1e-12  # ten runs of 0.1 fit a budget of 1


@dataclass(frozen=True)
class Budget:
    epsilon: float  # infinite where no bound holds
    delta: float

    def exceeds(self, limit: "Budget") -> bool:
        return self.epsilon > limit.epsilon * _ROUNDING or self.delta > limit.delta * _ROUNDING


class Allowance(NamedTuple):
    """What the runs under one approval may spend together."""

    approval: str
    budget: Budget


class EarlierRun(NamedTuple):
    run: str
    digest: str | None
    last_round: int | None
    hashed: bool  # whether a hash of each row decided if it was held out
    rows: str | None  # the digest of a real site's rows


@dataclass(frozen=True)
class Ledger:
    path: Path
    run: str
    rounds: range  # the questions that the run's budget pays for, once each
    budget: Budget
    lifetime: Budget | None
    digest: str = ""  # of the run, whose name holds only the start of it
    period: Period | None = None  # if a unit of privacy has one day, and the run reads only some
    allowance: Allowance | None = None

    def answer(
        self,
        question: Question,
        draw: Callable[[], Arrays],
        memory: Arrays | None = None,
        roster: str = "",
    ) -> Arrays:
        """The one answer that this round ever gets. `draw` runs only if there is none yet.

        The round is spent on its question before `draw` runs. If that fails or is killed, no noisy
        value has left the site, so this question may be drawn again, but no other.

        The site's `memory`, as `draw` leaves it, is stored with the answer. An answer for one
        `roster` is never given for another: two sums would give it away.
        """
        if question.round not in self.rounds:
            raise RefusalError(f"the run's privacy budget is spent after round {self.rounds[-1]}")
        digest = _digest(question, roster)
        find = "SELECT question, answer FROM answers WHERE run = ? AND round = ?"
        with self._transaction() as book:
            self._charge(book)
            key = self._entry(book), question.round
            book.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, NULL)", (*key, digest))
            spent_on, stored = book.execute(find, key).fetchone()
        # An answer that was given without masks has all of its noise, and can go into any sum.
        if spent_on not in (digest, _digest(question, "")):
            raise RefusalError(
                f"the privacy budget of round {question.round} is spent, on another question or "
                f"for other sites; {_ASK_ANEW}"
            )
        if stored is None:
            drawn = _to_bytes(draw())
            with self._transaction() as book:
                self._store(book, question.round, drawn, memory)
                _, stored = book.execute(find, key).fetchone()
        if not stored:
            raise RefusalError(
                f"the privacy budget of round {question.round} is spent, and its answer was too "
                f"large to keep; {_ASK_ANEW}"
            )
        return _from_bytes(stored)

    def answered(self, number: int) -> Arrays:
        """The answer that this round has got, if it is still kept."""
        find = "SELECT answer FROM answers WHERE run = ? AND round = ?"
        with self._transaction() as book:
            stored = book.execute(find, (self._entry(book), number)).fetchone()
        return _from_bytes(stored[0]) if stored and stored[0] else {}

    def recall(self, number: int) -> Arrays:
        """The site's memory as it stood before that round."""
        find = "SELECT arrays FROM memories WHERE run = ? AND round < ? ORDER BY round DESC"
        with self._transaction() as book:
            stored = book.execute(find, (self._entry(book), number)).fetchone()
        return _from_bytes(stored[0]) if stored else {}

    def remember(self, number: int, memory: Arrays) -> None:
        """For a round with no noise, whose answer need not be stored."""
        with self._transaction() as book:
            self._remember(book, number, memory)

    def _store(
        self, book: sqlite3.Connection, number: int, answer: bytes, memory: Arrays | None
    ) -> None:
        """If a retry overtook this call, its answer stands."""
        run = self._entry(book)
        fill = "UPDATE answers SET answer = ? WHERE run = ? AND round = ? AND answer IS NULL"
        if book.execute(fill, (answer, run, number)).rowcount and memory:
            self._remember(book, number, memory)
        if len(answer) > _LARGE:
            old = (
                "UPDATE answers SET answer = x'' WHERE run = ? AND round < ? AND length(answer) > ?"
            )
            book.execute(old, (run, number - 1, _LARGE))

    def _remember(self, book: sqlite3.Connection, number: int, memory: Arrays) -> None:
        """The memory before it stays too, since the server may ask this round again."""
        before = "SELECT max(round) FROM memories WHERE run = :run AND round < :round"
        stale = f"DELETE FROM memories WHERE run = :run AND round IS NOT ({before})"
        run = self._entry(book)
        book.execute(stale, {"run": run, "round": number})
        book.execute("INSERT INTO memories VALUES (?, ?, ?)", (run, number, _to_bytes(memory)))

    def _entry(self, book: sqlite3.Connection) -> str:
        """What this run is entered under. Another run of its name must change nothing for it.

        A name depends on the rows. So a server that had two studies share a name on the rows that
        it guessed would learn from a refusal, with no noise, that its guess was right.
        """
        book.execute("INSERT OR IGNORE INTO digests VALUES (?, ?)", (self.run, self.digest))
        (first,) = book.execute("SELECT digest FROM digests WHERE run = ?", [self.run]).fetchone()
        return self.run if first == self.digest else f"{self.run} {self.digest}"

    def _charge(self, book: sqlite3.Connection) -> bool:
        """Whether the run is new. Runs add up by basic composition, however each was chosen."""
        run = self._entry(book)
        own = (run, self.budget.epsilon, self.budget.delta)
        if not book.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, NULL)", own).rowcount:
            return False
        if self.period:
            book.execute("INSERT INTO periods VALUES (?, ?, ?, ?)", (run, *self.period))
        if self.allowance and self.budget.epsilon < math.inf:
            book.execute("INSERT INTO approvals VALUES (?, ?)", (run, self.allowance.approval))
            if _spent_under(book, self.allowance.approval).exceeds(self.allowance.budget):
                raise RefusalError("the budget of its approval is spent")
        if (limit := self.lifetime) and (total := _spent(book)).exceeds(limit):
            raise RefusalError(
                f"this run would bring the site to epsilon {total.epsilon:g} and delta "
                f"{total.delta:g}, past its lifetime budget of {limit.epsilon:g} and "
                f"{limit.delta:g}"
            )
        return True

    def _transaction(self) -> AbstractContextManager[sqlite3.Connection]:
        return _transaction(self.path)


def cost_of(runs: Sequence[Ledger]) -> float:
    """The epsilon that these runs of one site would add, if it can pay. Nothing is charged."""
    if not runs:
        return 0
    with _transaction(runs[0].path) as book:
        cost = sum(run.budget.epsilon for run in runs if run._charge(book))
        book.rollback()
    return cost


def balance(path: Path) -> tuple[dict[str, Budget], Budget]:
    """Each run's charge, oldest first, and the most on one row. The ledger stays as it is."""
    if not path.exists():
        return {}, Budget(0, 0)
    with _transaction(path) as book:
        rows = book.execute("SELECT run, epsilon, delta FROM runs ORDER BY rowid").fetchall()
        most = _spent(book)
        book.rollback()
    return {run: Budget(*cost) for run, *cost in rows}, most


def spent_under(path: Path, approval: str) -> Budget:
    with _transaction(path) as book:
        return _spent_under(book, approval)


def earlier_runs(path: Path) -> list[EarlierRun]:
    """Those that were charged before format 4."""
    find = (
        "SELECT run, digest, (SELECT max(round) FROM answers WHERE answers.run = runs.run), split "
        "FROM runs LEFT JOIN digests USING (run) WHERE split NOT NULL"
    )
    with _transaction(path) as book:
        rows = book.execute(find).fetchall()
    return [EarlierRun(run, digest, last, *_split_in(text)) for run, digest, last, text in rows]


def _split_in(sentence: str) -> tuple[bool, str | None]:
    """Those formats stored a split in words, which are read here and nowhere else."""
    found = re.fullmatch(r"seed \d+ and (\{.*\}) of the data (\w+) at .*", sentence, re.DOTALL)
    return (json.loads(found[1]).get("holdout") == "hashed", found[2]) if found else (False, None)


def _spent_under(book: sqlite3.Connection, approval: str) -> Budget:
    charged = "runs JOIN approvals USING (run) WHERE approval = ?"
    return Budget(
        *book.execute(f"SELECT total(epsilon), total(delta) FROM {charged}", [approval]).fetchone()
    )


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    with private_transaction(path, "the privacy ledger", FORMAT, TABLES) as book:
        if book.execute("PRAGMA user_version").fetchone()[0] < FORMAT:  # which only lacks tables
            for table in TABLES:
                book.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            book.execute(f"PRAGMA user_version = {FORMAT}")
        yield book


def _spent(book: sqlite3.Connection) -> Budget:
    """The most that the runs have cost any one row."""
    periods = {run: Period(*period) for run, *period in book.execute("SELECT * FROM periods")}
    runs = book.execute("SELECT run, epsilon, delta FROM runs").fetchall()
    return Budget(*(most_on_one_row((run[k], periods.get(run[0])) for run in runs) for k in (1, 2)))


def _digest(question: Question, roster: str) -> str:
    digest = hashlib.sha256(roster.encode())
    for name, array in sorted(question.arrays.items()):
        digest.update(repr((name, array.dtype.str, array.shape)).encode() + array.tobytes())
    return digest.hexdigest()


def _to_bytes(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def _from_bytes(block: bytes) -> Arrays:
    if block.startswith(_ARCHIVE):
        return dict(np.load(io.BytesIO(block), allow_pickle=False))
    return load(block)
