"""How a real site reads its own file: the mends in its configuration, and the pinned format."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import Field, ValidationError

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, suggestion
from flclassificationdata.readers.tables.form import FileForm, Mark
from flclassificationdata.readers.tables.table import Verbatim
from flclassificationdata.settings import Section

_NEEDS = {
    "name": "the column's name in this site's file, in quotes",
    "recode": 'cells and their values, as in { "Y" = "yes", "9" = "" }',
    "times": "a finite number other than 0",
    "plus": "a finite number",
    "decimal": '"." or ","',
    "as-is": "true or false",
}


class Mend(Section):
    """A `[node.columns.NAME]` table of site.toml. NAME is what the study calls the column."""

    name: str | None = Field(None, min_length=1)  # what this site's file calls it
    recode: dict[str, str] = Field(default_factory=dict)  # a cell's value; "" makes it empty
    times: float = 1.0  # these two convert a unit, after recoding and the study's codes for gaps
    plus: float = 0.0
    decimal: Mark | None = None
    as_is: bool = False  # whether odd numbers, and repeats of an id, are what they seem

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Self:
        """From TOML, where a recoded value may also be a bare number."""
        if not isinstance(table, Mapping):
            raise InputError(f"a column's mends are a table, with the keys {', '.join(_NEEDS)}.")
        for key in table.keys() - _NEEDS.keys():
            hint = suggestion(key, _NEEDS) or f" The keys are {', '.join(_NEEDS)}."
            raise InputError(f"a column has no key '{key}'.{hint}")
        fields = {key.replace("-", "_"): value for key, value in table.items()}
        if isinstance(recode := fields.get("recode"), Mapping):
            fields["recode"] = {
                k: str(v) if type(v) in (int, float) else v for k, v in recode.items()
            }
        try:
            mend = cls.model_validate(fields)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0]).replace("_", "-")
            raise InputError(f"`{key}` needs {_NEEDS[key]}, not {table[key]!r:.60}.") from None
        if not mend.times:
            raise InputError(f"`times` needs {_NEEDS['times']}.")
        values: dict[str, str] = {}
        for cell, value in mend.recode.items():
            if values.setdefault(header_key(cell), value) != value:
                raise InputError(f"`recode` names '{cell}' twice: case and spaces do not count.")
        return mend

    @property
    def converts(self) -> bool:
        return (self.times, self.plus) != (1, 0)

    def recoding(self, cells: Mapping[str, str]) -> Self:
        """With these further cells recoded."""
        return self.model_copy(update={"recode": {**cells, **self.recode}})

    def lines(self, column: str) -> str:
        """As it stands in site.toml."""
        key = column if re.fullmatch(r"[A-Za-z0-9_-]+", column) else _toml(column)
        own = self.model_dump(exclude_defaults=True).items()
        entries = [f"{name.replace('_', '-')} = {_toml(value)}" for name, value in own]
        return "\n".join([f"[node.columns.{key}]", *entries])

    def described(self) -> str:
        """What it does to a column, or nothing if it leaves the cells alone."""
        parts = [f"read from '{self.name}'"] if self.name else []
        parts += ["recoded"] if self.recode else []
        parts += [f"read with the decimal mark '{self.decimal}'"] if self.decimal else []
        parts += [f"multiplied by {self.times:g}"] if self.times != 1 else []
        parts += [f"shifted by {self.plus:g}"] if self.plus else []
        return " and ".join(parts)


class Folder(Section):
    """Where some mail lay, as `Address` has it."""

    place: list[str]
    store: int | None = None
    gmail: list[str] | None = None


class PinnedForm(Section):
    """The format of a site's tables or folders of mail, and what the checks found in them."""

    files: dict[str, FileForm] = Field(default_factory=dict)  # by name; a lone file has none
    text: str | None = None  # the column that holds mail
    folders: list[Folder] = Field(default_factory=list)
    wrapped: bool = False  # whether the first levels of folders may be mere wrappers
    tags: list[str] = Field(default_factory=list)  # that a filter gave the subjects of its junk
    # By the study's column: cells with one clear reading, such as -99 for a gap.
    recoded: dict[str, dict[str, str]] = Field(default_factory=dict)
    person: str | None = None  # a column of the file, whose ids repeat
    copies: bool = False  # whether equal rows stay on one side of the split


class Reading(Section):
    columns: dict[str, Mend] = Field(default_factory=dict)
    encoding: str | None = None  # the site's own, which wins over `data.encoding`
    form: PinnedForm | None = None

    def mend(self, column: str) -> Mend:
        """That of the column which the study calls so. Case and spaces do not count."""
        own = (
            mend for name, mend in self.columns.items() if header_key(name) == header_key(column)
        )
        mend, found = next(own, Mend()), self.form.recoded.get(column) if self.form else None
        return mend.recoding(found) if found else mend

    def as_mends(self) -> "Reading":
        """For a saved model, which reads new files of any format."""
        found = {name: self.mend(name) for name in (self.form.recoded if self.form else ())}
        keys = set(map(header_key, found))
        others = {name: own for name, own in self.columns.items() if header_key(name) not in keys}
        return Reading(columns=others | found, encoding=self.encoding)

    def changing(self, columns: Iterable[str]) -> dict[str, Mend]:
        """The mends that change how one of these columns is read."""
        return {name: mend for name in columns if (mend := self.mend(name)).described()}

    def described(self) -> str:
        """The format, in a few plain words."""
        if self.form is None:
            return "a format that is not known yet"
        kinds = dict.fromkeys(file.described() for file in self.form.files.values())
        return "; ".join(kinds) or "mail in folders"


UNMENDED = Reading()


def left_as_text(mends: Mapping[str, Mend], ids: str | None = None) -> Verbatim:
    """The columns that the reader must not type, since `mended` needs them as written."""
    if not mends:
        return ids
    names = {header_key(mend.name or name) for name, mend in mends.items()}
    names |= {header_key(ids)} if ids else set()
    return lambda name: header_key(name) in names


def _toml(value: object) -> str:
    """JSON's strings, numbers and truth values are TOML's too, but for one control character."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
