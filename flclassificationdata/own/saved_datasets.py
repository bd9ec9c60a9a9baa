"""A data set as Hugging Face's `save_to_disk` writes it, which is the form of flwr-datasets'."""

import io
from pathlib import Path
from typing import Any

import pyarrow as pa

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.own import images
from flclassificationdata.own.tables import read_own_table
from flclassificationdata.readers.images.form import Packed
from flclassificationdata.readers.tables.parquet import read_parquet
from flclassificationdata.readers.tables.table import to_cell
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored
from flclassificationdata.storage.extras import from_extra


def is_saved_dataset(path: Path) -> bool:
    marks = ("dataset_dict.json",), ("dataset_info.json", "state.json")
    return any(all((path / name).is_file() for name in names) for names in marks)


def read_saved_dataset(path: Path, settings: DataSettings) -> Stored:
    """With a column of images it is images, and else a table."""
    from pyarrow import parquet

    images.refuse_keys(settings, ("files", "folders", "header"), f"{path} is a saved data set")
    datasets = from_extra("datasets", f"{path}, a Hugging Face data set,")
    try:
        loaded = datasets.load_from_disk(str(path.resolve()))
        parts = loaded if isinstance(loaded, dict) else {"train": loaded}
        table = pa.concat_tables(part.with_format("arrow")[:] for part in parts.values())
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        raise InputError(f"{path}: not a readable data set ({error}).") from error
    features = next(iter(parts.values())).features
    pictures = [name for name, kind in features.items() if isinstance(kind, datasets.Image)]
    classes = [name for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)]
    columns = {name: table[name] for name in table.column_names}
    for name in classes:  # -1 stands for no label
        names = dict(enumerate(features[name].names))
        columns[name] = pa.array(map(names.get, table[name].to_pylist()), pa.string())
    if not settings.label and len(classes) == 1:
        settings = settings.model_copy(update={"label": classes[0]})
    if pictures:
        rows = [(name, row) for name, part in parts.items() for row in range(len(part))]
        return _images(str(path), columns, pictures, rows, settings)
    parquet.write_table(pa.table(columns), content := io.BytesIO())
    read = next(read_parquet(content, str(path), settings.encoding_at(), content.tell())).filled()
    if len(parts) > 1:
        read.notes.append(f"The parts {listed(list(parts))} are pooled, and split anew.")
    return read_own_table(path, settings, table=read)


def _images(
    source: str,
    columns: dict[str, Any],
    pictures: list[str],
    rows: list[tuple[str, int]],
    settings: DataSettings,
) -> Stored:
    def cells(key: str, name: str) -> list[object]:
        if name not in columns or name in pictures:
            others = listed([name for name in columns if name not in pictures])
            raise InputError(f"data.{key}: {source} has no column '{name}'. It has: {others}.")
        return list(map(to_cell, columns[name].to_pylist()))

    if len(pictures) > 1:
        raise InputError(f"{source} has several columns of images: {listed(pictures)}. Keep one.")
    labels = cells("label", settings.label or "label")
    sites = cells("site", settings.site) if settings.site else None
    names = [f"{part}:{row}" for part, row in rows]
    contents = [(cell or {}).get("bytes") or b"" for cell in columns[pictures[0]].to_pylist()]
    found, kept = images.decoded(source, list(map(Packed, names, contents)), names, settings)
    found.labels, found.parts = [labels[row] for row in kept], [rows[row][0] for row in kept]
    found.sites = sites and [sites[row] for row in kept]
    return images.stored(found, settings)
