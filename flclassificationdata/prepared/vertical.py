"""Vertical data: each party holds other columns about partly the same people."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.builtin.catalog import CREDIT_LABEL, CREDIT_PARTIES
from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column
from flclassificationdata.features.trained import Trained
from flclassificationdata.names import header_key
from flclassificationdata.origins import source_of
from flclassificationdata.own.checks import is_as_is, named, stop_at
from flclassificationdata.own.mends import UNMENDED, Reading
from flclassificationdata.own.site.entries import with_encoding, with_mends
from flclassificationdata.prepared.dataset import Description
from flclassificationdata.prepared.near_ids import near_ids
from flclassificationdata.prepared.shards import no_encoder
from flclassificationdata.resolve import data_digest, positive_class
from flclassificationdata.rows import Array, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import split_notes
from flclassificationdata.storage.cache import Entry, Stored, cached, files_digest

_SHARD = "party.npz"
_COLUMN_KEYS = ("exclude", "categorical", "missing", "as_is")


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
    warnings: list[str] = field(default_factory=list)
    applied: list[str] = field(default_factory=list)  # the entries of keys that are for this party
    written: dict[str, Any] = field(default_factory=dict)  # as `Written` has it


def read_party(
    settings: DataSettings, number: int, path: Path | None = None, *, reading: Reading = UNMENDED
) -> PartyTable:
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
    content, settings = with_mends(files_digest([path]), reading), with_encoding(settings, reading)

    def build() -> Stored:
        from flclassificationdata.own.party_tables import read_party_file, read_party_table

        file = read_party_file(path, settings, reading)
        meta, arrays = read_party_table(file, settings, chosen, reading, holds_labels=number == 0)
        return meta | {"digest": content}, arrays

    keys = settings.model_dump(
        include={"id", "label", "classes", "encoding", "relabel", *_COLUMN_KEYS}
    )
    return _table(cached("party", [content, path.name, keys, chosen, number == 0], build))


def read_new_rows(
    path: Path,
    id_column: str,
    trained: Trained,
    encoding: str | None = None,
    *,
    reading: Reading = UNMENDED,
) -> PartyTable:
    """Rows to classify, in the columns that a party's part of a model reads."""
    from flclassificationdata.own.party_tables import features, read_identified

    columns = list(trained.columns)
    codes = {column.name: column.missing for column in columns}
    mends = reading.changing([id_column, *codes])
    table, ids, dropped = read_identified(
        path, id_column, reading.encoding or encoding, mends, codes, trained
    )
    x = features(columns, [column.values(table) for column in columns], len(table))
    no_labels = np.zeros(0, np.int64)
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
    ids = {} if is_as_is(str(settings.id), settings.as_is) else tables
    found = near_ids({name: table.ids for name, table in ids.items()}, str(settings.id))
    stop_at(found.doubts, "data.id", settings)
    warnings = found.warnings
    if tables and not set.intersection(*(set(table.ids) for table in tables.values())):
        examples = ", ".join(f"{name} has '{table.ids[0]:.40}'" for name, table in tables.items())
        raise InputError(f"data.id: the parties have no id in common. For example, {examples}.")
    applied = {header_key(entry) for table in tables.values() for entry in table.applied}
    for key in _COLUMN_KEYS if tables else ():
        if idle := [e for e in getattr(settings, key) or [] if header_key(e) not in applied]:
            raise InputError(f"data.{key}: '{idle[0]}' names no party's column.")
    classes = settings.classes or tables[source.sites[0]].classes
    notes = [f"{name}: {note}" for name, table in tables.items() for note in table.notes]
    for name, table in tables.items():
        warnings += [f"At {named(name)}: {warning}" for warning in table.warnings]
    return Description(
        name=source.name,
        digest=data_digest(settings),
        credit=source.credit,
        notes=[*notes, *split_notes(settings)],
        warnings=warnings,
        dropped={},
        schema=Schema(tuple(classes), "dense", 0),
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        _load_encoder=no_encoder,
        positive=positive_class(settings, classes, next((t.labels for t in tables.values()), None)),
    )


def _table(entry: Entry) -> PartyTable:
    columns = [Column(**column) for column in entry.meta["columns"]]
    fields: dict[str, Any] = entry.meta | entry.arrays | {"columns": columns}
    return PartyTable(**fields)
