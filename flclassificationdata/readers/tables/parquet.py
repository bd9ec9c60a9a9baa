"""Parquet files, whose columns already have names and types."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from flclassificationdata.errors import InputError
from flclassificationdata.names import tidy_header
from flclassificationdata.readers.limits import check_cells, most_expanded
from flclassificationdata.readers.tables.table import (
    EXACT,
    Cell,
    Table,
    check_distinct,
    to_cell,
    to_cells,
)
from flclassificationdata.readers.tables.typed import date_cells, of_distinct, of_numbers
from flclassificationdata.rows import Array

_SHORT = 100  # bytes. A category takes no more room for standing in many rows; a text is read anew
_TEXT_COPIES = 2  # Arrow's and Python's
_VALUE_BYTES = 300  # while a date, an id or a text becomes one of Python's objects
_HASH_BYTES = 100  # for each row, while Arrow finds the different values
_LEAST_BATCH = 16
_BLOCK_CELLS = 1_000_000
_LONG = 10**12  # below it, a decimal's many digits are those of a measurement or a quotient
_IN_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError, OverflowError)


def read_parquet(
    stream: IO[bytes], source: str, encoding: str | None, packed: int, *, whole: bool = True
) -> Iterator[Table]:
    """The table's blocks, or one if it is read `whole`. `packed` is the size on disk."""
    try:
        file, end = _File(stream, source, packed), 1
        names = [tidy_header(name) or f"column {n}" for n, name in enumerate(file.names, 1)]
        check_distinct(names, source)
        for stored in file.blocks(whole=whole):
            arrays = [_array(stored.pop(name), name, file, encoding) for name in file.names]
            lines = range(end, end := end + (len(arrays[0]) if names else 0))
            yield Table(source, names, arrays, list(lines))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{source}: not a readable Parquet file ({error})") from error


def stated_size(data: bytes) -> tuple[int, int]:
    """The rows and columns that the footer states. A damaged file has none."""
    from pyarrow import parquet

    try:
        footer = parquet.read_metadata(pa.BufferReader(data))
    except _DAMAGE:
        return 0, 0
    return footer.num_rows, footer.num_columns


