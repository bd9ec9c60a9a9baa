"""Bytes to text, when the character set is unnamed or named wrongly."""

import codecs
import re
import unicodedata
from collections import Counter

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it begins with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

# Windows writes its own supersets under the names of the standards.
_REALLY = {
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
_EAST_ASIAN = {
    "gb18030": "Chinese",
    "cp950": "Chinese",
    "cp932": "Japanese",
    "euc_jp": "Japanese",
    "cp949": "Korean",
}
_OTHER_SCRIPTS = {
    "cp1251": "Russian",
    "koi8_r": "Russian",
    "cp1253": "Greek",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp874": "Thai",
    **_EAST_ASIAN,
}

# Latin code pages differ in a few letters, too few for a statistical detector: it takes "Müller"
# for Chinese. The right page is the one whose letters belong to one language. Commonest first.
_ALPHABETS = {
    "cp1252": ("äöüß", "àâçèéêëîïôùûüœ", "áéíñóúü", "àáâãçéêíóôõú", "àèéìòù", "åäöé", "åæøé"),
    "cp1250": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áäčďéíľĺňóôŕšťúýž", "áéíóöőúüű", "ăâîşţ", "čćđšž"),
    "cp1254": ("âçğıİîöşûü",),
    "iso8859-2": ("ąćęłńóśźż", "áčďéěíňóřšťúůýž"),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž"),
    "cp850": ("äöüß", "àâçèéêëîïôùûü", "áéíñóúü"),
    "mac_roman": ("äöüß", "àâçèéêëîïôùûüœ", "áéíñóúü"),
}
_PUNCTUATION = frozenset("\xa0\xad‘’‚“”„–—…•·´")
_SYMBOLS = frozenset("€£¥¢§©®™°±²³µ¼½¾×÷«»¡¿ªº")

_SAMPLE_BYTES = 1 << 15
_ENOUGH_FOR_STATISTICS = 200  # bytes; on a subject line, charset-normalizer is often wrong
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}+[\x80-\xff][@-~\x80-\xff]*+")


