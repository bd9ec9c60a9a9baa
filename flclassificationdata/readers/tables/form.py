"""A file's format: all that a reader would otherwise guess from many rows. It holds no cell."""

import codecs
from typing import Literal, TypeAlias

from flclassificationdata.errors import InputError
from flclassificationdata.settings import Section

Mark: TypeAlias = Literal[".", ","]
FileKind: TypeAlias = Literal[
    "delimited", "boxed", "sql", "arff", "workbook", "parquet", "spss", "stata", "sas", "arrays"
]

MARKS = {".": "decimal points", ",": "decimal commas"}
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_KINDS = {
    "boxed": "a database's printed table",
    "sql": "an SQL dump",
    "arff": "ARFF",
    "workbook": "an Excel workbook",
    "parquet": "a Parquet file",
    "spss": "an SPSS file",
    "stata": "a Stata file",
    "sas": "a SAS file",
    "arrays": "a NumPy archive",
}


class Notation(Section):
    """How a column writes its numbers."""

    decimal: Mark | None = None  # with None, only numbers that can mean one thing are read
    thousands: bool = False  # whether the other mark groups digits, as in 8,672
    unit: str = ""  # a sign such as % or €
    words: bool = False  # whether it holds ids, which are never read as numbers


class FileForm(Section):
    kind: FileKind
    encoding: str | None = None
    delimiter: str | None = None
    line_breaks: bool = False  # whether a quoted cell may go on over several lines
    row_names: bool = False  # whether the header is one short, as R writes it
    sheet: int = 0
    top: int = 0  # how many filled rows stand above the table
    headerless: bool = False  # whether the names are those of `data.header`
    names: list[str] = []  # noqa: RUF012  (pydantic copies a default)
    labelled: list[str] = []  # noqa: RUF012  the columns that read as their value labels
    columns: dict[str, Notation] = {}  # noqa: RUF012  those that the study uses

    def described(self) -> str:
        parts = [f"{_codec_name(self.encoding)} text"] if self.encoding else []
        if self.kind == "delimited":
            divider = _DELIMITERS.get(str(self.delimiter), repr(self.delimiter))
            parts.append(f"cells divided by {divider}")
        else:
            parts.append(_KINDS[self.kind])
        if self.headerless:
            parts.append("no header")
        if self.encoding:
            marks = {own.decimal for own in self.columns.values()}
            parts += [words for mark, words in MARKS.items() if mark in marks]
        parts += [f"{own.unit} in '{name}'" for name, own in self.columns.items() if own.unit]
        return ", ".join(parts)


def changed(source: str, how: str) -> InputError:
    return InputError(f"{source} no longer has the format that was approved: {how}.")


def _codec_name(encoding: str) -> str:
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    return name.replace("cp125", "Windows-125") if name.startswith("cp125") else name.upper()
