"""The files of several sites, read alike: what one leaves open, the others settle."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError
from flclassificationdata.readers.decoding import Encoding, candidates
from flclassificationdata.readers.tables.content import content
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.lines import codec_of
from flclassificationdata.readers.tables.table import Table
from flclassificationdata.readers.tables.units import on_scale, sign_of
from flclassificationdata.rows import Array, Range

_MOST_WORDS = 100  # different ones, in a column of categories


def unless_unicode(path: Path, stated: str) -> str:
    """An encoding that was `stated` for many files does not garble one that is Unicode."""
    among = candidates([stated])
    if not (isinstance(among, tuple) and path.is_file()):
        return stated
    if (file := content(path)).kind or all(map(bytes.isascii, file)):
        return stated
    return found if (found := codec_of(file, among)).startswith("utf") else stated


def shared_encoding(tables: Sequence[Table], guessed: Sequence[bool]) -> Encoding:
    """The candidates for the files whose code page was `guessed`, by the surest of the files.

    None where no name or category has accents, so that nothing needs to match.
    """
    accented = [(table, words) for table in tables if (words := _accented(table))]
    doubtful = [table for table, own in zip(tables, guessed, strict=True) if own]
    if sure := [(table, words) for table, words in accented if table not in doubtful]:
        return candidates([], [word for _, words in sure for word in words])
    if not accented:
        return None
    return candidates(max(accented, key=lambda pair: len("".join(pair[1])))[0].encodings)


def with_one_mark(tables: Sequence[Table]) -> list[Table]:
    """With their doubts settled."""
    marks = frozenset[str]().union(*(table.marks for table in tables))
    read = []
    for table in tables:
        spans: dict[str, Range] = {}
        for name in table.doubts:
            sure = [t for t in tables if (own := t.spelling(name)) and own not in t.doubts]
            spans |= {name: span} if (span := _span([t.array(name) for t in sure])) else {}
        read.append(settled(table, min(marks) if len(marks) == 1 else None, spans))
    return read


def on_one_scale(tables: Sequence[Table], name: str, remedy: str) -> tuple[list[Table], str]:
    """The tables, and the column's unit sign in them. Bare numbers set the scale of percentages."""
    having = [table for table in tables if table.spelling(name)]
    signs = {table: sign_of(table, name) for table in having}
    bare = [table.array(name) for table in having if not signs[table]]
    span, usual = _span(bare), next(filter(None, signs.values()), "")
    if span and usual == "%":
        usual = ""
    read = []
    for table in tables:
        if signs.get(table) and (cells := table.array(name)).dtype != object:
            try:
                numbers, note = on_scale(
                    cells,
                    signs[table],
                    usual,
                    span,
                    name=name,
                    others="in the other files",
                    remedy=remedy,
                )
            except InputError as error:
                raise InputError(f"{table.source}: {error}") from None
            table = table.with_arrays({str(table.spelling(name)): numbers})
            table = replace(table, notes=[*table.notes, *filter(None, [note])])
        read.append(table)
    return read, usual


def _span(columns: Sequence[Array]) -> Range | None:
    """Of the numbers other than 0, less the outermost, which may be codes for gaps."""
    numbers = np.concatenate([[], *(own for own in columns if own.dtype != object)])
    if not len(numbers := numbers[np.abs(numbers) > 0]):
        return None
    low, high = np.percentile(numbers, [5, 95])
    return float(low - abs(low) / 2), float(high + abs(high))


def _accented(table: Table) -> list[str]:
    texts = (pd.unique(cells) for cells in table.arrays if cells.dtype == object)
    few = [cells for cells in texts if len(cells) <= min(_MOST_WORDS, max(len(table) / 2, 5))]
    words = [*table.columns, *(cell for cells in few for cell in cells)]
    return [word for word in words if isinstance(word, str) and not word.isascii()]
