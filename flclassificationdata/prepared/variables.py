"""The data of analyses: all rows of each site, with no split, seed or encoding."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column, MixedColumns, declared_columns
from flclassificationdata.features.private_columns import Chooser, candidates_of, learned_codes
from flclassificationdata.names import distinct
from flclassificationdata.origins import source_of
from flclassificationdata.own.dates import day_of
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site import entries
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.prepared.remote import check_site, undated
from flclassificationdata.resolve import data_digest
from flclassificationdata.rows import Array, Rows, Schema
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import Split
from flclassificationdata.splits.partitions import rows_by_site
from flclassificationdata.storage.cache import Entry


def prepare(
    settings: DataSettings, progress: Callable[[str], None], choose: Chooser | None = None
) -> Dataset:
    """Of an experiment. Sites that `data.sites` leaves out have no part in it.

    Under an epsilon, `choose` names the categories that the settings do not declare.
    """
    content = own.read(Path(str(settings.path)), settings, progress)
    homes, names = content.arrays["sites"], content.meta["sites"]
    rows = dict(zip(names, rows_by_site(np.arange(len(homes)), homes, len(names)), strict=True))
    rows = {site: rows[site] for site in names if site in (settings.sites or names)}
    digest = data_digest(settings, of_path=content.meta["digest"])
    if choose is None:
        return _dataset(content, settings, rows, list(rows), digest)
    content = _with_chosen(content, settings, np.sort(np.concatenate([*rows.values()])), choose)
    found = _dataset(content, settings, rows, list(rows), digest)
    return replace(found, learned_from_rows=list(learned_codes(content)))


def _with_chosen(content: Entry, settings: DataSettings, rows: Array, choose: Chooser) -> Entry:
    """A category that is not chosen becomes an empty cell, and its name is kept nowhere."""
    columns, values = list(MixedColumns.load(content.meta).columns), content.arrays["values"].copy()
    declared = declared_columns(settings, [column.name for column in columns])
    places = [k for k, own in enumerate(columns) if own.categories and own.name not in declared]
    if not places:
        return content
    candidates = candidates_of(content, rows, [(columns[k], values[:, k]) for k in places])
    chosen = choose(candidates)
    for k, (name, found) in zip(places, candidates.names.items(), strict=True):
        if not (kept := distinct(chosen[name])):
            raise InputError(
                f"no category of '{name}' has rows enough to be told through the noise. List them, "
                f'as in data.categories = ["{name}=FIRST", "{name}=SECOND"]'
            )
        among = {own: place for place, own in enumerate(kept)}
        table = np.array([*(among.get(own, np.nan) for own in found), np.nan])
        values[:, k] = table[np.nan_to_num(values[:, k], nan=-1).astype(np.int64)]
        columns[k] = Column(name, kept)
    meta = content.meta | {"columns": list(map(asdict, columns))}
    return replace(content, meta=meta, arrays=content.arrays | {"values": values})


def describe(settings: DataSettings) -> Description:
    """What the server of real sites knows."""
    from flclassificationdata.own.site.variables import declared_variables

    public = _public(settings, declared_variables(settings), list(settings.sites or ()))
    return Description(**public, digest=data_digest(settings), notes=[], dropped={})


def prepare_site(
    settings: DataSettings, site: str, path: Path, reading: Reading, *, private: bool
) -> Dataset:
    """As `remote.prepare_site`."""
    check_site(settings, site)
    content = entries.read(path, undated(settings) if private else settings, reading)
    if misfits := content.meta["misfits"]:
        raise InputError("\n".join(misfits))
    rows = np.arange(len(content.arrays["values"]))
    if (days := content.arrays.get("days")) is not None:
        rows = rows[(days >= day_of(settings.since)) & (days < (day_of(settings.before) or np.inf))]
    digest = hashlib.sha256()
    for key in sorted(content.arrays.keys() & {"values", "persons", "days"}):
        digest.update(content.arrays[key].tobytes())
    sites = list(settings.sites or ())
    return _dataset(
        content, settings, {site: rows}, sites, content.meta["digest"], digest.hexdigest()
    )


def schema_of(columns: Sequence[Column]) -> Schema:
    return Schema(
        (),
        "dense",
        len(columns),
        tuple(column.name for column in columns),
        ranges=tuple((c.bounds[0], c.bounds[1]) if c.bounds else None for c in columns),
        outcome="none",
        levels=tuple(None if c.categories is None else tuple(c.categories) for c in columns),
    )


def _public(settings: DataSettings, columns: Sequence[Column], sites: list[str]) -> dict[str, Any]:
    source = source_of(settings)
    return {
        "name": source.name,
        "credit": source.credit,
        "schema": schema_of(columns),
        "sites": sites,
        "trainers": sites,
        "learned_from_rows": [],
        "stable_split": True,
        "_load_encoder": lambda: MixedColumns(tuple(columns)),
    }


def _dataset(
    content: Entry,
    settings: DataSettings,
    rows: dict[str, Array],
    sites: list[str],
    digest: str,
    rows_digest: str | None = None,
) -> Dataset:
    meta, values = content.meta, content.arrays["values"]
    return Dataset(
        **_public(settings, MixedColumns.load(meta).columns, sites),
        digest=digest,
        notes=meta["notes"],
        remarks=meta["notes"],
        warnings=meta["warnings"],
        dropped=meta["dropped"],
        rows_digest=rows_digest,
        _persons=content.arrays.get("persons"),
        _rows=Rows(values, np.zeros(len(values), np.int8), content.arrays.get("person_hashes")),
        _split=Split(rows, {site: own[:0] for site, own in rows.items()}, stable=True),
    )
