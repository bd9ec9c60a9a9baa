"""One table that Spark, Hive, Dask or Arrow wrote as a folder of parts."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, tidy_header
from flclassificationdata.readers.tables.table import (
    REPEATED_HEADER,
    Cell,
    Table,
    to_array,
    to_cell,
)
from flclassificationdata.storage.files import is_hidden
from flclassificationdata.storage.walk import walk

_PARQUET = r"\.(parquet|pq)"
_ENDING = rf"({_PARQUET}|\.[ct]sv(\.(gz|bz2|xz))?|\.(orc|avro))"  # the last two, to be named
_TABLE = re.compile(rf".+{_ENDING}", re.IGNORECASE)
# A person may name two sites' files part-1.csv and part-2.csv, but gives none five digits.
_PART = re.compile(
    rf"part-([mr]-)?\d{{5,}}(-[\w-]+)?(\.c\d+)?(\.\w+)?{_ENDING}"
    r"|(run-[\w-]+-)?part-([mr]-)?\d{5,}|00\d{4}_\d(_copy_\d+)?"  # of Glue, Hadoop and Hive
    rf"|(part[-.]\d+|[0-9a-f]{{32}}(-\d+)?)(\.\w+)?{_PARQUET}"
)
_PARTITION = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_NOTES = re.compile(r"(read.?me|licen[cs]e)(\.txt)?|[^=]+\.(md|pdf|toml)", re.IGNORECASE)
_EMPTY = "__HIVE_DEFAULT_PARTITION__"
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)


def parts_of(folder: Path) -> list[str]:
    """The parts' paths within the folder. None are given if it holds anything but one table."""
    try:
        if not folder.is_dir() or not _begins_as_parts(folder):
            return []
        leaves = [leaf for leaf in walk(folder, maildirs=False) if not leaf.skipped]
        parts = []
        for leaf in leaves:
            if any(map(_is_bookkeeping, [*leaf.folders, leaf.entry.name])):
                continue
            name = leaf.entry.name
            is_part = _PART.fullmatch(name) or (leaf.folders and _TABLE.fullmatch(name))
            if not (is_part and all(map(_PARTITION.fullmatch, leaf.folders))):
                return []
            if leaf.entry.stat().st_size:
                parts.append("/".join([*leaf.folders, name]))
    except OSError:  # whoever reads the folder will say what is wrong
        return []
    if parts and (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose parts may hold rows that were changed or deleted. "
            "Write it as plain Parquet or CSV."
        )
    if parts and any(file.is_file() for file in (folder / "_temporary").rglob("part-*")):
        raise InputError(
            f"{folder} has parts in _temporary, so the job that wrote it has not finished and "
            "rows may be missing. Write it again, or remove that folder."
        )
    return sorted(parts, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def read_text_parts(
    folder: Path,
    parts: Sequence[str],
    contents: Sequence[bytes],
    read: Callable[[list[bytes]], Table],
) -> Table:
    """As one text, so that a column has one type however its rows fell into the parts."""
    texts = [data if data[-1:] in b"\n" else data + b"\n" for data in contents]
    starts = [0, *accumulate(text.count(b"\n") for text in texts[:-1])]
    files = {start: str(folder / part) for start, part in zip(starts, parts, strict=True)}

    def in_part(place: re.Match[str]) -> str:
        start = max(start for start in starts if start < int(place[1]))
        return f"{files[start]}, line {int(place[1]) - start}"

    try:
        table = read([b"".join(texts)])
    except InputError as error:
        message = re.sub(rf"^{re.escape(str(folder))}, line ([1-9]\d*)", in_part, str(error))
        raise InputError(message) from error
    skipped = {why: n for why, n in table.skipped.items() if why != REPEATED_HEADER}
    sizes = np.bincount(np.searchsorted(starts, table.lines) - 1, minlength=len(parts))
    return with_partitions(replace(table, files=files, skipped=skipped), parts, sizes.tolist())


def with_partitions(table: Table, parts: Sequence[str], sizes: Sequence[int]) -> Table:
    """With a column for each NAME=VALUE in the parts' paths. `sizes` counts each part's rows."""
    folders = (filter(_PARTITION.fullmatch, PurePosixPath(part).parts[:-1]) for part in parts)
    paths = [dict(map(_partition, own)) for own in folders]
    for part, own in zip(parts, paths, strict=True):
        if list(map(header_key, own)) != list(map(header_key, paths[0])):
            raise InputError(
                f"{table.source}: {parts[0]} and {part} are partitioned by different columns, so "
                "they may be of two exports. Write the table again to an empty folder."
            )
    for position, name in enumerate(paths[0]):
        cells = [list(own.values())[position] for own in paths]
        if all(cell is None or _NUMBER.fullmatch(str(cell)) for cell in cells):
            cells = [cell and to_cell(float(cell)) for cell in cells]
        array = np.repeat(to_array(cells), sizes)
        if not table.spelling(name):
            table = replace(table, columns=[*table.columns, name], arrays=[*table.arrays, array])
            continue
        # Polars keeps the column in the parts too.
        pairs = set(zip(table.column(name), np.repeat(np.array(cells, object), sizes), strict=True))
        if not len(pairs) == len(dict(pairs)) == len({outer for _, outer in pairs}):
            raise InputError(
                f"{table.source}: '{name}' names its folders, and is also a column with other "
                "values. Rename one."
            )
    return table


def _partition(folder: str) -> tuple[str, Cell]:
    name, _, value = folder.partition("=")
    return tidy_header(unquote(name)), None if value == _EMPTY else to_cell(unquote(value))


def _begins_as_parts(folder: Path) -> bool:
    """Spares a walk through a tree of mail or pictures."""
    with os.scandir(folder) as entries:
        names = (entry.name for entry in entries if not _is_bookkeeping(entry.name))
        return all(_PART.fullmatch(name) or _PARTITION.fullmatch(name) for name in names)


def _is_bookkeeping(name: str) -> bool:
    """As _SUCCESS, _metadata, the checksums, and notes that a person has put beside the parts."""
    is_own = name.startswith("_") and "=" not in name and not _TABLE.fullmatch(name)
    return is_hidden(name) or is_own or bool(_NOTES.fullmatch(name))
