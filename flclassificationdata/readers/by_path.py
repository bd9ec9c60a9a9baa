"""What `flsuite predict` and `flsuite data show` read from a path."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_encoding, listed
from flclassificationdata.readers.arrays import is_array_file
from flclassificationdata.readers.decoding import Encoding
from flclassificationdata.readers.mail import Mail, read_mail, reading_notes
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.doubts import settled
from flclassificationdata.readers.tables.formats import read_blocks
from flclassificationdata.readers.tables.recognition import is_table as is_table
from flclassificationdata.readers.tables.recognition import is_table_folder, tables_in, what_it_is
from flclassificationdata.readers.tables.table import Verbatim
from flclassificationdata.source import Kind
from flclassificationdata.storage.batches import in_batches
from flclassificationdata.storage.files import printable_name

if TYPE_CHECKING:
    from flclassificationdata.readers.images.form import ImageForm
    from flclassificationdata.readers.images.pictures import Picture, Remark

Report = Callable[[str], None]
_ROWS_AT_ONCE = 1000


def show(
    path: Path, skipped: Report, encoding: str | None = None, header: Sequence[str] | None = None
) -> Iterator[dict[str, Any]]:
    """An object for each mail or row, fit for strict JSON. `skipped` hears of what is left out."""
    check_encoding("--encoding", encoding)
    if is_array_file(path) or is_table(path, expected=bool(header)):
        yield from _rows(path, skipped, encoding, header)
    elif is_table_folder(path, expected=bool(header)):
        files, others = tables_in(path)
        if others:
            names = listed([printable_name(other.name) for other in others], 3)
            skipped(f"skipped {len(others)}: no table of rows ({names})")
        for file in files:
            for row in _rows(file, skipped, encoding, header):
                yield {"source file": printable_name(file.name)} | row
    else:
        for mail in _mails(path, skipped, encoding):
            if mail.fault:
                skipped(f"{mail.source}: not read: {mail.fault}")
            else:
                yield {"source": mail.source, "subject": mail.subject, "text": mail.text}


def _rows(
    path: Path, skipped: Report, encoding: Encoding, header: Sequence[str] | None
) -> Iterator[dict[str, Any]]:
    """As a study reads them, and so from the whole table."""
    (table,) = map(settled, _told(read_blocks(path, None, encoding, header, whole=True), skipped))
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table.take(slice(start, start + _ROWS_AT_ONCE)).rows
        yield from (dict(zip(table.columns, row, strict=True)) for row in rows)


def read_inputs(
    path: Path,
    reads: Kind,
    skipped: Report,
    encoding: Encoding = None,
    header: Sequence[str] | None = None,
    verbatim: Verbatim = None,
    form: "ImageForm | None" = None,
) -> Iterator[Any]:
    """What `path` holds for a model, in blocks: tables, or lists of mails or of pictures.

    A table's `doubts` are left to the model. Pictures take its `form`, or else that of digits.
    """
    if reads == "image":
        from flclassificationdata.readers.images.new_images import read_for_model

        return pictures_among(str(path), read_for_model(path, form), skipped)
    # A mail encoder knows its column of text.
    if (reads == "table" and is_array_file(path)) or is_table(path, expected=reads == "table"):
        return _told(read_blocks(path, verbatim, encoding, header), skipped)
    if reads == "mail":
        mails = _mails(path, skipped, encoding if isinstance(encoding, str) else None)
        return in_batches(mails, lambda mail: len(mail.text))
    if not path.exists():
        raise InputError(f"{path}: No such file or directory.")
    raise InputError(f"{path}: this model reads a table. {what_it_is(path)}")


def _told(blocks: Iterator[Table], skipped: Report) -> Iterator[Table]:
    """Those that have rows. Notes are told first, and what was left out before the last."""
    held = next(blocks)
    source, counts = printable_name(held.source), held.skipped
    for note in held.notes:
        skipped(f"{source}: {note}")
    for block in blocks:
        if len(block) and len(held):
            yield replace(held, source=source)
        held, counts = block if len(block) else held, block.skipped
    for reason, count in counts.items():
        skipped(f"{source}: skipped {count}: {reason}")
    yield replace(held, source=source).filled()


def _mails(path: Path, skipped: Report, encoding: str | None) -> Iterator[Mail]:
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    guessed: list[str] = []
    removed: list[str] = []
    found = False
    for item in read_mail(path, encoding):
        if isinstance(item, Mail):
            found = True
            guessed += item.guessed
            removed += item.removed
            yield replace(item, source=printable_name(item.source))
        else:
            left_out[item.reason].append(printable_name(item.source))
    for reason, sources in left_out.items():
        skipped(f"skipped {len(sources)}: {reason} ({listed(sources, 3)})")
    for note in reading_notes(guessed, removed):
        skipped(note)
    if not found:
        why = f" (skipped: {'; '.join(left_out)})" if left_out else ""
        if path.is_file() or is_table_folder(path):
            raise InputError(f"{path}: not read as mail{why}. {what_it_is(path)}")
        raise InputError(f"{path}: no file in this folder is mail or a table{why}.")


def pictures_among(
    source: str, items: "Iterable[Picture | Remark]", skipped: Report
) -> "Iterator[list[Picture]]":
    return in_batches(_pictures(source, items, skipped), lambda picture: picture.pixels.nbytes)


def _pictures(
    source: str, items: "Iterable[Picture | Remark]", skipped: Report
) -> "Iterator[Picture]":
    from flclassificationdata.readers.images.pictures import Picture

    remarks: defaultdict[str, list[str]] = defaultdict(list)
    found = False
    for item in items:
        if isinstance(item, Picture):
            found = True
            yield replace(item, source=printable_name(item.source))
        else:
            remarks[item.text].append(printable_name(item.source))
    for text, sources in remarks.items():
        skipped(f"{len(sources)} {text} ({listed(sources, 3)})")
    if not found:
        why = f" ({'; '.join(remarks)})" if remarks else ""
        raise InputError(f"{source}: this model reads images, and there are none{why}.")
