"""How a model's training tables were written. A saved model keeps it, to read new ones alike."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from flclassificationdata.features.columns import Column
from flclassificationdata.readers.tables.table import Codebook, Table


@dataclass(frozen=True)
class Written:
    """What is empty is not known: a model of an earlier release, or of real sites, has none."""

    encodings: list[str] = field(default_factory=list)
    mark: str | None = None  # the decimal mark, if the numbers proved one
    units: dict[str, str] = field(default_factory=dict)  # by column, a sign such as % or €
    codebooks: dict[str, Codebook] = field(default_factory=dict)
    width: int = 0  # of the array x, whose columns go by their places

    @classmethod
    def of(cls, table: Table) -> Self:
        from flclassificationdata.readers.tables.units import sign_of

        units = {name: sign for name in table.columns if (sign := sign_of(table, name))}
        mark = min(table.marks) if len(table.marks) == 1 else None
        return cls(list(table.encodings), mark, units, dict(table.codebooks), array_width(table))

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value}

    def of_columns(self, columns: Sequence[Column]) -> Self:
        """Without the other columns, whose value labels may be the names of persons."""
        names = {column.name for column in columns}
        return replace(
            self,
            units={name: sign for name, sign in self.units.items() if name in names},
            codebooks={name: book for name, book in self.codebooks.items() if name in names},
        )

    def without_rows(self, columns: Sequence[Column], stated: Sequence[str]) -> "Written":
        """For a private model: the `stated` encodings, and the files' codes for a missing number.

        One row can prove a decimal mark, bear the only sign or accent, or add a value label.
        """
        from flclassificationdata.readers.tables.codebooks import withheld

        numbers = [column for column in columns if column.categories is None]
        books = {name: withheld(book) for name, book in self.of_columns(numbers).codebooks.items()}
        kept = {n: book for n, book in books.items() if book and (book["gaps"] or book["ranges"])}
        return Written(list(stated), codebooks=kept, width=self.width)


def array_width(table: Table) -> int:
    """How many columns x0, x1 and so on the table begins with."""
    return next((k for k, name in enumerate(table.columns) if name != f"x{k}"), len(table.columns))
