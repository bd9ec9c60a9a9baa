"""Which files and folders are tables. A name settles most; `.txt` may also be mail."""

import csv
import re
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path, PurePath

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.readers.decoding import decode
from flclassificationdata.readers.mail.archives import archive_entries, is_archive
from flclassificationdata.readers.mail.headers import KNOWN_HEADER
from flclassificationdata.readers.tables.parts import parts_of
from flclassificationdata.storage.files import is_hidden, is_maildir, printable_name
from flclassificationdata.storage.walk import walk

# With .ods, so that it gets a message about tables and not about mail.
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".psv", ".arff", ".sql", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".parquet", ".pq", ".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"),
)
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_TABLES = "CSV or other delimited text, Excel, Parquet, SPSS, Stata, SAS, ARFF and SQL dumps"
_MAIL = "messages, mboxes, and folders or archives of those"
_DATA = (".data", ".dat")
_MESSAGES = (".eml", ".emlx", ".mbox")
_OTHER_KINDS = {
    "a document": ".doc .docx .md .odt .pdf .pptx .rtf .rst .tex .names",
    "JSON": ".json .jsonl .ndjson .ipynb",
    "a program or its settings": ".py .r .sps .sas .do .sh .toml .yaml .yml",
    "a picture": ".png .jpg .jpeg .gif .bmp .tif .tiff .webp .svg",
    "a statistics program's own file": ".sas7bcat .por .rds .rdata .rda .mat",
    "a database": ".db .sqlite .sqlite3 .mdb .accdb .dump",
    "a file of arrays or Python objects": ".npy .npz .pkl .pickle .h5 .hdf5 .feather",
    "ORC or Avro": ".orc .avro",
    "packed in another way than gzip, bzip2, xz or zip": ".zst .lz4 .snappy .7z .rar",
    "an Outlook file": ".msg .pst .ost",
}
_KINDS = {suffix: kind for kind, suffixes in _OTHER_KINDS.items() for suffix in suffixes.split()}
_ABOUT_DATA = re.compile(
    r"^(read.?me|licen[cs]e|copying|changelog|citation)|code.?book|dictionary|^~\$", re.IGNORECASE
)
_BINARY = "binary data"
_START_BYTES = 1 << 16


def is_table(path: Path, expected: bool = False) -> bool:
    """Where a table is `expected`, any text that is not mail is one. Elsewhere it must look so."""
    if path.is_dir():
        return bool(parts_of(path))
    if (suffix := path.suffix.lower()) in TABLE_SUFFIXES:
        return True
    if kind_of(path) or suffix in _MESSAGES or not path.is_file():
        return False
    try:
        name, start = _opening(path)
    except (OSError, InputError, zipfile.BadZipFile):  # the reader will say what is wrong
        return PurePath(path.stem).suffix.lower() in (*TABLE_SUFFIXES, *_DATA)
    if (suffix := PurePath(name).suffix.lower()) in TABLE_SUFFIXES:
        return True
    if suffix in _KINDS or not (text := _text(start)) or _is_mail(text):
        return False
    return expected or suffix in _DATA or _is_tabular(text, len(start) == _START_BYTES)


def tables_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The tables that lie in the folder itself, in order of name, and all else that is visible."""
    try:
        names = sorted(path.name for path in folder.iterdir())  # Windows' paths sort without case
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.") from error
    visible = [folder / name for name in names if not is_hidden(name)]
    tables = [path for path in visible if not is_about_data(path.name) and is_table(path)]
    taken = set(tables)
    return tables, [path for path in visible if path not in taken]


def is_table_folder(path: Path, expected: bool = False) -> bool:
    """Whether the folder holds tables and, unless those are `expected`, no mail."""
    if not path.is_dir() or is_maildir(path):
        return False
    if parts_of(path):
        return True
    tables, others = tables_in(path)
    if not tables or expected:
        return bool(tables)
    loose = [p for p in others if p.is_file() and not (kind_of(p) or is_about_data(p.name))]
    messages = [file for file in loose if file.suffix.lower() in _MESSAGES]
    is_mail = messages or len(loose) > len(tables)
    return not (is_mail or any(map(_may_store_mail, others)))


def is_about_data(name: str) -> bool:
    """True for a README, a codebook and the like."""
    return bool(_ABOUT_DATA.search(name))


def kind_of(path: Path) -> str:
    """What a file's name says that it is, if that is neither mail nor a table."""
    name = path.stem if path.suffix.lower() in COMPRESSED else path.name
    return _KINDS.get(PurePath(name).suffix.lower(), "")


def what_it_is(path: Path) -> str:
    """For a message on a path of no use: what it seems to be, and what is read."""
    if is_table_folder(path):
        return "It is a folder of tables: name the files in it."
    return f"It seems to be {_seems(path)}. Tables are read from {_TABLES}, and mail from {_MAIL}."


