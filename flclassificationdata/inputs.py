"""What `flsuite predict` and `flsuite data show` read from a path."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from flclassificationdata.errors import InputError
from flclassificationdata.files import printable_name
from flclassificationdata.mail import Mail, read_mail
from flclassificationdata.names import listed
from flclassificationdata.sources import Kind
from flclassificationdata.tables import TABLE_SUFFIXES, Table, read_table

if TYPE_CHECKING:
    from flclassificationdata.images import Picture

Report = Callable[[str], None]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def show(path: Path, skipped: Report) -> Iterator[dict[str, Any]]:
    """An object for each mail or row, fit for strict JSON. `skipped` hears of what is left out."""
    if is_table(path):
        table = _table(path, skipped)
        yield from (dict(zip(table.columns, row, strict=True)) for row in table.rows)
    else:
        yield from map(asdict, _mails(path, skipped))


@overload
def read_inputs(path: Path, reads: Literal["mail"], skipped: Report) -> list[Mail] | Table: ...
@overload
def read_inputs(path: Path, reads: Literal["table"], skipped: Report) -> Table: ...
@overload
def read_inputs(path: Path, reads: Literal["image"], skipped: Report) -> "list[Picture]": ...
def read_inputs(path: Path, reads: Kind, skipped: Report) -> "list[Mail] | Table | list[Picture]":
    """All that `path` holds, for a model that reads mail, table rows or images."""
    if reads == "image":
        return _pictures(path, skipped)
    if is_table(path):
        return _table(path, skipped)  # a mail encoder knows which column holds the text
    if reads == "mail":
        return list(_mails(path, skipped))
    if not path.exists():
        raise InputError(f"{path}: No such file or directory.")
    raise InputError(f"{path}: this model reads a table: a .csv, .tsv, .xlsx or .parquet file.")


def _table(path: Path, skipped: Report) -> Table:
    table = read_table(path)
    table = replace(table, source=printable_name(table.source))
    for note in table.notes:
        skipped(f"{table.source}: {note}")
    for reason, count in table.skipped.items():
        skipped(f"{table.source}: skipped {count}: {reason}")
    return table.filled()


def _mails(path: Path, skipped: Report) -> Iterator[Mail]:
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    found = False
    for item in read_mail(path):
        if isinstance(item, Mail):
            found = True
            yield replace(item, source=printable_name(item.source))
        else:
            left_out[item.reason].append(printable_name(item.source))
    for reason, sources in left_out.items():
        skipped(f"skipped {len(sources)}: {reason} ({listed(sources, 3)})")
    if not found:
        why = f" (skipped: {'; '.join(left_out)})" if left_out else ""
        raise InputError(f"{path}: holds no mail{why}.")


def _pictures(path: Path, skipped: Report) -> "list[Picture]":
    from flclassificationdata.images import Picture, read_images

    remarks: defaultdict[str, list[str]] = defaultdict(list)
    pictures = []
    for item in read_images(path):
        if isinstance(item, Picture):
            pictures.append(replace(item, source=printable_name(item.source)))
        else:
            remarks[item.text].append(printable_name(item.source))
    for text, sources in remarks.items():
        skipped(f"{len(sources)} {text} ({listed(sources, 3)})")
    if not pictures:
        why = f" ({'; '.join(remarks)})" if remarks else ""
        raise InputError(f"{path}: this model reads images, and there are none{why}.")
    return pictures
