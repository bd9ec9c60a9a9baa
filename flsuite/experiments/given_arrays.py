"""Arrays and frames from Python. They are saved in the results folder, and run from there."""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.arrays import NAMES, checked
from flclassificationdata.storage.files import make_private


def is_array(value: object) -> bool:
    """Also a pandas column, a tensor or a sparse matrix."""
    return bool(getattr(value, "ndim", 0))


def arrays_in(data: Any, label: Any, site: Any) -> Mapping[str, Any] | None:
    """From `(x, y)`, `(x, y, site)`, a mapping of those, or `x` beside the other two."""
    beside = {name: own for name, own in [("y", label), ("site", site)] if np.ndim(own)}
    if isinstance(data, Mapping):
        return {**data, **beside}
    if isinstance(data, tuple | list) and len(data) in (2, 3) and is_array(data[0]):
        is_frames = all(hasattr(each, "columns") for each in data)
        return None if is_frames else dict(zip(NAMES, data, strict=False)) | beside
    is_plain_frame = hasattr(data, "iloc") and not any(map(is_array, beside.values()))
    return {"x": data} | beside if is_array(data) and not is_plain_frame else None


@contextmanager
def saved(content: bytes, out: Path, name: str) -> Iterator[Path]:
    """As a file in `out`, whose name is made from `name`. Bad input takes the file back."""
    from flclassificationdata.readers.tables.frames import save_table

    had_folder = out.exists()
    path, is_new = save_table(content, out, name)
    make_private(path)  # an earlier release may have saved the same rows
    try:
        yield path
    except InputError:
        if is_new:
            path.unlink()
        if not had_folder:
            with suppress(OSError):
                out.rmdir()
        raise


@contextmanager
def saved_frame(frame: Any, out: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Its file, and the study keys that reading it needs."""
    from flclassificationdata.readers.tables.frames import as_csv

    content, header = as_csv(frame)
    with saved(content, out, "frame.csv") as path:
        yield path, {"data.header": header} if header else {}


@contextmanager
def saved_arrays(given: Mapping[str, Any], out: Path) -> Iterator[Path]:
    if hasattr(given.get("x"), "columns"):
        raise InputError(
            "as x, a frame would lose its column names. Put the labels into it, as in "
            "compare(frame.assign(label=y), ...), or give frame.to_numpy()"
        )
    arrays = checked("the data", given)
    if arrays.y is None:
        raise InputError("x needs its labels: give (x, y), or (x, y, site)")
    named: dict[str, Any] = {n: own for n in NAMES if (own := getattr(arrays, n)) is not None}
    np.savez(content := io.BytesIO(), allow_pickle=False, **named)
    with saved(content.getvalue(), out, "arrays.npz") as path:
        yield path


def without_arrays(keys: Mapping[str, Any], out: Path, stack: ExitStack) -> dict[str, Any]:
    """A study's keys, with a `data.path` in the place of a frame, or of the arrays."""
    table = keys.get("data")
    if not isinstance(table, Mapping) or "x" not in table:
        table = {}
    flat = {**keys, **{f"data.{key}": value for key, value in table.items()}}
    if "data.x" not in flat:
        return dict(keys)
    if table:
        del flat["data"]
    if "data.path" in flat:
        raise InputError("data.x and data.path both say where the data are. Remove one.")
    keys = {name: f"data.{name}" for name in NAMES}
    if hasattr(flat["data.x"], "columns") and not any(
        np.ndim(flat.get(keys[n], 0)) for n in NAMES[1:]
    ):
        path, own_keys = stack.enter_context(saved_frame(flat.pop("data.x"), out))
        return own_keys | flat | {"data.path": path.resolve()}
    given = {name: flat.pop(key) for name, key in keys.items() if np.ndim(flat.get(key, 0))}
    return flat | {"data.path": stack.enter_context(saved_arrays(given, out)).resolve()}