class _File:
    """Refuses by the footer what is too large, and counts its text while it reads."""

    def __init__(self, stream: IO[bytes], source: str, packed: int) -> None:
        from pyarrow import parquet

        self.source, self.packed, self.text = source, packed, 0
        footer = parquet.read_metadata(stream)
        groups = list(map(footer.row_group, range(footer.num_row_groups)))
        self.rows = max(footer.num_rows, sum(group.num_rows for group in groups))
        self.width = footer.num_columns
        self.count()
        schema = footer.schema.to_arrow_schema()
        for field in schema:
            if pa.types.is_nested(getattr(field.type, "storage_type", field.type)):
                raise InputError(
                    f"{source}: column {field.name!r} holds {field.type}. "
                    "Drop it, or spread it over columns of single values."
                )
        check_distinct(schema.names, source)
        # Without pandas' row numbers.
        self.names = [n for n in schema.names if not re.fullmatch(r"__index_level_\d+__", n)]
        described = (schema.pandas_metadata or {}).get("columns", [])
        self.factors = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
        # A text stored as its difference from the last may be as long as all bytes of its chunk.
        self.longest: dict[str, int] = {}
        texts, unpacked = [], 0
        for position, name in enumerate(schema.names):
            column = footer.schema.column(position)
            unpacked += self.rows * column.length * (column.length > 8)
            if column.physical_type == "BYTE_ARRAY":
                chunks = [group.column(position) for group in groups]
                sizes = [chunk.total_uncompressed_size for chunk in chunks]
                unpacked += sum(sizes)
                if any("DELTA" in way for chunk in chunks for way in chunk.encodings):
                    self.longest[name] = max(1, *sizes)
                else:
                    texts.append(name)
        check_cells(self.rows, self.width, packed, source, _TEXT_COPIES * unpacked)
        self.file = parquet.ParquetFile(
            stream, metadata=footer, read_dictionary=texts, pre_buffer=False, buffer_size=1 << 16
        )

    def blocks(self, *, whole: bool) -> Iterator[dict[str, Any]]:
        """The columns of some rows at a time. Those that are counted in batches come whole."""
        names, size = (
            [n for n in self.names if n not in self.longest],
            _BLOCK_CELLS // max(self.width, 1),
        )
        if whole or self.longest or self.rows <= size:
            yield self._columns(self.file.read(names, use_threads=False))
            return
        for batch in self.file.iter_batches(size, columns=names, use_threads=False):
            self.text = 0
            yield self._columns(pa.Table.from_batches([batch]))

    def _columns(self, read: Any) -> dict[str, Any]:
        columns = dict(zip(read.column_names, read.columns, strict=True))
        for chunk in (chunk for column in columns.values() for chunk in column.chunks):
            if pa.types.is_dictionary(chunk.type) and _is_text(chunk.type.value_type):
                self._count_text(pc.binary_length(chunk.dictionary).take(chunk.indices))
        for name in self.longest.keys() & set(self.names):
            size = max(_LEAST_BATCH, most_expanded(self.packed) // self.longest[name])
            chunks = []
            for batch in self.file.iter_batches(size, columns=[name]):
                chunks.append(batch[0])
                self.count(batch.nbytes)
            columns[name] = pa.chunked_array(chunks, self.file.schema_arrow.field(name).type)
        if len({len(columns[name]) for name in self.names}) > 1:
            raise ValueError("its columns differ in length")
        return {name: columns[name] for name in self.names}

    def _count_text(self, lengths: Any) -> None:
        self.count(pc.sum(lengths.filter(pc.greater(lengths, _SHORT))).as_py() or 0)

    def count(self, text: int = 0, passing: int = 0) -> None:
        """Adds bytes to the table's size. Those `passing` are needed only for the next step."""
        self.text += text
        check_cells(self.rows, self.width, self.packed, self.source, self.text + passing)


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _array(column: Any, name: str, file: _File, encoding: str | None) -> Array:
    """A factor's numbers become text, so that they stay categories."""
    kind, is_factor = column.type, name in file.factors
    if isinstance(kind, pa.BaseExtensionType):  # a UUID, or a period of pandas
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        kind = column.type
    if pa.types.is_null(kind):
        return np.full(len(column), np.nan)
    if not is_factor and (numbers := _numbers(column)) is not None:
        return numbers
    if pa.types.is_decimal(kind):
        column = column.cast(pa.decimal256(kind.precision, kind.scale))  # which can be hashed
    if not (pa.types.is_dictionary(kind) or pa.types.is_boolean(kind)):
        file.count(passing=_HASH_BYTES * len(column))
    encoded = column.dictionary_encode().unify_dictionaries().combine_chunks()
    used = encoded.indices.dictionary_encode()  # a block comes with the values of others too
    file.count(_VALUE_BYTES * len(used.dictionary))
    cells = _cells(encoded.dictionary.take(used.dictionary), encoding)
    if is_factor or pa.types.is_dictionary(kind):
        cells = [None if cell is None else str(cell) for cell in cells]
    return of_distinct(cells, used.indices.cast(pa.int64()).fill_null(-1).to_numpy())


def _numbers(column: Any) -> Array | None:
    """None for other types, and for whole numbers that float64 would round."""
    kind = column.type
    if pa.types.is_floating(kind):
        return of_numbers(column.to_numpy(zero_copy_only=False))
    if not (pa.types.is_integer(kind) or pa.types.is_duration(kind)):
        return None
    whole = column.cast(pa.int64()) if pa.types.is_duration(kind) else column
    numbers: Array = whole.to_numpy(zero_copy_only=False).astype(np.float64)
    if pa.types.is_duration(kind):
        return numbers / _IN_A_SECOND[kind.unit]
    return None if (np.abs(numbers) >= EXACT).any() else numbers


def _cells(values: Any, encoding: str | None) -> list[Cell]:
    kind = values.type
    if pa.types.is_date32(kind):
        return date_cells(values.cast(pa.int32()).to_numpy().astype(np.int64), "D")
    if pa.types.is_timestamp(kind):
        local = pc.local_timestamp(values).cast(pa.int64()).to_numpy()
        cells = date_cells(local, kind.unit)
        if kind.tz is None:
            return cells
        shifts = (local - values.cast(pa.int64()).to_numpy()) / _IN_A_SECOND[kind.unit] // 60
        return [_zoned(str(cell), int(shift)) for cell, shift in zip(cells, shifts, strict=True)]
    if pa.types.is_time(kind):
        return [re.sub(r"\.0*$", "", text) for text in values.cast(pa.string()).to_pylist()]
    if pa.types.is_fixed_size_binary(kind):
        return [value.hex() for value in values.to_pylist()]
    if (numbers := _numbers(values)) is not None:
        return to_cells(numbers)
    return [_cell(value, encoding) for value in values.to_pylist()]


def _cell(value: Any, encoding: str | None) -> Cell:
    if isinstance(value, bytes):
        value = value.decode(encoding or "utf-8", "backslashreplace")
    cell = to_cell(value)
    if isinstance(value, Decimal) and abs(value) >= _LONG and Decimal(str(cell)) != value:
        return str(value)  # an id, which float64 would not tell from the next
    return cell


def _zoned(text: str, minutes: int) -> str:
    hours, rest = divmod(abs(minutes), 60)
    return f"{text}{'' if ' ' in text else ' 00:00:00'}{'+-'[minutes < 0]}{hours:02}:{rest:02}"
