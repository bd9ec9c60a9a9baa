"""Value labels and missing codes: how a column's codes read, in its own file and in others.

Whether a code reads as its label, as a number or as a gap follows from the labels, so two files
with one codebook read alike whichever codes their rows hold.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, value_key
from flclassificationdata.readers.tables.table import (
    Cell,
    Codebook,
    Table,
    coded,
    each_cell,
    number,
    quoted,
    to_array,
)
from flclassificationdata.rows import Array

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,15})(\.\d+)?(e[+-]\d\d)?", re.ASCII)
_ABSENT = (
    r"(not |un)(known|answered|stated|specified|recorded|reported|available|documented|asked)"
    r"|not (applicable|ascertained|assessed|measured|collected|provided|given|in universe)"
    r"|(do not|don'?t|did not|didn'?t|does not|doesn'?t) (know|remember|apply)|not sure|dk|n/?a"
    r"|no (answer|response|reply|data|information)|non-?response|inapplicable|iap|niu"
    r"|missing( data| values?)?|prefer not to (say|answer)|refused to (answer|say)"
    r"|keine angaben?|k\. ?a|weiss nicht|unbekannt|nicht bekannt|fehlend|trifft nicht zu"
    r"|ne sait pas|nsp|inconnue?|non renseignée?|sans réponse|manquante?"
    r"|no sabe|no contesta|ns|nc|desconocid[oa]|não sabe|não respondeu|ignorado|desconhecid[oa]"
    r"|non sa|non risponde|sconosciut[oa]|weet niet|onbekend|geen antwoord"
)
# A loan or a vaccine may be refused too.
_REFUSED = r"refus(ed|al)?|declined|skipped|(antwort )?verweigert|geweigerd|rifiuto"
_YES_AND_NO = [
    set(pair.split("/"))
    for pair in ("yes/no", "true/false", "ja/nein", "ja/nee", "oui/non", "sí/no", "sì/no")
]


def _phrases(words: str) -> re.Pattern[str]:
    """As in "99. Don't know / refused (vol.)"."""
    more = rf"(?:(?: ?[/,;] ?| or | - )(?:{_ABSENT}|{_REFUSED}))*"
    return re.compile(rf"\W*(?:\d+\W+)?(?:{words}){more}(?: \(.*\))?\W*")


_SAYS_ABSENT, _MAY_SAY_ABSENT = _phrases(_ABSENT), _phrases(f"{_ABSENT}|{_REFUSED}")


def codebook(
    labels: Mapping[str, str], gaps: Sequence[str], ranges: list[list[float]], measure: str
) -> Codebook:
    """From a variable's labels by code, its declared missing codes, and SPSS's `measure`."""
    book = Codebook(labels={}, named=False, gaps=list(gaps), ranges=ranges)
    valid = {code: label for code, label in labels.items() if not _is_gap(book, code)}
    book["gaps"] += _labelled_gaps(valid)
    valid = {code: label for code, label in valid.items() if code not in book["gaps"]}
    fillers = _fillers(valid)
    book["named"] = not fillers and _are_categories(valid, measure)
    kept = {code: label for code, label in labels.items() if code not in fillers and label}
    uses = Counter(map(value_key, kept.values()))
    book["labels"] = {c: w if uses[value_key(w)] == 1 else f"{w} ({c})" for c, w in kept.items()}
    return book


def _labelled_gaps(labels: Mapping[str, str]) -> list[str]:
    """The codes whose labels say that there is no answer."""
    found = [code for code, label in labels.items() if _MAY_SAY_ABSENT.fullmatch(_plain(label))]
    rest = {code: _plain(label) for code, label in labels.items() if code not in found}
    numbers = {_value(code) for code in rest}

    def adjoins(code: str) -> bool:
        value = _value(code)
        return bool(rest if isinstance(value, str) else numbers & {value - 1, value + 1})

    if len(found) > 1 or set(rest.values()) in _YES_AND_NO or not any(map(adjoins, found)):
        return found
    # One such label among the answers: "missing" beside "present" is an answer too.
    return found if len(rest) > 1 and _SAYS_ABSENT.fullmatch(_plain(labels[found[0]])) else []


def _fillers(labels: Mapping[str, str]) -> set[str]:
    """The steps of a scale whose labels say nothing: "..", or the step's own number."""
    uses = Counter(labels.values())
    marks = {c for c, w in labels.items() if uses[w] > 1 and not re.search(r"\w", w)}
    marks |= {code for code, label in labels.items() if not label.strip(".…")}
    numbers = {code: w for code, w in labels.items() if _NUMBER.fullmatch(w)}
    return marks | (numbers.keys() if all(c == w for c, w in numbers.items()) else set())


