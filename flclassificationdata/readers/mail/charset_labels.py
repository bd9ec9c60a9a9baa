"""Which of a message's charset labels are usable. Senders often state none, or a wrong one."""

import codecs
import re
from dataclasses import dataclass, field

from flclassificationdata.readers.decoding import decode, guess_encoding

# Windows writes its own supersets under the names of the standards.
_MEANT = {
    "ascii": None,
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "tis-620": "cp874",
    # Python's own codecs, which are no character sets.
    **dict.fromkeys(["idna", "punycode", "raw-unicode-escape", "unicode-escape"]),
}
_WIDE = ("utf-16", "utf-32")
# A byte-order mark, or two wide characters. chardet can take a few stray NULs for UTF-16.
_WIDE_START = re.compile(rb"\xff\xfe|\xfe\xff|(?:[^\0]\0{1,3}){2}|(?:\0{1,3}[^\0]){2}")
_SEVEN_BIT = ("iso2022", "utf-7", "hz")
_EAST_ASIAN = ("gb18030", "cp950", "cp932", "euc_jp", "cp949")
# A few East Asian characters can be valid UTF-8 by chance, but hardly ever these.
_SURELY_UTF8 = re.compile("[\xc0-\xff\u0800-\U0010ffff]|[^\0-\x7f]{5}")
_NOT_IN_TEXT = re.compile("[\0-\x08\x0e-\x1f\ufffd]")
_MOST_GUESSES = 100  # in one message, where the last then stands for the rest: each takes 2 ms


@dataclass
class MailDecoder:
    """Decodes the parts and headers of one message, and remembers what it had to guess."""

    encoding: str | None = None  # takes the place of the guess
    guesses: list[str] = field(default_factory=list)

    def __call__(self, data: bytes, label: str | None) -> str:
        known = _usable(data, _codec(label)) or self.encoding
        if not known and len(self.guesses) >= _MOST_GUESSES:
            known = self.guesses[-1]
        text, codec = decode(data, known)
        if not known:
            self.guesses.append(codec)
        return re.sub("[\ud800-\udfff]", "\ufffd", text)  # UTF-7 can spell a lone surrogate


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, if an editor saved the whole file so. Its headers are then not ASCII."""
    if not _WIDE_START.match(data):
        return None
    return codec if (codec := guess_encoding(data[:4096])).startswith(_WIDE) else None


def _codec(label: str | None) -> str | None:
    name = (label or "").strip("\"' \t;").lower().removeprefix("x-").removeprefix("unicode-1-1-")
    name = re.sub(r"^(?:windows|win|cp)[-_]?(?=\d)", "cp", name).removesuffix("-i")
    try:
        name = codecs.lookup(name).name
        b"a".decode(name, "replace")  # raises for codecs that are not for text, such as "zip"
    except (LookupError, ValueError):
        return None
    return _MEANT.get(name, name)


def _usable(data: bytes, label: str | None) -> str | None:
    """The label, unless the bytes contradict it. Valid UTF-8 needs none, and outvotes one."""
    if wide := wide_encoding(data):
        return wide
    if label and label.startswith(_WIDE):
        if _NOT_IN_TEXT.search(data.decode("utf-8", "replace")):
            return label
        label = None
    if data.isascii():
        if label and label.startswith(_SEVEN_BIT):
            return label
        return None if b"\x1b$B" in data else "utf-8"  # ISO-2022-JP is all ASCII bytes
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return label if label and _fits(data, label) else None
    by_chance = label in _EAST_ASIAN and not _SURELY_UTF8.search(text)
    return label if label and by_chance and _fits(data, label) else "utf-8"


def _fits(data: bytes, label: str) -> bool:
    """True if few characters are damaged, as happens when a relay folds a long line."""
    text = data.decode(label, "replace")
    foreign = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") <= foreign / 10
