"""Choosing the reader for a user's path."""

from collections.abc import Callable
from pathlib import Path

from flclassificationdata.features.trained import Trained
from flclassificationdata.names import header_key
from flclassificationdata.own import images
from flclassificationdata.own.dates import ARRIVAL
from flclassificationdata.own.mailboxes import read_mailboxes
from flclassificationdata.own.saved_datasets import is_saved_dataset, read_saved_dataset
from flclassificationdata.own.table_files import holds_tables
from flclassificationdata.own.tables import read_own_table
from flclassificationdata.own.variables import read_variables
from flclassificationdata.readers.arrays import holds_image_arrays, is_array_file, read_labelled
from flclassificationdata.readers.images.folders import is_image_folder
from flclassificationdata.readers.tables.recognition import is_table_folder, tables_in
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry, Stored


def read_any(
    path: Path,
    settings: DataSettings,
    trained: Trained | None,
    cached: Callable[[DataSettings], Entry],
) -> Stored:
    """`cached` reads the same path with other settings."""
    if settings.outcome == "none":
        return read_variables(path, settings)
    if is_saved_dataset(path):
        return read_saved_dataset(path, settings)
    if files := _array_files(path, settings):
        return _read_arrays(path, files, settings)
    tables = settings.files or (settings.label and is_table_folder(path, expected=True))
    if not tables and is_image_folder(path):
        return images.stored(images.from_folder(path, settings), settings)
    if holds_tables(path, settings):
        return read_own_table(path, settings, trained=trained)
    if header_key(settings.time or "") == header_key(ARRIVAL):  # which changes only the split
        entry = cached(settings.model_copy(update={"time": None}))
        return entry.meta, entry.arrays
    return read_mailboxes(path, settings)


def _array_files(path: Path, settings: DataSettings) -> list[Path]:
    """The file, or those of a folder that has no table and no subfolder."""
    files = [path / name for name in settings.files] if settings.files else [path]
    if path.is_dir() and not settings.files:
        tables, others = tables_in(path)
        files = [file for file in others if file.suffix.lower() == ".npz"]
        if tables or any(map(Path.is_dir, others)):
            return []
    return files if all(map(is_array_file, files)) else []


def _read_arrays(path: Path, files: list[Path], settings: DataSettings) -> Stored:
    if holds_image_arrays(files[0]) or "x" in (settings.as_is or ()):
        return images.stored(images.from_arrays(files, settings), settings)
    first = read_labelled(files[0])
    keys: dict[str, object] = {"label": settings.label or "y"}
    if first.site is not None:
        keys["site"] = settings.site or "site"
    if path.is_dir():
        keys["files"] = [file.relative_to(path).as_posix() for file in files]
    return read_own_table(path, settings.model_copy(update=keys))