def _are_categories(labels: Mapping[str, str], measure: str) -> bool:
    """False where the labels only mark points on a scale, such as its ends and its middle."""
    values = list(map(_value, labels))
    codes = sorted(value for value in values if not isinstance(value, str))
    if len(values) < 2 or len(codes) < len(values):
        return len(values) > 1
    steps = np.diff(codes)
    if (steps == 1).any() or set(map(_plain, labels.values())) in _YES_AND_NO:
        return True
    if (steps % 1).any():
        return False
    if codes[0] > 1:  # as the wards 10, 20 and 30 are, and the ages "18 or less" and "90+" are not
        return len(codes) > 2 or measure == "nominal"
    return bool(np.ptp(steps) > 1) and measure != "scale"  # SPSS's default, so it decides last


def with_codebooks(
    table: Table, books: Mapping[str, Codebook], named: Sequence[str] | None = None
) -> Table:
    """A table of codes, as it reads. If `named` is given, just those columns read as labels."""
    arrays, blanked, settled = list(table.arrays), {}, {}
    for position, name in enumerate(table.columns):
        if not (book := books.get(name)):
            continue
        places, codes = coded(arrays[position])
        keys = [str(code) for code in codes[:-1]]
        if named is None:  # labels on 0 and 1 do not make categories of fifty other numbers
            bare = set(keys) - book["labels"].keys()
            is_named = book["named"] and len(bare) <= len(_answers(book))
        else:
            is_named = name in named
        settled[name] = book = book | {"named": is_named}
        arrays[position] = to_array([_read(book, code) for code in codes])[places]
        words = [book["labels"].get(key) if key in book["gaps"] else None for key in keys]
        rows = np.flatnonzero(np.array([*map(bool, words), False])[places])
        blanked[name] = {table.lines[row]: str(words[places[row]]) for row in rows}
    notes = [*table.notes, *_gap_notes(settled)]
    return replace(table, arrays=arrays, blanked=blanked, codebooks=settled, notes=notes)


def as_coded(table: Table, names: Sequence[str]) -> Table:
    """In these columns, a code is no gap merely because its label says so."""
    before = _gap_notes(books := dict(table.codebooks))
    for name in filter(None, map(table.spelling, names)):
        if book := books.get(name):
            found = _found_gaps(book)
            books[name] = book = book | {"gaps": [c for c in book["gaps"] if c not in found]}
            table = table.with_arrays({name: as_trained(table, name, book, [])})
    notes = [note for note in table.notes if note not in before]
    return replace(table, codebooks=books, notes=[*notes, *_gap_notes(books)])


def as_numbered(table: Table, names: Sequence[str]) -> Table:
    """In these columns, which a study declares to hold numbers, codes do not read as labels."""
    books = dict(table.codebooks)
    for name in filter(None, map(table.spelling, names)):
        if (book := books.get(name)) and book["named"]:
            table = table.with_arrays({name: _as_known(table.array(name), book, None)})
            books[name] = book | {"named": False}
            if _renumbers(book["labels"]):
                del books[name]
    return replace(table, codebooks=books)


