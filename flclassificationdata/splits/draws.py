"""Each row's lot, from a hash of its content that is keyed with the seed.

No draw depends on another row, on the order of rows or columns, or on the form of the file.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np

from flclassificationdata.features.tokens import unpack_words
from flclassificationdata.names import header_key, name_hashes, value_key
from flclassificationdata.rows import Array
from flclassificationdata.storage.cache import Entry, Stored, cached

_AT_ONCE = 4096  # rows


class Draws(NamedTuple):
    """Independent, uniform in [0, 1), and (rows,) each. A person's rows share theirs."""

    test: Array
    validation: Array
    site: Array
    fraction: Array


def draws_for(content: Entry, seed: int, *, grouped: bool) -> Draws:
    """Of a user's rows. If `grouped`, rows with equal features share the first two draws."""

    def describe() -> Stored:
        features = _digests(_features(content), blake2b(digest_size=16)).view("<u8")
        return {}, {"features": features, "repeats": _repeats(content, features)}

    def build() -> Stored:
        rows = cached("row hashes", content.key, describe).arrays
        lots = _uniform(_units(content, **rows), seed)
        if grouped:
            lots[:2] = _uniform(_as_bytes(rows["features"]), seed)[:2]
        return {}, {"lots": lots}

    return Draws(*cached("draws", [content.key, seed, grouped], build).arrays["lots"])


def _features(content: Entry) -> Iterator[bytes]:
    """Words and categories count by their names, since other rows decide their numbers."""
    arrays = content.arrays
    if "values" not in arrays:
        words, ids = name_hashes(unpack_words(arrays["words"])), np.asarray(arrays["ids"])
        return (words[ids[a:b]].tobytes() for a, b in pairwise(arrays["offsets"].tolist()))
    if content.meta.get("kind") == "image":
        return (row.tobytes() for row in arrays["values"])
    columns = {}
    for column, values in zip(content.meta["columns"], arrays["values"].T, strict=True):
        if column["categories"] is None:  # one spelling for every NaN, and for both zeros
            cells = np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8").view("<u8")
        else:
            names = name_hashes([*map(value_key, column["categories"]), ""])
            cells = names[np.nan_to_num(values, nan=-1).astype(np.int64)]
        columns[header_key(column["name"])] = cells
    return _as_bytes(np.array([columns[name] for name in sorted(columns)]).T)


def _as_bytes(rows: Array) -> Iterator[bytes]:
    parts = (np.ascontiguousarray(rows[at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE))
    return chain.from_iterable(part.view(f"V{part[0].nbytes}").ravel().tolist() for part in parts)


def _repeats(content: Entry, features: Array) -> Array:
    """For each row of no person, how many such rows before it have its features, class and day.

    Only its own site counts for that, so a real site draws as it would in an experiment.
    """
    arrays, repeats = content.arrays, np.zeros(len(features), np.int64)
    rows = np.flatnonzero(arrays.get("person_hashes", repeats) == 0)
    ordered = np.sort(features[rows, 0])
    rows = rows[np.isin(features[rows, 0], ordered[1:][ordered[1:] == ordered[:-1]])]
    traits = [*features.T, *(arrays[key] for key in ("labels", "sites", "days") if key in arrays)]
    traits += [*_outcomes(content).T]
    kinds = zip(*(own[rows].tolist() for own in traits), strict=True)
    counters = defaultdict[tuple[int, ...], Iterator[int]](count)
    repeats[rows] = [next(counters[kind]) for kind in kinds]
    return repeats


def _units(content: Entry, features: Array, repeats: Array) -> Iterator[bytes]:
    """A row's person; or else how many equal rows precede it, its features, class and day."""
    arrays, nothing = content.arrays, np.zeros(len(features), np.int64)
    classes = [value_key(name).encode(errors="replace") for name in content.meta["classes"]]
    classes = classes or [b"", b""]  # the outcomes hold the strata
    counts = repeats.astype(">u8").view("<u8")
    starts = _as_bytes(np.column_stack([counts, features, _outcomes(content)]))
    rest = arrays.get("person_hashes", nothing), arrays["labels"], arrays.get("days", nothing)
    return (
        person.to_bytes(8) if person else start + classes[label] + (day.to_bytes(4) if day else b"")
        for start, person, label, day in zip(starts, *(own.tolist() for own in rest), strict=True)
    )


def _outcomes(content: Entry) -> Array:
    """(rows, any) uint64: the bits of an outcome that is no class, and else no column."""
    rows = len(content.arrays["labels"])
    outcomes = content.arrays.get("outcomes", np.zeros((rows, 0))) + 0.0
    return np.asarray(np.column_stack([outcomes]).astype("<f8").view("<u8"))


def _uniform(units: Iterable[bytes], seed: int) -> Array:
    """(4, units)."""
    keyed = blake2b(key=blake2b(str(seed).encode()).digest(), digest_size=32)
    return np.ascontiguousarray((_digests(units, keyed).view("<u8").T >> np.uint64(11)) * 2.0**-53)


def _digests(items: Iterable[bytes], fresh: blake2b) -> Array:
    """(items, bytes). To copy a hash takes half as long as to set one up."""
    digests = bytearray()
    for item in items:
        own = fresh.copy()
        own.update(item)
        digests += own.digest()
    return np.frombuffer(digests, np.uint8).reshape(-1, fresh.digest_size)
