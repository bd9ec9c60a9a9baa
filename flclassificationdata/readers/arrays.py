"""NumPy's files and arrays: `x`, `y` and perhaps `site`. Nothing is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed
from flclassificationdata.readers.limits import check_cells, check_expansion, check_width
from flclassificationdata.readers.tables.table import EXACT, Table, to_array, to_cell
from flclassificationdata.rows import Array

NAMES = ("x", "y", "site")
IN_MEMORY = "the array"
_DAMAGE = (EOFError, RuntimeError, SyntaxError, zipfile.BadZipFile, zlib.error, tokenize.TokenError)
_IMAGE_BYTES = 1000  # for its name, label and hash, beside its values


@dataclass(frozen=True, eq=False)
class ArrayFile:
    source: str
    x: Array  # numbers: (rows, columns), or an image for each row
    y: Array | None  # (rows,)
    site: Array | None
    notes: list[str]

    @property
    def are_images(self) -> bool:
        return self.x.ndim > 2

    def table(self) -> Table:
        """The columns `x0`, `x1` and so on, then `y` and `site`. Rows count from 0."""
        if self.are_images:
            raise InputError(f"{self.source}: x has the shape {self.x.shape}, so it is no table.")
        check_width(self.x.shape[1], self.source)
        columns = {f"x{number}": values for number, values in enumerate(self.x.T)}
        columns |= {n: own for n, own in [("y", self.y), ("site", self.site)] if own is not None}
        arrays, lines = list(map(_column, columns.values())), list(range(len(self.x)))
        return Table(self.source, list(columns), arrays, lines, notes=self.notes)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") and path.is_file()


def holds_image_arrays(path: Path) -> bool:
    return is_array_file(path) and len(shape_in(path)) > 2


def shape_in(path: Path) -> tuple[int, ...]:
    """Of `x`, from the headers alone. They must claim no more than the file holds, or may."""
    with _reading(path), path.open("rb") as file:
        packed = path.stat().st_size
        if file.peek(2).startswith(b"PK"):
            with zipfile.ZipFile(file) as archive:
                members = {own.filename.removesuffix(".npy"): own for own in archive.infolist()}
                headers = {
                    "x" if len(members) == 1 else key: _header(archive.open(own), own.file_size)
                    for name, own in members.items()
                    if (key := header_key(name)) in NAMES or len(members) == 1
                }
        else:
            headers = {"x": _header(file, packed)}
    shape, kind = headers.get("x", ((), np.dtype(np.uint8)))
    size = sum(math.prod(sides) * own.itemsize for sides, own in headers.values())
    if len(shape) == 2:
        check_cells(*shape, packed, str(path))
    elif shape:  # all but bytes are copied as float32
        size += shape[0] * _IMAGE_BYTES + (kind != np.uint8) * 4 * math.prod(shape)
    check_expansion(size, packed, str(path))
    return shape


def _header(file: IO[bytes], size: int) -> tuple[tuple[int, ...], np.dtype[Any]]:
    npy = np.lib.format
    is_first = npy.read_magic(file) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    if min(shape, default=0) < 0 or (
        math.prod(shape) * kind.itemsize > size and not kind.hasobject
    ):
        raise OverflowError(
            f"a header announces the shape {shape}, which its {size:,} bytes cannot hold"
        )
    return shape, kind


def read_arrays(path: Path) -> ArrayFile:
    """A file with one array holds `x`."""
    shape_in(path)
    with _reading(path), path.open("rb") as file:
        stored = np.load(file, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return checked(str(path), {"x": stored})
        return checked(str(path), {"x": stored[stored.files[0]]} if len(stored) == 1 else stored)


def read_labelled(path: Path) -> ArrayFile:
    if (arrays := read_arrays(path)).y is None:
        raise InputError(
            f"{path} has no array named y, for the labels. Save the data as in "
            "numpy.savez(FILE, x=rows, y=labels)."
        )
    return arrays


def checked(source: str, given: Mapping[str, Any]) -> ArrayFile:
    """From whatever NumPy can take for an array. Only the three are fetched from `given`."""
    spelled = {header_key(str(name)): name for name in given}
    if "x" not in spelled:
        raise InputError(
            f"{source} has no array named x: it has {listed(list(map(str, given))) or 'none'}. "
            "Save the data as in numpy.savez(FILE, x=rows, y=labels)."
        )
    if len(spelled) < len(given):
        raise InputError(f"{source}: two arrays' names differ only by case. Keep one.")
    x, notes = _numbers(source, given[spelled["x"]]), []
    y, site = (
        _names(source, name, given[spelled[name]], len(x)) if name in spelled else None
        for name in NAMES[1:]
    )
    if unread := [str(name) for key, name in spelled.items() if key not in NAMES]:
        notes.append(f"Only the arrays x, y and site are read, and not {listed(unread, 10)}.")
    return ArrayFile(source, x, y, site, notes)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OverflowError as error:
        raise InputError(f"{path}: damaged, or too large: {error}.") from error
    except (*_DAMAGE, OSError, ValueError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not read, since that could run code. "
                "Save numbers or text, as in y.astype(str)."
            ) from error
        reason = getattr(error, "strerror", None) or "damaged, or not a NumPy file"
        raise InputError(f"{path}: {reason}.") from error


def _numbers(source: str, given: Any) -> Array:
    try:
        x = np.asarray(given.toarray() if sparse.issparse(given) else given)
        x = x.astype(np.float64) if x.dtype == object else x
    except (ValueError, TypeError) as error:
        raise InputError(f"{source}: x must hold numbers, in rows of one shape.") from error
    if x.dtype.kind not in "biuf":
        raise InputError(f"{source}: x must hold real numbers, not {x.dtype.name}.")
    if x.ndim < 2 or not x.size:
        raise InputError(
            f"{source}: x has the shape {x.shape}. It needs a row of numbers, or an image, for "
            "each example."
        )
    return x


def _names(source: str, name: str, given: Any, rows: int) -> Array:
    """Labels or sites. They may also stand in one column, or be one-hot."""
    values = np.asarray(given)
    if values.dtype == object:
        from pandas import isna

        values = np.where(isna(values), "", values.astype(str))
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    if name == "site" and not values.ndim:
        values = np.full(rows, values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "biuf":
        marks = values == 1
        if (marks == (values != 0)).all() and (marks.sum(axis=1) == 1).all():
            values = marks.argmax(axis=1)
    if values.shape != (rows,):
        raise InputError(
            f"{source}: {name} has the shape {values.shape}, and needs one value for each of "
            f"the {rows:,} rows of x."
        )
    return values


def _column(values: Array) -> Array:
    if values.dtype.kind == "f" and not np.isinf(values).any():
        # By way of its digits, so that a float32's 0.1 is not 0.10000000149.
        if values.itemsize < 8:
            distinct, places = np.unique(values, return_inverse=True)
            values = distinct.astype(str).astype(np.float64)[places]
        return np.asarray(values, np.float64) + 0.0
    if values.dtype.kind in "iu" and -EXACT < values.min() <= values.max() < EXACT:
        return values.astype(np.float64)
    distinct, places = np.unique(values, return_inverse=True)
    return np.asarray(to_array(list(map(to_cell, distinct.tolist())))[places])