def as_trained(
    table: Table, name: str, trained: Codebook | None, categories: Sequence[str] | None
) -> Array:
    """A column's cells as the training file's read. Without `categories` it is one of numbers."""
    own = table.codebooks.get(table.spelling(name) or "")
    if own == trained:
        return table.array(name, categories or ())
    if trained is None:
        return _as_known(table.array(name, categories or ()), own, categories)
    where = f"{table.source}: the column '{name}'"
    cells = table.array(name, [*(categories or ()), *_answers(trained).values()])
    if trained["named"] and not trained["labels"] and not (own and own["labels"]):
        _check_labelled(where, cells, categories or [])
    return _translated(where, cells, own, trained, "in training")


def withheld(book: Codebook | None) -> Codebook | None:
    """What a private model may keep. A program may have numbered the answers that rows hold."""
    if book is None:
        return None
    gaps = [] if book["named"] else book["gaps"]
    return Codebook(labels={}, named=book["named"], gaps=gaps, ranges=book["ranges"])


def in_common(tables: Sequence[Table], name: str) -> tuple[list[Table], Codebook | None]:
    """The tables with this column read in one way, and the codebook that they then share."""
    owns = [table.codebooks.get(table.spelling(name) or "") for table in tables]
    books = [book for book in owns if book]
    if not books or all(own == books[0] for own in owns):
        return list(tables), owns[0]
    labels = {code: label for book in reversed(books) for code, label in book["labels"].items()}
    named = {book["named"] for book in books if _answers(book)} == {True}
    gaps = list(dict.fromkeys(code for book in books for code in book["gaps"]))
    ranges = [list(ends) for ends in sorted({tuple(e) for book in books for e in book["ranges"]})]
    shared = Codebook(labels=labels, named=named, gaps=gaps, ranges=ranges)
    if named and not all(_agree(_answers(book), _answers(shared)) for book in books):
        # Each file numbers its answers in its own way, so only the labels mean anything.
        shared = Codebook(labels={}, named=True, gaps=[], ranges=[])
    read = []
    for table, own in zip(tables, owns, strict=True):
        if spelled := table.spelling(name):
            where, cells = f"{table.source}: the column '{name}'", table.array(name)
            if named and not shared["labels"] and not (own and own["named"]):
                _check_labelled(where, cells, [w for b in books for w in b["labels"].values()])
            cells = _translated(where, cells, own, shared, "in another file")
            table = table.with_arrays({spelled: cells})
        read.append(table)
    return read, shared


def _translated(where: str, cells: Array, own: Codebook | None, book: Codebook, when: str) -> Array:
    """Cells that were read by their `own` codebook, or by none, as they read by another."""
    labels, codes = book["labels"], _codes(book)
    own_labels, own_codes = (own["labels"], _codes(own)) if own else ({}, {})

    def differs(now: Mapping[str, str], then: Mapping[str, str]) -> InputError:
        return InputError(
            f"{where} has the value labels {_described(now)}, and {when} it has "
            f"{_described(then)}. Give its values the same codes and labels in both."
        )

    if own and not book["named"] and not _nested(_answers(own), _answers(book)):
        raise differs(_answers(own), _answers(book))
    if not own and not _are_labels(where, coded(cells)[1], book):
        codes = {}

    def read(cell: Cell) -> Cell:
        if cell is None:
            return None
        code = own_codes.get(value_key(cell), str(cell)) if isinstance(cell, str) else str(cell)
        label = own_labels.get(code)
        if (same := codes.get(value_key(label or cell))) and (label or not own):
            return _read(book, _value(same))
        if code in labels and (label or value_key(labels[code]) in own_codes):
            raise differs(own_labels, labels)
        if label:
            return label if book["named"] else _value(code)
        return _read(book, cell)

    return each_cell(cells, read)


