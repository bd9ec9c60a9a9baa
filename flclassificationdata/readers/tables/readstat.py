"""The ReadStat library, run in a process of its own, since a damaged file can crash it."""

import io
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers import limits

_PROGRAM_BYTES = 150 << 20  # of Python with NumPy and pandas
_COPY_BYTES = 20  # for each cell, in the library's frame and on its way back
_FEW_CELLS = 1_000_000  # as Python's lists, which spares the import of pandas


def parse(
    data: bytes, function: str, source: str, packed: int, rows: int, encoding: str | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """By pyreadstat's `function`: its metadata, and the columns. ValueError says what is damaged.

    A column is an array of floats, or for text the different texts and each row's position among
    them. `packed` is the size on disk, and `rows` the most that a file may hold if it does not say.
    """
    request = pickle.dumps((data, function, source, packed, rows, encoding))
    root = str(Path(__file__).parents[3])
    program = (
        f"import runpy, sys; sys.path.append({root!r}); runpy.run_path({__file__!r})['_serve']()"
    )
    with subprocess.Popen(
        [sys.executable, "-P", "-c", program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    ) as process:
        room = _PROGRAM_BYTES + 2 * (len(data) + limits.most_expanded(packed))
        done, outgrown = threading.Event(), threading.Event()
        watch = threading.Thread(target=_watch, args=(process, room, done, outgrown))
        watch.start()
        try:
            reply, complaint = process.communicate(request)
        finally:
            done.set()
            watch.join()
            process.kill()
    if outgrown.is_set():
        raise InputError(
            f"{source}: its text expands to more than {limits.EXPANSION_RATIO} times the file's "
            "size, which is the limit. If it is not damaged, drop its columns of long text."
        )
    if process.returncode:
        raise ValueError(complaint.decode(errors="replace").strip()[-200:] or "its parser crashed")
    result: tuple[dict[str, Any], dict[str, Any]] | Exception = pickle.loads(reply)
    if isinstance(result, Exception):
        raise result
    return result


def _watch(process: Any, room: int, done: threading.Event, outgrown: threading.Event) -> None:
    """No header tells how much text a file holds: many cells may point to one long text."""
    import psutil

    with suppress(psutil.Error):
        while not done.wait(0.02):
            if psutil.Process(process.pid).memory_info().rss > room:
                outgrown.set()
                process.kill()


def _serve() -> None:
    import pyreadstat

    data, function, *rest = pickle.load(sys.stdin.buffer)
    result: object
    try:
        result = _parse(data, getattr(pyreadstat, function), *rest)
    except InputError as error:
        result = error
    except UnicodeError:
        result = UnicodeError()
    except Exception as error:  # pyreadstat passes on whatever its conversions raise
        result = ValueError(str(error) or type(error).__name__)
    pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)


def _parse(
    data: bytes, read: Callable[..., Any], source: str, packed: int, rows: int, encoding: str | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    options = {"encoding": encoding, "disable_datetime_conversion": True}
    declared = {"user_missing": True} if read.__name__ == "read_sav" else {}
    _, head = read(io.BytesIO(data), metadataonly=True, output_format="dict", **options, **declared)
    rows = head.number_rows or rows
    cells = rows * head.number_columns
    limits.check_cells(rows, head.number_columns, packed, source, _COPY_BYTES * cells)
    form = "dict" if cells <= _FEW_CELLS else "pandas"
    table, meta = read(io.BytesIO(data), output_format=form, **options)
    columns: dict[str, Any] = {}
    for name in meta.column_names:
        values, kind = table[name], meta.readstat_variable_types[name]
        if kind == "string":
            texts: dict[str, int] = {}
            places = [texts.setdefault(v if isinstance(v, str) else "", len(texts)) for v in values]
            columns[name] = list(texts), np.array(places, np.int64)
        else:
            columns[name] = np.asarray(values, np.float32 if kind == "float" else np.float64)
    return vars(meta) | {"missing_ranges": head.missing_ranges}, columns
