"""Tables that come from Python, as pandas frames. A frame is read as the text of its CSV."""

import csv
import hashlib
import io
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from flclassificationdata.errors import InputError
from flclassificationdata.names import column_name
from flclassificationdata.readers.limits import check_width
from flclassificationdata.readers.tables.conversion import typed_table
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.grid import CELL_END, Grid
from flclassificationdata.readers.tables.numbers import is_number
from flclassificationdata.readers.tables.table import Table, check_distinct
from flclassificationdata.storage.files import write_file

SOURCE = "the frame"


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With text for names. An index that has a name becomes a column, and any other is dropped."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"a path or a pandas DataFrame is needed, not a {type(frame).__name__}")
    if frame.empty:
        raise InputError(f"{SOURCE} is empty.")
    check_width(frame.shape[1], SOURCE)
    names = [column_name(name) or f"column {n}" for n, name in enumerate(frame.columns, 1)]
    levels = {
        column_name(name): frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name is not None and column_name(name) not in names
    }
    check_distinct([*levels, *names], SOURCE)
    body = frame.set_axis(names, axis=1).reset_index(drop=True)
    return pd.concat([pd.DataFrame(levels), body], axis=1) if levels else body


def read_frame(frame: pd.DataFrame) -> Table:
    """Every row, empty ones too, numbered from 0 as by `iloc`."""
    frame = flat(frame)
    csv.field_size_limit(2**31 - 1)  # the default refuses a long mail in one cell
    text = _text(frame, header=False).replace(CELL_END, "")
    rows = [CELL_END.join(cells) for cells in csv.reader(io.StringIO(text, newline=None))]
    grid = Grid.of_text(rows, np.arange(len(frame)))
    return settled(typed_table(SOURCE, grid, dict(enumerate(frame.columns)), ".", None))


def as_csv(frame: pd.DataFrame) -> tuple[bytes, list[str] | None]:
    """The file, and its `data.header` if the names are numbers that would pass for a row."""
    frame = flat(frame)
    numbers = [name for name in frame.columns if is_number(name)]
    counted = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
    named = counted or 2 * len(numbers) < frame.shape[1]
    content = _text(frame, header=named).encode(errors="backslashreplace")
    return content, None if named else list(frame.columns)


def save_table(content: bytes, folder: Path, name: str = "frame.csv") -> tuple[Path, bool]:
    """A file named after its content, so that it replaces none, and whether it is new."""
    stem, suffix = f"{Path(name).stem}-{hashlib.sha256(content).hexdigest()[:8]}", Path(name).suffix
    paths = (folder / f"{stem}{f'-{number}' if number else ''}{suffix}" for number in count())
    try:
        path = next(path for path in paths if not path.exists() or path.read_bytes() == content)
        if is_new := not path.exists():
            write_file(path, content, private=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return path, is_new


def _text(frame: pd.DataFrame, *, header: bool) -> str:
    return frame.to_csv(index=False, header=header, lineterminator="\r\n")