def _are_labels(where: str, cells: Sequence[Cell], book: Codebook) -> bool:
    """Whether cells may be labels. Where labels are numbers, the column must show which it has."""
    keys, codes = {value_key(cell) for cell in cells if cell is not None}, _codes(book)
    both = sorted(k for k in keys if k in codes and k in book["labels"] and codes[k] != k)
    only_labels = bool(keys & codes.keys() - book["labels"].keys())
    if both and only_labels == bool(keys & book["labels"].keys() - codes.keys()):
        raise InputError(
            f"{where} holds {both[0]}, which may be a code or a label: "
            f"{_described(book['labels'])}. Give a file that has value labels."
        )
    return only_labels or not both


def _as_known(cells: Array, own: Codebook | None, categories: Sequence[str] | None) -> Array:
    """For a model of a file with no codebook: labels or codes, whichever it knows."""
    labels, codes = (own["labels"], _codes(own)) if own else ({}, {})
    known = set(map(value_key, categories or ()))
    by_label, by_code = (len(known & set(map(value_key, keys))) for keys in (codes, labels))
    renumbers = _renumbers(labels)

    def read(cell: Cell) -> Cell:
        code = codes.get(value_key(cell), str(cell)) if isinstance(cell, str) else str(cell)
        if code not in labels:
            return cell
        if categories is None:
            return _value(labels[code] if renumbers else code)
        return _value(code) if by_code > by_label else labels[code]

    return each_cell(cells, read)


def _renumbers(labels: Mapping[str, str]) -> bool:
    """Where 1 is labelled "10", a column's numbers are its labels, and not its codes."""
    return any(_NUMBER.fullmatch(label) and label != code for code, label in labels.items())


def _check_labelled(where: str, cells: Array, labels: Sequence[str]) -> None:
    known = set(map(value_key, labels))
    for cell in coded(cells)[1]:
        if isinstance(cell, int | float) and value_key(cell) not in known:
            raise InputError(
                f"{where} holds the code {cell}, whose meaning is not known. Give the labels "
                f"({listed(list(map(quoted, labels)), 3)}), or a file that has value labels."
            )


def _read(book: Codebook, code: Cell) -> Cell:
    if code is None or _is_gap(book, str(code)):
        return None
    return book["labels"].get(str(code), code) if book["named"] else code


def _is_gap(book: Codebook, code: str) -> bool:
    if code in book["gaps"]:
        return True
    if not book["ranges"] or isinstance(value := _value(code), str):
        return False
    return any(low <= value <= high for low, high in book["ranges"])


def _answers(book: Codebook) -> dict[str, str]:
    return {code: label for code, label in book["labels"].items() if not _is_gap(book, code)}


def _codes(book: Codebook) -> dict[str, str]:
    return {value_key(label): code for code, label in book["labels"].items()}


def _found_gaps(book: Codebook) -> dict[str, str]:
    """Those that only their labels make gaps. Stata's and SAS's .a to .z are declared."""
    labels = {c: book["labels"].get(c, "") for c in book["gaps"] if not c.startswith(".")}
    return {c: label for c, label in labels.items() if _MAY_SAY_ABSENT.fullmatch(_plain(label))}


def _gap_notes(books: Mapping[str, Codebook]) -> list[str]:
    found = [f"'{n}' ({_described(gaps)})" for n, b in books.items() if (gaps := _found_gaps(b))]
    note = "codes whose labels mean no answer are empty cells, unless data.as_is lists the column"
    return [f"{note}: {listed(found, 5)}"] if found else []


def _pairs(labels: Mapping[str, str]) -> set[tuple[str, str]]:
    return {(code, value_key(label)) for code, label in labels.items()}


def _nested(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    return _pairs(one) <= _pairs(other) or _pairs(other) <= _pairs(one)


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    """Whether no code has two labels, and no label two codes."""
    pairs = _pairs(one) | _pairs(other)
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def _described(labels: Mapping[str, str]) -> str:
    return listed([f"{code} = {quoted(label)}" for code, label in labels.items()], 8)


def _plain(label: str) -> str:
    return header_key(label[:200]).replace("’", "'")


def _value(code: str) -> float | str:
    return number(float(code)) if _NUMBER.fullmatch(code) else code