def check_may_be_mail(path: Path) -> None:
    """Refuse what plainly is something else, before the mail reader finds nothing in it."""
    if path.is_file() and (kind_of(path) or _seems(path) == _BINARY):
        raise InputError(f"{path}: neither mail nor a table. {what_it_is(path)}")
    if path.is_dir() and not _may_store_mail(path):
        leaves = (leaf for leaf in walk(path, maildirs=False) if not leaf.skipped)
        names = ["/".join([*leaf.folders, leaf.entry.name]) for leaf in leaves]
        if tables := [name for name in names if PurePath(name).suffix.lower() in TABLE_SUFFIXES]:
            raise InputError(
                f"{path}: its tables lie in subfolders, or are named as notes on data. List "
                f"those to read in data.files: {listed(list(map(printable_name, tables)), 5)}."
            )


def _seems(path: Path) -> str:
    if kind := "a folder" if path.is_dir() else kind_of(path):
        return kind
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if is_archive(path.name, start):
        return "an archive, but not of one table"
    text = _text(start)
    return "mail" if _is_mail(text) else "text" if text or not start else _BINARY


def zip_members(path: Path) -> list[str]:
    """The names of the files in a zip, less those that are hidden or about the data."""
    with zipfile.ZipFile(path) as archive:
        names = [name.replace("\\", "/").removeprefix("./") for name in archive.namelist()]
    visible = [n for n in names if n[-1:] != "/" and not any(map(is_hidden, n.split("/")))]
    wanted = [n for n in visible if PurePath(n).suffix.lower() not in _KINDS]
    return [name for name in wanted if not is_about_data(PurePath(name).name)]


def _opening(path: Path) -> tuple[str, bytes]:
    """The name and the first bytes of the file, or of the one file that is packed in it."""
    if path.suffix.lower() not in COMPRESSED:
        with path.open("rb") as file:
            return path.name, file.read(_START_BYTES)
    if PurePath(path.stem).suffix.lower() in TABLE_SUFFIXES:
        return path.stem, b""
    names = zip_members(path) if path.suffix.lower() == ".zip" else [path.stem]
    if names and all(PurePath(name).suffix.lower() in TABLE_SUFFIXES for name in names):
        return names[0], b""
    if len(names) == 1:
        with closing(archive_entries(path)) as entries:  # type: ignore[type-var]
            for name, stream in entries:
                if name == names[0] and stream:
                    return name, stream.read(_START_BYTES)
                if path.suffix.lower() != ".zip":
                    break  # a tar
    return "", b""


def _text(start: bytes) -> str:
    """Empty if the bytes are no text."""
    if KNOWN_HEADER.match(start):
        return start.decode("latin-1")  # which spares mail the guess of its encoding
    text = decode(start)[0]
    return "" if len(re.findall(r"[\0-\x08\x0e-\x19]", text)) > len(text) / 100 else text


def _is_mail(text: str) -> bool:
    return bool(KNOWN_HEADER.match(text[:1000].encode()) or re.match(r"\s*From \S+ ", text))


def _is_tabular(text: str, cut_short: bool) -> bool:
    """Whether the first lines are even rows. Prose has its commas too, but no column of numbers."""
    from flclassificationdata.readers.tables.arff import is_arff
    from flclassificationdata.readers.tables.dialects import are_numbers, is_boxed, is_spaced, words

    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()]
    lines = (lines[:-1] if cut_short and len(lines) > 1 else lines)[:500]
    if is_arff(lines) or (is_boxed(lines) and "|" in "".join(lines[:2])):
        return True
    lines = [line for line in lines if not line.startswith("#")][:50]
    if len(lines) > 2 and is_spaced(lines):
        widths = [len(words(line)) for line in lines]
        numeric = sum(map(are_numbers, zip(*map(words, lines[len(lines) // 2 :]), strict=False)))
        if lines[0][0] == '"' or (2 * numeric >= widths[-1] and len(set(widths[1:])) == 1):
            return True
    for separator in "\t,;|":
        rows = [next(csv.reader([line.strip(" ")], delimiter=separator)) for line in lines]
        if separator == "\t":
            rows = [line.split("\t") for line in lines]
        width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        even = [[cell.strip() for cell in cells] for cells in rows if len(cells) == width]
        full = [cells for cells in even if sum(map(bool, cells)) > 1]
        if len(even) < 0.8 * len(rows) or len(full) < max(3, len(even) / 2):
            continue
        if separator == "\t" or any(map(are_numbers, zip(*full[len(full) // 2 :], strict=True))):
            return True
        if len(full) == len(rows) and f"{separator} " not in lines[0]:
            return True
    return False


def _may_store_mail(path: Path) -> bool:
    """Whether it is an mbox, an archive, or a folder with files that may be messages."""
    try:
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(1000)
            is_mbox = b"From " in start[:8] or path.suffix.lower() in (".mbox", ".mbx")
            known = path.suffix.lower() in (*_KINDS, *TABLE_SUFFIXES)
            return not known and (is_mbox or is_archive(path.name, start))
        if not path.is_dir() or ((path / "summary.csv").exists() and (path / "runs").is_dir()):
            return False  # the results of a study
        files = (Path(leaf.entry) for leaf in walk(path, maildirs=True) if not leaf.skipped)
        return any(
            not kind_of(f) and f.suffix.lower() not in (*TABLE_SUFFIXES, *_DATA) for f in files
        )
    except OSError:
        return True  # the mail reader will say what is wrong
