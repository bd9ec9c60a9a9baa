"""Which sites the server asks for each sum under pairwise masks.

A site answers a round for one roster only. So each round's sites are on disk before any is asked,
in one SQLite file in the run's folder, and a run that is resumed keeps to them. Where the sites'
ledgers are in the run's journal, the rosters are too.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from flclassificationdata.errors import RunError
from flsuite.system.files.sqlite import Journal, begin

FORMAT = 1
FILE_NAME = "rosters.sqlite"
_TABLE = "rosters (round INTEGER PRIMARY KEY, sites TEXT)"


class Rosters:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._has_file = self.path.exists()
        self._misses: Counter[str] = Counter()  # by site, in a row
        self._out_until: dict[str, int] = {}

    def choose(self, number: int, present: Sequence[str], least: int) -> list[str]:
        """The round's sites. It has none, as yet, if fewer than `least` are present."""
        sites = [site for site in present if site not in self._out_until]
        if len(sites) < least:  # the sum needs those that were lost, so they get another try
            sites = list(present)
        try:
            with self._transaction() as book:
                if len(sites) >= least:
                    entry = (number, json.dumps(sites))
                    book.execute("INSERT OR IGNORE INTO rosters VALUES (?, ?)", entry)
                row = book.execute("SELECT sites FROM rosters WHERE round = ?", [number]).fetchone()
        except sqlite3.Error as error:
            raise RunError(f"cannot keep the rosters {self.path}: {error}") from error
        return json.loads(row[0]) if row else []

    def note(self, number: int, roster: Collection[str], replied: Collection[str]) -> None:
        """A lost site sits out one round, twice as many each time in a row, and until it replies.

        So a site that is gone costs one round, and one that keeps failing costs few.
        """
        for site in replied:
            if site in roster:
                del self._misses[site]
            if site in roster or number >= self._out_until.get(site, number):
                self._out_until.pop(site, None)
        for site in set(roster).difference(replied):
            self._out_until[site] = number + 2 ** self._misses[site]
            self._misses[site] += 1

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if Journal.shared and not self._has_file:
            with Journal.shared.opened() as book:
                book.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE}")
                yield book
        else:
            with closing(sqlite3.connect(self.path)) as book, book:
                book.execute("PRAGMA synchronous = EXTRA")
                begin(book, self.path, FORMAT, [_TABLE])
                yield book
