"""Vertical data: each party holds other columns about partly the same people."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.cache import Entry, Stored, cached, files_digest
from flclassificationdata.catalog import digest, source_of
from flclassificationdata.columns import Column
from flclassificationdata.dataset import Description
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.shards import no_encoder
from flclassificationdata.sources import CREDIT_LABEL, CREDIT_PARTIES
from flclassificationdata.split import split_notes

_SHARD = "party.npz"


@dataclass(frozen=True)
class PartyTable:
    ids: list[str]
    columns: list[Column]
    x: Array  # (rows, features) float32. A category is a feature, and NaN an empty cell
    labels: Array  # (rows,) int64 at the label holder, and else empty
    classes: list[str]
    dropped: dict[str, int]
    notes: list[str]
    digest: str


def read_party(settings: DataSettings, number: int, path: Path | None = None) -> PartyTable:
    """Party 0 holds the labels. A deployed party gives its own `path`, and opens no other."""
    chosen = None
    if path is not None and is_party_shard(path):
        arrays = dict(np.load(path / _SHARD))
        return _table(Entry("", json.loads(arrays.pop("meta").tobytes()), arrays))
    if path is None and settings.parties:
        path = Path(settings.parties[number])
    elif path is None:
        (path,) = source_of(settings).paths()
        chosen = list(CREDIT_PARTIES.values())[number]
        settings = settings.model_copy(update={"label": CREDIT_LABEL})
    content = files_digest([path])

    def build() -> Stored:
        from flclassificationdata.own.party_tables import read_party_table

        meta, arrays = read_party_table(path, settings, chosen, holds_labels=number == 0)
        return meta | {"digest": content}, arrays

    keys = settings.model_dump(include={"id", "label", "classes"})
    return _table(cached("party", [content, path.name, keys, chosen, number == 0], build))


def read_new_rows(path: Path, id_column: str, columns: list[Column]) -> PartyTable:
    """Rows to classify, in the columns that a party's part of a model reads."""
    from flclassificationdata.own.party_tables import features, read_identified

    table, ids, dropped = read_identified(path, id_column)
    x, no_labels = features(table, columns), np.zeros(0, np.int64)
    return PartyTable(ids, columns, x, no_labels, [], dict(+dropped), table.notes, "")


def is_party_shard(path: Path) -> bool:
    return (path / _SHARD).is_file()


def write_party_shard(folder: Path, table: PartyTable) -> None:
    """One party's share of a rehearsed deployment."""
    meta: dict[str, Any] = vars(table) | {"columns": list(map(asdict, table.columns))}
    x, labels = meta.pop("x"), meta.pop("labels")
    text = np.frombuffer(json.dumps(meta).encode(), np.uint8)
    np.savez(folder / _SHARD, allow_pickle=False, meta=text, x=x, labels=labels)


def describe(settings: DataSettings) -> Description:
    """What the server knows. In an experiment this reads every table, so it also checks them."""
    source = source_of(settings)
    names = () if settings.remote else source.sites
    tables = {name: read_party(settings, number) for number, name in enumerate(names)}
    if tables and not set.intersection(*(set(table.ids) for table in tables.values())):
        examples = ", ".join(f"{name} has '{table.ids[0]:.40}'" for name, table in tables.items())
        raise InputError(f"data.id: the parties have no id in common. For example, {examples}.")
    classes = settings.classes or tables[source.sites[0]].classes
    notes = [f"{name}: {note}" for name, table in tables.items() for note in table.notes]
    return Description(
        name=source.name,
        digest=digest(settings),
        credit=source.credit,
        notes=[*notes, *split_notes(settings)],
        dropped={},
        schema=Schema(tuple(classes), "dense", 0),
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        _load_encoder=no_encoder,
    )


def _table(entry: Entry) -> PartyTable:
    columns = [Column(**column) for column in entry.meta["columns"]]
    fields: dict[str, Any] = entry.meta | entry.arrays | {"columns": columns}
    return PartyTable(**fields)
