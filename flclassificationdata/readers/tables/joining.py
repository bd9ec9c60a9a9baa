"""Several files as one table, and what their names say about their sites."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from pathlib import PurePath

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, shared_start, value_key
from flclassificationdata.readers.tables.codebooks import in_common
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.readers.tables.table import Table, to_array, to_cells
from flclassificationdata.rows import Array

_ENDINGS = re.compile(r"(?<=[^/])(\.[a-z]\w*)?(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def site_names(files: Sequence[str]) -> list[str]:
    """Each name without its ending, and without the words that all begin or end with."""
    stems = [_ENDINGS.sub("", name, count=1) for name in files]
    parts = [re.split(r"([-_./ ]+)", stem) for stem in stems]  # words, and the marks between
    words = [[word.casefold() for word in own[::2]] for own in parts]
    spare = min(map(len, words)) - 1
    start = min(shared_start(words), spare)
    end = min(shared_start([own[::-1] for own in words]), spare - start)
    names = ["".join(own[2 * start : len(own) - 2 * end]) for own in parts]
    names = names if all(map(value_key, names)) else stems
    seen: dict[str, str] = {}
    for file, name in zip(files, names, strict=True):
        if (first := seen.setdefault(value_key(name), file)) != file:
            raise InputError(
                f"{first} and {file} would both be the site '{name}'. Rename or remove one, or "
                "list the others in data.files."
            )
    return names


def joined(source: str, tables: Sequence[Table]) -> Table:
    """The rows of all tables, with columns matched by name. A column that one lacks is empty."""
    spelled: dict[str, str] = {}
    for table in tables:
        spelled |= {header_key(n): n for n in table.columns if header_key(n) not in spelled}
    codebooks = {}
    coded = (n for table in tables for n in table.codebooks if table.spelling(n))
    for name in dict.fromkeys(spelled[header_key(n)] for n in coded):
        tables, codebooks[name] = in_common(tables, name)
    starts = [0, *accumulate(max(table.lines) for table in tables[:-1])]
    placed = list(zip(starts, tables, strict=True))
    lines = [start + line for start, table in placed for line in table.lines]
    arrays, blanked = [], {}
    for name in spelled.values():
        parts = [t.array(name) if t.spelling(name) else np.full(len(t), np.nan) for t in tables]
        array, words = _one_column(parts)
        arrays.append(array)
        blanked[name] = {lines[row]: word for row, word in words.items()} | {
            start + line: word
            for start, table in placed
            for line, word in table.blanked.get(table.spelling(name) or "", {}).items()
        }
    return Table(
        source,
        list(spelled.values()),
        arrays,
        lines,
        skipped=dict(sum((Counter(table.skipped) for table in tables), Counter())),
        notes=[f"{PurePath(t.source).name}: {note}" for t in tables for note in t.notes],
        blanked=blanked,
        files={
            start + inner: file
            for start, table in placed
            for inner, file in (table.files or {0: table.source}).items()
        },
        codebooks={name: book for name, book in codebooks.items() if book},
    )


def lacking(tables: Sequence[Table], names: Sequence[str]) -> dict[str, str]:
    """For each of these columns that some tables lack, those tables' names."""
    found = {n: [PurePath(t.source).name for t in tables if not t.spelling(n)] for n in names}
    return {name: listed(files, 5) for name, files in found.items() if files}


def _one_column(parts: list[Array]) -> tuple[Array, dict[int, str]]:
    """The column, and by row the words that are gaps: alone, a file with only "?" has text."""
    if all(part.dtype != object for part in parts):
        return np.concatenate(parts), {}
    cells = [cell for part in parts for cell in to_cells(part)]
    gaps = {row: c for row, c in enumerate(cells) if isinstance(c, str) and is_missing(c)}
    texts = sum(isinstance(cell, str) for cell in cells)
    if len(cells) - cells.count(None) - texts <= texts - len(gaps):
        return to_array(cells), {}
    return to_array([None if row in gaps else cell for row, cell in enumerate(cells)]), gaps
