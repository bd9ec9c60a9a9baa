"""`analyses/` in a results folder: a CSV file for each analysis, and no stale one."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file
from flsuite.report.analyses import record_of, rows
from flsuite.report.outputs.csv_files import csv_text
from flsuite.store.results import Results

FOLDER = "analyses"
# Those beside the estimates have folders, since an analysis may have any name.
KINDS = {"": rows.estimates, "sites/": rows.of_sites, "tests/": rows.tests}
_WRITTEN = ".written.json"


def write_analyses(results: Results) -> None:
    record = record_of(results)
    files = {
        f"{place}{own.name}.csv": csv_text(found[0], found).encode(errors="backslashreplace")
        for own in (record.analyses if record else ())
        for place, rows_of in KINDS.items()
        if (found := rows_of(own.table))
    }
    replace_files(results.folder / FOLDER, files)


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write these, and remove those of the last time, unless someone has changed them since."""
    digests = {name: _digest(content) for name, content in files.items()}
    try:
        for name, digest in _last_written(folder).items():
            if name not in files:
                _remove(folder, folder / name, digest)
        for name, content in files.items():
            write_file(folder / name, content)
        if files:
            write_file(folder / _WRITTEN, json.dumps(digests).encode())
        elif (folder / _WRITTEN).is_file():
            (folder / _WRITTEN).unlink()
            _remove_if_empty(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error


def _last_written(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _WRITTEN).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _remove(folder: Path, path: Path, digest: str) -> None:
    """A results folder may come from anyone, so its list has no say outside it."""
    is_inside = path.resolve().is_relative_to(folder.resolve())
    if is_inside and path.is_file() and _digest(path.read_bytes()) == digest:
        path.unlink()
        for parent in path.relative_to(folder).parents[:-1]:
            _remove_if_empty(folder / parent)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
