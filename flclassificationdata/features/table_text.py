"""A table's rows as mail."""

from collections.abc import Sequence

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import split_words
from flclassificationdata.names import header_key, listed
from flclassificationdata.readers.mail import Mail
from flclassificationdata.readers.mail.markup import html_text, is_html_document
from flclassificationdata.readers.mail.tags import untagged
from flclassificationdata.readers.tables import Cell, Table
from flclassificationdata.rows import Array

TEXT_COLUMNS = ("text", "body", "message", "content")
_SAMPLE_ROWS = 1000


def text_column(table: Table, among: Sequence[str], *, any_content: bool) -> str | None:
    """The column with a usual name for text, or else the only one there is beside a subject.

    Unless `any_content` is set it must hold sentences: the `body` of a car is a category.
    """
    spelled = {header_key(name): name for name in among}
    usual = [spelled[name] for name in TEXT_COLUMNS if name in spelled]
    rest = [name for key, name in spelled.items() if key != "subject"] or list(among)
    if usual and any_content:
        return usual[0]
    candidates = usual or (rest if len(rest) == 1 else [])
    return next((name for name in candidates if holds_sentences(table.array(name))), None)


def rows_as_mail(table: Table, column: str | None) -> list[Mail]:
    """`column` holds the text, if the table has it. A column `subject` is read too."""
    keys = list(map(header_key, table.columns))
    if column is None or header_key(column) not in keys:
        wanted = dict.fromkeys(filter(None, [column, *TEXT_COLUMNS]))
        if (column := text_column(table, table.columns, any_content=True)) is None:
            raise InputError(
                f"{table.source}: this model reads mail, so a table needs a column named "
                f"{' or '.join(wanted)}. It has: {listed(table.columns)}."
            )
    has_subject = "subject" in keys and header_key(column) != "subject"
    subjects = table.column("subject") if has_subject else [None] * len(table)
    return [
        Mail(f"{table.source}:{line}", untagged(_text(subject))[0], _text(text))
        for line, subject, text in zip(table.lines, subjects, table.column(column), strict=True)
    ]


def holds_sentences(column: Array) -> bool:
    filled = column[np.not_equal(column, np.array(None))] if column.dtype == object else []
    sample = [str(cell)[:200] for cell in filled[:: len(filled) // _SAMPLE_ROWS + 1]]
    words = sum(word.isalpha() or not word.isascii() for word in split_words(" ".join(sample)))
    return bool(sample) and words >= 2 * len(sample)


def _text(cell: Cell) -> str:
    text = "" if cell is None else str(cell)
    return html_text(text) if is_html_document(text) else text
