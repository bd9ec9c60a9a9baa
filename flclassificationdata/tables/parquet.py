"""Parquet files, whose columns already have names and types."""

import re

from flclassificationdata.charsets import decode
from flclassificationdata.errors import InputError
from flclassificationdata.names import tidy_header
from flclassificationdata.tables.table import Cell, Table, check_distinct, to_cell


def read_parquet(data: bytes, source: str) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    names: list[str] = []
    columns: list[list[Cell]] = []
    try:
        stored = parquet.ParquetFile(pa.BufferReader(data)).read()
        for name, column in zip(stored.column_names, stored.columns, strict=True):
            if re.fullmatch(r"__index_level_\d+__", name):  # pandas' row numbers
                continue
            if pa.types.is_nested(column.type):
                raise InputError(
                    f"{source}: column {name!r} holds {column.type}. "
                    "Drop it, or spread it over columns of single values."
                )
            if pa.types.is_float32(column.type):  # so that 0.1 is not 0.10000000149
                column = column.cast(pa.string()).cast(pa.float64())
            names.append(tidy_header(name))
            columns.append(
                [to_cell(decode(v)[0] if isinstance(v, bytes) else v) for v in column.to_pylist()]
            )
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source}: not a readable Parquet file ({error})") from error
    check_distinct(names, source)
    rows = [list(row) for row in zip(*columns, strict=True)]
    return Table(source, names, rows, list(range(1, len(rows) + 1)))
