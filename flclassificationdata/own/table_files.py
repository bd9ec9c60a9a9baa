"""The table that a study names: one file, or a folder with a file for each site."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import entries_for
from flclassificationdata.features.trained import Trained
from flclassificationdata.names import header_key, listed
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.alike import (
    on_one_scale,
    shared_encoding,
    unless_unicode,
    with_one_mark,
)
from flclassificationdata.readers.tables.codebooks import as_coded, as_numbered
from flclassificationdata.readers.tables.formats import read_unsettled
from flclassificationdata.readers.tables.joining import joined, lacking, site_names
from flclassificationdata.readers.tables.parts import parts_of
from flclassificationdata.readers.tables.recognition import (
    check_may_be_mail,
    is_table,
    is_table_folder,
    tables_in,
)
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.files import printable_name

_USUAL_LABELS = ("label", "labels", "target", "class", "outcome")


def holds_tables(path: Path, settings: DataSettings) -> bool:
    """Whether the path is read as tables. Mail may have a table beside it, so keys count too."""
    keys = (settings.header, settings.site, settings.columns, settings.label, settings.text)
    expected = settings.remote != "mail" and any(keys)
    if path.is_dir():
        found = bool(settings.files) or (not settings.folders and is_table_folder(path, expected))
    else:
        found = is_table(path, expected=settings.remote != "mail")  # one mail is no data set
    if not found:
        check_may_be_mail(path)
    return found


def read_tables(
    path: Path, settings: DataSettings, trained: Trained | None = None
) -> tuple[Table, str | None]:
    """All rows, and the column that holds their sites if the files' names give those.

    The rows of an update are read as those were on which its model was `trained`.
    """
    if not path.is_dir() or parts_of(path):
        settings.check_encodings([path.name, path.stem])
        encoding = settings.encoding_at(path.name, path.stem)
        return _read_alike([path], [encoding], settings, trained)[0], None
    names, notes = settings.files or [], []
    if not names:
        files, others = tables_in(path)
        names = [file.name for file in files]
        if others:
            unread = listed([printable_name(other.name) for other in others], 10)
            notes.append(f"Not read, being no table of rows: {unread}.")
    sites = None
    if len(names) > 1 and not (settings.site or settings.remote):
        sites = site_names(list(map(printable_name, names)))
    settings.check_encodings([*(sites or []), *names, *(Path(name).stem for name in names)])
    owners = zip(names, sites or names, strict=True)
    stated = [_stated_encoding(path, name, site, settings) for name, site in owners]
    tables = _read_alike([path / name for name in names], stated, settings, trained)
    table = _joined(str(path), tables, settings)
    kept = _shared_columns(table, tables, settings, notes)
    if sites and (own := table.spelling("site")) in kept and _only_names_files(tables, str(own)):
        kept.remove(str(own))
        notes.append(f"The column '{own}' is left out: the files' names give the sites.")
    table = replace(table.select(kept), notes=[*notes, *table.notes])
    if sites is None:
        return table, None
    column = "site of the file" if table.spelling("site") else "site"
    homes = np.repeat(np.array(sites, object), list(map(len, tables)))
    return replace(table, columns=[*kept, column], arrays=[*table.arrays, homes]), column


def _stated_encoding(folder: Path, name: str, site: str, settings: DataSettings) -> str | None:
    own, shared = settings.encoding_at(name, Path(name).stem, site), settings.encoding_at()
    return unless_unicode(folder / name, own) if own and own == shared else own


def _read_alike(
    files: Sequence[Path],
    stated: Sequence[str | None],
    settings: DataSettings,
    trained: Trained | None,
) -> list[Table]:
    """Each file, with its encoding and its decimal mark settled by the model or by the others."""

    def read(file: Path, encoding: Encoding) -> Table:
        table = read_unsettled(file, encoding=encoding, header=settings.header).filled()
        idle = set(map(table.spelling, settings.exclude or []))
        doubts = {name: doubt for name, doubt in table.doubts.items() if name not in idle}
        table = as_coded(replace(table, doubts=doubts), settings.as_is or [])
        entries = [*(settings.ranges or []), *(settings.fill or [])]
        return as_numbered(table, [n for n in table.codebooks if entries_for(entries, [n])])

    usual = trained.encoding if trained else None
    tables = [read(file, own or usual) for file, own in zip(files, stated, strict=True)]
    if trained:
        trained = replace(trained, as_is=_vouched(tables[0], settings))
        return list(map(trained.read, tables))
    guessed = [
        not own and not all(name.startswith("utf") for name in table.encodings)
        for own, table in zip(stated, tables, strict=True)
    ]
    if len(files) > 1 and any(guessed) and (among := shared_encoding(tables, guessed)):
        for place in np.flatnonzero(guessed).tolist():
            if tables[place].encodings[0] not in among:
                tables[place] = read(files[place], among)
    return with_one_mark(tables)


def _joined(source: str, tables: Sequence[Table], settings: DataSettings) -> Table:
    """On one scale, in the columns that are learned from."""
    idle, units = set(map(header_key, _vouched(tables[0], settings))), {}
    idle |= set(map(header_key, [*(settings.exclude or []), *(settings.categorical or [])]))
    wanted = set(map(header_key, settings.columns or tables[0].columns)) - idle
    signed = {header_key(name) for table in tables for name in table.units}
    for name in (name for name in tables[0].columns if header_key(name) in signed & wanted):
        remedy = f'If it is right as it stands, add data.as_is = ["{name}"].'
        tables, units[name] = on_one_scale(tables, name, remedy)
    return replace(
        joined(source, tables),
        marks=frozenset[str]().union(*(table.marks for table in tables)),
        units={name: sign for name, sign in units.items() if sign},
        encodings=tuple(dict.fromkeys(name for table in tables for name in table.encodings)),
    )


def _vouched(table: Table, settings: DataSettings) -> list[str]:
    """The columns whose scale the study settles."""
    entries = [header_key(entry) for entry in settings.convert or []]
    converted = (
        n for n in table.columns if any(e.startswith(f"{header_key(n)}@") for e in entries)
    )
    return [*(settings.as_is or []), *converted]


def _shared_columns(
    table: Table, tables: Sequence[Table], settings: DataSettings, notes: list[str]
) -> list[str]:
    """Those that every file has. Filled with gaps, another would tell a model the site."""
    absent = lacking(tables, table.columns)
    shared = [name for name in table.columns if name not in absent]
    if len(shared) < 2:
        columns = "; ".join(f"{Path(t.source).name} has {listed(t.columns, 5)}" for t in tables[:8])
        raise InputError(
            f"{table.source}: the tables have {len(shared) or 'no'} column in common: {columns}. "
            "Give them the same column names, or list the sites' tables in data.files."
        )
    has_label = settings.label or any(header_key(name) in _USUAL_LABELS for name in shared)
    needed = [settings.label, settings.site, settings.text, settings.person, settings.time]
    needed += [*(settings.columns or []), *(() if has_label else _USUAL_LABELS)]
    # The key that leaves a column out must still find it.
    idle = set(map(table.spelling, settings.exclude or []))
    for name, files in absent.items():
        if name in map(table.spelling, filter(None, needed)):
            raise InputError(
                f"{table.source}: the column '{name}' is needed, and is missing from {files}. "
                "Give it the same name in every file, or list the sites' tables in data.files."
            )
        if name not in idle:
            notes.append(f"The column '{name}' is left out: it is missing from {files}.")
    return [name for name in table.columns if name not in absent or name in idle]


def _only_names_files(tables: Sequence[Table], column: str) -> bool:
    return all(t.spelling(column) and len(set(t.column(column))) == 1 for t in tables)
