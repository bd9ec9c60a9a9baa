"""A prepared data set, cut up so that each party of a rehearsed deployment gets only its share.

A shard is a folder with `shard.json` and NumPy files. A site's holds its own rows. The server's
holds the encoder, and no rows. Shards last for one run, so their format has no version.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from flclassificationdata.features.encoders import Encoder
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.rows import Array, Rows, Schema, Sequences, from_arrays, pool, to_arrays
from flclassificationdata.splits.holdout import Split

_INDEX = "shard.json"
_PUBLIC = [field.name for field in fields(Description) if not field.name.startswith("_")]


def is_shard(path: Path) -> bool:
    return (path / _INDEX).is_file()


def write_for_server(folder: Path, dataset: Description) -> None:
    settings, arrays = dataset.encoder.state() if isinstance(dataset, Dataset) else ({}, {})
    _write(folder, dataset, {"encoder": settings}, arrays)


def write_for_site(folder: Path, dataset: Dataset, site: str) -> None:
    train = dataset.train(site)
    rows = pool([train, dataset.test(site)])
    arrays = vars(rows.x) if isinstance(rows.x, Sequences) else to_arrays(rows.x)
    if (persons := dataset.persons(site)) is not None:
        arrays = arrays | {"persons": persons, "person_hashes": rows.persons}
    _write(folder, dataset, {"site": site, "training": len(train)}, arrays | {"labels": rows.y})


def read_for_server(
    folder: Path, load_encoder: Callable[[Mapping[str, Any], Mapping[str, Array]], Encoder]
) -> Description:
    public, own, arrays = _read(folder)
    return Description(**public, _load_encoder=lambda: load_encoder(own["encoder"], arrays))


def read_for_site(folder: Path) -> Dataset:
    public, own, arrays = _read(folder)
    labels, x = arrays["labels"], from_arrays(arrays, public["schema"])
    train, test = np.split(np.arange(len(labels)), [own["training"]])
    split = Split({own["site"]: train}, {own["site"]: test})
    return Dataset(
        **public,
        _load_encoder=no_encoder,
        _rows=Rows(x, labels, arrays.get("person_hashes")),
        _split=split,
        _persons=arrays.get("persons"),
    )


def no_encoder() -> Encoder:
    raise LookupError("the encoder lies with another party")


def _write(
    folder: Path, dataset: Description, own: dict[str, Any], arrays: Mapping[str, Array]
) -> None:
    public = {name: getattr(dataset, name) for name in _PUBLIC} | {"schema": asdict(dataset.schema)}
    folder.mkdir(parents=True, exist_ok=True)
    for number, array in enumerate(arrays.values()):
        np.save(folder / f"{number}.npy", array, allow_pickle=False)
    (folder / _INDEX).write_text(json.dumps([public, own, list(arrays)]))


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, Any], dict[str, Array]]:
    public, own, names = json.loads((folder / _INDEX).read_bytes())
    public["schema"] = TypeAdapter(Schema).validate_python(public["schema"])
    arrays = {name: np.load(folder / f"{number}.npy") for number, name in enumerate(names)}
    return public, own, arrays
