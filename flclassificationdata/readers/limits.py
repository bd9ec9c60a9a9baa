"""The most that the readers accept. The pages on inputs in docs/reference/ state the same."""

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_COLUMNS, check_limit
from flclassificationdata.names import counted

MAIL_BYTES = 150 << 20  # the largest message that Microsoft 365 can be set to carry
MIME_DEPTH = 100  # a forwarded message adds two levels
MIME_PARTS = 10_000
MIME_BOUNDARY = 998  # a whole line. The parser compiles each to a pattern, which Python keeps
MAIL_LINES = 2_500_000  # the largest message has two million, as base64
MAIL_NESTED_LINES = 10_000_000  # the parser tries each line on every level around it
MAIL_HEADER_BYTES = 1 << 20  # of the headers that are read, in all parts
MAIL_TEXT_BYTES = 5 << 20  # several novels

# Mail shrinks to between a half and a twentieth. Any archive may expand to the allowance.
EXPANSION_RATIO = 200
EXPANSION_ALLOWANCE = 256 << 20

MOST_CELLS = 500_000_000  # 4 GB as numbers
_CELL_BYTES, _ROW_BYTES = 8, 40  # in memory; a row's are those of its line number
_KEEP_LESS = "Keep only the rows and columns that are needed."


def check_mail_size(size: int, source: str) -> None:
    if size > MAIL_BYTES:
        raise InputError(
            f"{source}: larger than the limit of {MAIL_BYTES >> 20} MiB for one message. "
            "Remove it, or its attachments."
        )


def most_expanded(packed: int) -> int:
    """The bytes that a file of this size may become."""
    return max(EXPANSION_ALLOWANCE, EXPANSION_RATIO * packed)


def check_expansion(expanded: int, packed: int, source: str) -> None:
    if expanded > most_expanded(packed):
        raise InputError(
            f"{source}: expands to more than {EXPANSION_RATIO} times its size, the limit for "
            "an archive. If you trust it, unpack it and name what it holds."
        )


def check_width(columns: int, where: str) -> None:
    check_limit(where, columns, "columns", MOST_COLUMNS, "Keep only those that are needed.")


def check_cells(rows: int, columns: int, packed: int, source: str, text: int = 0) -> None:
    """Refuse a table before it is made, if it is too large, or too large for its file.

    The file has `packed` bytes, and the table's cells hold `text` bytes of text.
    """
    check_width(columns, source)
    shape = f"{counted(rows, 'row')} of {counted(columns, 'column')}"
    check_limit(source, rows * columns, f"cells ({shape})", MOST_CELLS, _KEEP_LESS)
    size = rows * (_ROW_BYTES + _CELL_BYTES * columns) + text
    if size > most_expanded(packed):
        raise InputError(
            f"{source}: a table of {shape} would expand to at least {size >> 20:,} MiB. The "
            f"limit is {EXPANSION_RATIO} times the file's size, or {EXPANSION_ALLOWANCE >> 20} MiB "
            f"if that is more. {_KEEP_LESS} If you trust the file, save it as CSV, not compressed."
        )
