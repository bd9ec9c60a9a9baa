"""SPSS's own files, whose columns already have names and types."""

from flclassificationdata.readers.tables.statistical import read_statistical
from flclassificationdata.readers.tables.table import Table


def read_spss(
    data: bytes, source: str, labelled: list[str] | None = None
) -> tuple[Table, list[str]]:
    """The table, and its columns whose codes read as their labels: those `labelled`, if given."""
    table = read_statistical(data, source, "spss", len(data), None, labelled)
    return table, [name for name, book in table.codebooks.items() if book["named"]]
