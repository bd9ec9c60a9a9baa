"""Choosing a table's reader by the file's content, since files get renamed."""

from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.tables.delimited import read_delimited
from flclassificationdata.tables.parquet import read_parquet
from flclassificationdata.tables.table import Table
from flclassificationdata.tables.workbook import read_workbook

# With .xls and .ods, so that they get a message about tables and not about mail.
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".parquet", ".pq", ".xls", ".ods")


def read_table(path: Path, verbatim: str | None = None) -> Table:
    """Read CSV, TSV, xlsx or Parquet. What is ambiguous raises InputError.

    Text in the column named `verbatim` stays text: as ids, "1.10" and "1.1" are two people.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if data.startswith(b"\xd0\xcf\x11\xe0") or path.suffix.lower() == ".ods":
        raise InputError(
            f"{path}: .xls, .ods and password-protected workbooks are not read. "
            "Save it as xlsx or CSV."
        )
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, str(path), verbatim)
    if data.startswith(b"PAR1") and b"\0" in data:
        return read_parquet(data, str(path))
    return read_delimited(data, str(path), verbatim)