def wide_charset(data: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec that `data` begins in, with or without a byte-order mark."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    even, odd = data[0:512:2], data[1:512:2]
    for name, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 4 and low.count(0) <= len(low) / 50:
            return name
    return None


def decode(data: bytes, label: str | None = None) -> tuple[str, str]:
    """The text in `data`, and the codec that read it. `label` is believed unless the bytes object.

    Bytes that mean nothing in that codec become U+FFFD.
    """
    name = _charset(data, _codec(label))
    if name == "utf-8":
        text = data.decode(name, "surrogateescape")
        # Stray bytes in UTF-8 were pasted or appended by a Windows program.
        text = re.sub("[\udc80-\udcff]+", _as_windows, text)
    else:
        text = re.sub("[\ud800-\udfff]", "\ufffd", data.decode(name, "replace"))
    return text.lstrip("\ufeff"), name


def _as_windows(stray: re.Match[str]) -> str:
    return stray[0].encode("ascii", "surrogateescape").decode("cp1252", "replace")


def _codec(label: str | None) -> str | None:
    name = (label or "").strip("\"' \t;").lower().removeprefix("x-").removeprefix("unicode-1-1-")
    name = re.sub(r"^(?:windows|win|cp)[-_]?(?=\d)", "cp", name).removesuffix("-i")
    try:
        name = codecs.lookup(name).name
        b"a".decode(name, "replace")  # raises for codecs that are not for text, such as "zip"
    except (LookupError, ValueError):
        return None
    return _REALLY.get(name, name)


def _charset(data: bytes, label: str | None) -> str:
    if wide := wide_charset(data):
        return wide
    if label and label.startswith(("utf-16", "utf-32")):
        if b"\0" in data or not _reads_as_utf8_text(data):
            return label
        label = None
    if data.isascii():
        if label and label.startswith(("iso2022", "utf-7", "hz")):
            return label
        return "iso2022_jp_ext" if b"\x1b$B" in data else "utf-8"

    # Other text is almost never valid UTF-8 by chance, apart from a few East Asian characters.
    text = data.decode("utf-8", "surrogateescape")
    stray = len(data) - len(text.encode("utf-8", "ignore"))
    if not stray:
        by_chance = not re.search("[\xc0-\xff\u0800-\U0010ffff]|[^\0-\x7f]{5}", text)
        return label if label in _EAST_ASIAN and by_chance and _fits(data, label) else "utf-8"

    if label == "cp1252":  # what programs say when they do not know
        return _other_script(_sample(data), least_bytes=16) or label
    if label and label != "utf-8" and _fits(data, label):
        return label
    sound = len(text) - len(text.encode("ascii", "ignore")) - stray
    if sound >= 2 * stray:
        return "utf-8"
    sample = _sample(data)
    return _other_script(sample, least_bytes=4) or _latin_page(sample)


def _reads_as_utf8_text(data: bytes) -> bool:
    return not re.search("[\0-\x08\x0e-\x1f\ufffd]", data.decode("utf-8", "replace"))


def _fits(data: bytes, name: str) -> bool:
    """True if few characters are damaged, as happens when a relay folds a long line."""
    text = data.decode(name, "replace")
    foreign = len(text) - len(text.encode("ascii", "ignore"))
    return text.count("\ufffd") <= foreign / 10


def _sample(data: bytes) -> bytes:
    """The words that are not ASCII. Markup and numbers would drown them."""
    words: list[bytes] = []
    size = 0
    for match in _FOREIGN_WORD.finditer(data):
        words.append(match[0][:_SAMPLE_BYTES])
        size += len(words[-1])
        if size > _SAMPLE_BYTES:
            break
    return b" ".join(words)


def _other_script(sample: bytes, least_bytes: int) -> str | None:
    """The code page of a script other than Latin, whose words hold hardly any ASCII."""
    runs = re.findall(rb"[\x80-\xff]{3,}|(?:[\x81-\x9f][@-~\x80-\xfc]){2,}", sample)
    size = sum(len(run) for run in runs if len(set(run)) > 2)  # not a ruled line
    if size < max(least_bytes, len(sample) / 2):
        return None
    if size >= _ENOUGH_FOR_STATISTICS:
        from charset_normalizer import from_bytes

        best = from_bytes(sample, cp_isolation=list(_OTHER_SCRIPTS), enable_fallback=False).best()
        if best and best.coherence:
            return best.encoding
    score, name = max((_familiarity(sample, name), name) for name in _OTHER_SCRIPTS)
    return name if score > 0 else None


def _familiarity(sample: bytes, name: str) -> float:
    """Roughly the log odds that the letters are those of the page's language, and not chance."""
    from charset_normalizer.constant import FREQUENCIES

    language = _OTHER_SCRIPTS[name]
    # The commonest letters, in order. Japanese has a list for each of its three scripts.
    common = [
        c for key, letters in FREQUENCIES.items() if key.startswith(language) for c in letters
    ]
    text = sample.decode(name, "replace")
    if name in _EAST_ASIAN:
        odds, otherwise = dict.fromkeys(common, 4.0), 0.1
    else:
        odds, otherwise = {c: 2.0 if rank < 10 else 0.5 for rank, c in enumerate(common)}, -2.0
        text = re.sub(r"\b\w", lambda initial: initial[0].lower(), text)
    odds["\ufffd"] = -10.0
    return sum(odds.get(char, otherwise) for char in text if not char.isascii())


def _latin_page(sample: bytes) -> str:
    def misfits(name: str) -> float:
        text = sample.decode(name, "replace")
        # A symbol may touch a word but stands inside none, and no capital follows a small letter.
        inside = re.findall(r"(?<=[^\W\d])[^\0-\x7f](?=[^\W\d])", text)
        cost: float = sum(char in _SYMBOLS or char in "‚„“”" for char in inside)
        cost += sum(map(str.isupper, re.findall(r"(?<=[a-z])[^\0-\x7f]", text)))
        letters: Counter[str] = Counter()
        for char, count in Counter(text).items():
            if char.isascii() or char in _PUNCTUATION or char in _SYMBOLS:
                continue
            if unicodedata.category(char) in ("Ll", "Lu"):
                letters[char if char == "İ" else char.lower()] += count
            else:
                cost += 2 * count
        foreign = min(
            sum(count for char, count in letters.items() if char not in alphabet)
            for alphabet in _ALPHABETS[name]
        )
        # Names from several Western countries in one file are likelier than another code page.
        return cost + (foreign / 2 if name == "cp1252" else foreign + 0.4)

    return min(_ALPHABETS, key=misfits)
