"""A site's copy of a model reads new rows in that site's own names, codes and units."""

from collections.abc import Sequence
from dataclasses import replace

from flclassificationdata.features.columns import Column
from flclassificationdata.own.mends import Reading
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import Verbatim
from flsuite.prediction.inputs import Note


class Mending:
    """For the `needed` columns. Only a model that has mends imports what applies them."""

    def __init__(
        self, reading: Reading, needed: Sequence[str], columns: Sequence[Column], note: Note
    ) -> None:
        self.mends = reading.changing(needed)
        self.own_names = [reading.mend(name).name or name for name in needed]
        self._codes = {column.name: column.missing for column in columns}
        self._note: Note | None = note

    @property
    def verbatim(self) -> Verbatim:
        if not self.mends:
            return None
        from flclassificationdata.own.site.mending import left_as_text

        return left_as_text(self.mends)

    def applied(self, table: Table) -> Table:
        """Says what it does the first time."""
        if not self.mends:
            return table
        from flclassificationdata.own.site.mending import mended

        if self._note:
            done = "; ".join(f"'{name}' is {mend.described()}" for name, mend in self.mends.items())
            self._note(f"This copy of the model reads tables as its site writes them: {done}.")
            self._note = None
        own = set(map(table.spelling, self.mends))  # whose cells the mends replace
        return replace(
            mended(table, self.mends, self._codes),
            doubts={name: doubt for name, doubt in table.doubts.items() if name not in own},
            units={name: sign for name, sign in table.units.items() if name not in own},
            codebooks={name: book for name, book in table.codebooks.items() if name not in own},
        )
