"""The rows of one table in a dump by pg_dump, mysqldump or sqlite3. Nothing is executed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.readers.tables.conversion import table_of_texts
from flclassificationdata.readers.tables.table import Table, Verbatim, quoted, unescaped

# What is never closed runs on to the end, so that no text is scanned twice.
_TOKEN = r"""(?P<skip>\s+|--[^\n]*|/\*.*?\*/|^\\[^\n]*)|{string}|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    |"(?:[^"]|"")*+"|`[^`]*`|(?:['"`]|/\*|\$\w*\$).*
    |[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?(?!\w)|\w[\w$]*|."""
_STANDARD, _BACKSLASHED = r"'(?:[^']++|'')*+'", r"'(?:[^'\\]++|\\.|'')*+'"
_MYSQL = re.compile(r"^(-- (MySQL|MariaDB|phpMyAdmin)|(CREATE TABLE|INSERT INTO)[\w ]* `)", re.M)
_END_OF_COPY = re.compile(r"^\\\.$", re.MULTILINE)
_NO_COLUMN = {"CONSTRAINT", "PRIMARY", "UNIQUE", "KEY", "INDEX", "FOREIGN", "CHECK", "FULLTEXT"}
_CONSTANTS = {"NULL": "", "TRUE": "TRUE", "FALSE": "FALSE"}
_REMEDY = "Export the table as CSV."


class Token(NamedTuple):
    text: str
    line: int


@dataclass
class _Dump:
    source: str
    backslashes: bool  # whether they escape in a string, as in MySQL
    declared: dict[str, list[str]] = field(default_factory=dict)  # each table's columns
    target: tuple[str, list[str]] | None = None  # the table that the rows are of, and its columns
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def read(self, tokens: list[Token], copied: list[str]) -> None:
        """Take in one statement."""
        words = [token.text.upper() for token in tokens]
        where = f"{self.source}, line {tokens[0].line}"
        if any(word.strip("`\"'").startswith("SQLITE_") for word in words[:3]):
            return  # SQLite's own counters and statistics
        if words[0] == "CREATE" and "TABLE" in words[:3] and "(" in words:
            items = next(_lists(tokens), [])
            columns = [_name(i[0]) for i in items if i and i[0].text.upper() not in _NO_COLUMN]
            self.declared[_name(tokens[words.index("(") - 1])] = columns
        elif words[0] == "COPY" and words[-2:] == ["FROM", "STDIN"]:
            self._aim(tokens[:-2], where, bool(copied))
            for line, row in enumerate(copied, tokens[-1].line + 1):
                self._add(["" if c == r"\N" else unescaped(c) for c in row.split("\t")], line)
        elif words[0] == "INSERT" and "VALUES" in words:
            start = words.index("VALUES")
            head = words.index("OVERRIDING") if "OVERRIDING" in words[:start] else start
            self._aim(tokens[:head], where, True)
            if "ON" in words[start:] and words[-4:] != ["ON", "CONFLICT", "DO", "NOTHING"]:
                raise InputError(f"{where}: only a database knows which rows it keeps. {_REMEDY}")
            for items in _lists(tokens[start:]):
                line = items[0][0].line if items[0] else tokens[0].line
                self._add([self._value(item, line) for item in items], line)
        elif words[0] in ("INSERT", "COPY", "REPLACE") or (
            self.rows and words[0] in ("UPDATE", "DELETE", "TRUNCATE")
        ):
            raise InputError(f"{where}: this {words[0]} needs a database to run it. {_REMEDY}")

    def _aim(self, head: list[Token], where: str, has_rows: bool) -> None:
        """Note which table and columns a statement fills, from its words before the values."""
        texts = [token.text for token in head]
        name = _name(head[texts.index("(") - 1 if "(" in texts else -1])
        given = [_name(item[0]) for item in next(_lists(head), []) if item]
        if not (columns := given or self.declared.get(name)):
            raise InputError(f"{where}: no CREATE TABLE names the columns of '{name}'. {_REMEDY}")
        if has_rows and self.target and self.target != (name, columns):
            what = f"the tables {listed([self.target[0], name])}"
            what = "differing columns" if name == self.target[0] else what
            raise InputError(f"{where}: the dump fills {what}. Dump one table, or export a CSV.")
        self.target = (name, columns) if has_rows else self.target

    def _add(self, cells: list[str], line: int) -> None:
        assert self.target is not None
        if len(cells) != len(columns := self.target[1]):
            raise InputError(
                f"{self.source}, line {line}: {len(cells)} values for {len(columns)} columns. "
                f"{_REMEDY}"
            )
        self.rows.append(cells)
        self.lines.append(line)

    def _value(self, tokens: list[Token], line: int) -> str:
        text = "".join(token.text for token in tokens)
        if len(tokens) == 1 and len(text) > 1:
            if text[0] == "'":
                inner = text[1:-1]
                if self.backslashes:
                    return unescaped(re.sub(r"(\\.)|''", lambda m: m[1] or "'", inner))
                return inner.replace("''", "'")
            if text.upper() in _CONSTANTS:
                return _CONSTANTS[text.upper()]
        if len(tokens) != 1 or not re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", text):
            raise InputError(
                f"{self.source}, line {line}: {quoted(text)} is no plain value, and only a "
                f"database can compute it. {_REMEDY}"
            )
        return text


def read_sql_dump(text: str, source: str, verbatim: Verbatim) -> Table:
    dump = _Dump(source, backslashes=bool(_MYSQL.search(text)) and "BEGIN TRANSACTION" not in text)
    for tokens, copied in _statements(text, dump.backslashes, source):
        dump.read(tokens, copied)
    if dump.target is None:
        raise InputError(f"{source}: no INSERT or COPY in it holds a row. {_REMEDY}")
    return table_of_texts(source, dump.target[1], dump.rows, dump.lines, verbatim)


def _statements(
    text: str, backslashes: bool, source: str
) -> Iterator[tuple[list[Token], list[str]]]:
    """Each statement's tokens and, after COPY, its lines of data."""
    pattern = _TOKEN.format(string=_BACKSLASHED if backslashes else _STANDARD)
    scan = re.compile(pattern, re.VERBOSE | re.DOTALL | re.MULTILINE).match
    tokens: list[Token] = []
    position, line = 0, 1
    while match := scan(text, position):
        start, position = match.span()
        if match[0] == ";" and tokens:
            copied = []
            if tokens[-1].text.upper() == "STDIN":
                if not (end := _END_OF_COPY.search(text, position)):
                    break
                copied, position = text[position : end.start()].split("\n")[1:-1], end.end()
            yield tokens, copied
            tokens = []
        elif not match["skip"] and match[0] != ";":
            tokens.append(Token(match[0], line))
        line += text.count("\n", start, position)
    if tokens:
        raise InputError(
            f"{source}, line {tokens[0].line}: this statement has no end. The dump is cut short, "
            f"or of a database whose dumps are not read. {_REMEDY}"
        )


def _lists(tokens: list[Token]) -> Iterator[list[list[Token]]]:
    """Each outermost pair of brackets, as the items between its commas."""
    items: list[list[Token]] = []
    depth = 0
    for token in tokens:
        depth -= token.text == ")"
        if depth == 0 and token.text == "(":
            items = [[]]
        elif depth == 0 and token.text == ")":
            yield items
        elif depth == 1 and token.text == ",":
            items.append([])
        elif depth > 0:
            items[-1].append(token)
        depth += token.text == "("


def _name(token: Token) -> str:
    return token.text.strip("`\"'")
