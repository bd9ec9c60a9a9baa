"""The features of a whole corpus, through the cache."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.cache import Entry, Stored, cached, files_digest
from flclassificationdata.columns import Column, MixedColumns, declared_columns
from flclassificationdata.encoders import (
    Encoder,
    HashedWords,
    MailEncoder,
    NumericColumns,
    Pixels,
    WordVectors,
)
from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, places_in, suggestion
from flclassificationdata.rows import Array, Features, Schema, from_arrays, to_arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.text import Texts, Tokeniser, pack_words, unpack_words


@dataclass(frozen=True)
class Encoded:
    x: Features  # of every row, mapped from the cache
    schema: Schema
    load_encoder: Callable[[], Encoder]  # put off, since only saving a model needs it
    learned: tuple[str, ...] = ()  # what the encoding took from training rows


def encode_table(table: Entry, chosen: list[str] | None) -> Encoded:
    """The chosen columns in the order given, or all."""
    names, values = table.meta["columns"], table.arrays["values"]
    positions = _positions(chosen, names) if chosen else list(range(len(names)))
    columns = tuple(names[position] for position in positions)
    bounds: dict[str, Any] = {
        side: tuple(float(bound[position]) for position in positions)
        for side, bound in table.meta["bounds"].items()
    }
    if bounds:
        bounds["norm"] = float(np.linalg.norm(np.abs([bounds["low"], bounds["high"]]).max(axis=0)))
    schema = Schema(tuple(table.meta["classes"]), "dense", len(columns), columns, **bounds)
    x = values.take(positions, axis=1) if chosen else values
    return Encoded(x, schema, functools.partial(NumericColumns, columns))


def encode_own_table(table: Entry, rows: Array, settings: DataSettings) -> Encoded:
    """Categories and fill values that the settings do not give come from these rows."""
    found = MixedColumns.load(table.meta).columns
    declared = declared_columns(settings, [column.name for column in found])

    def build() -> Stored:
        columns: list[Column] = []
        values = []
        for column, own in zip(found, table.arrays["values"].T, strict=True):
            columns.append(column if column.name in declared else column.fitted(own[rows]))
            if column.categories is not None:  # an empty cell takes the last place, which is none
                places = [*places_in(columns[-1].categories or [], column.categories), -1]
                own = np.array(places)[np.nan_to_num(own, nan=-1).astype(np.int64)]
            values.append(own)
        encoder = MixedColumns(tuple(columns))
        if not any(column.feature_names for column in columns):
            raise InputError("The training rows are empty in every column.")
        return encoder.state()[0], {"values": encoder.features(values)}

    entry = cached("columns", [table.key, _rows_digest(rows)], build)
    learned = {
        "the medians that fill empty cells, and which columns have such cells"
        if column.categories is None
        else "the lists of categories, taken from the training rows"
        for column in found
        if column.name not in declared
    }
    if learned:
        learned.add("which columns count as numbers or as categories")
    return dataclasses.replace(_mixed(table, entry), learned=tuple(sorted(learned)))


def encode_declared(table: Entry) -> Encoded:
    """A real site's table, whose columns the settings describe in full."""

    def build() -> Stored:
        encoder = MixedColumns.load(table.meta)
        return encoder.state()[0], {"values": encoder.features(list(table.arrays["values"].T))}

    return _mixed(table, cached("columns", table.key, build))


def encode_images(images: Entry) -> Encoded:
    x = images.arrays["values"]
    width = x.shape[1]
    low, high, norm = (0.0,) * width, (255.0,) * width, 255 * width**0.5
    schema = Schema(tuple(images.meta["classes"]), "dense", width, low=low, high=high, norm=norm)
    return Encoded(x, schema, Pixels)


def hash_words(corpus: Entry, buckets: int, progress: Callable[[str], None]) -> Encoded:
    def encoder() -> MailEncoder:
        return HashedWords(Tokeniser.load(corpus.arrays), buckets, column=corpus.meta.get("text"))

    def build() -> Stored:
        progress("Hashing words")
        return _encode(corpus, encoder())

    entry = cached("hashed", [corpus.key, buckets], build)
    return _decode(entry, {}, encoder)


def look_up_words(corpus: Entry, table: Entry, *, sequences: bool) -> Encoded:
    """`table` comes from `word_vectors`."""
    vectors = table.arrays["vectors"]

    def encoder() -> MailEncoder:
        words = unpack_words(table.arrays["words"])
        tokeniser, column = Tokeniser.load(corpus.arrays), corpus.meta.get("text")
        return WordVectors(tokeniser, words, vectors, sequences, column=column)

    stage = "sequences" if sequences else "means"
    entry = cached(stage, [corpus.key, table.key], lambda: _encode(corpus, encoder()))
    return _decode(entry, {"vectors": vectors}, encoder)


def word_vectors(
    corpus: Entry, rows: Array, settings: DataSettings, seed: int, progress: Callable[[str], None]
) -> Entry:
    """`words` and `vectors` from the file in the settings, or else trained on these rows."""
    if settings.vectors is not None:
        return vectors_from(Path(settings.vectors), progress)

    def build() -> Stored:
        from flclassificationdata.word2vec import train_vectors

        progress(f"Training word vectors on {len(rows):,} mails")
        words, vectors = train_vectors(Texts.load(corpus.arrays), rows, settings.dimensions, seed)
        return {}, {"words": pack_words(words), "vectors": vectors}

    return cached("vectors", [corpus.key, _rows_digest(rows), settings.dimensions, seed], build)


def vectors_from(path: Path, progress: Callable[[str], None]) -> Entry:
    def build() -> Stored:
        from flclassificationdata.vector_files import read_vectors

        progress(f"Reading {path.name}")
        words, vectors = read_vectors(path)
        return {}, {"words": pack_words(words), "vectors": vectors}

    return cached("vectors", files_digest([path]), build)


def _rows_digest(rows: Array) -> str:
    """Of the rows themselves, so that all ways of dealing them share what is learned from them."""
    return hashlib.sha256(rows.tobytes()).hexdigest()


def _mixed(table: Entry, encoded: Entry) -> Encoded:
    encoder = MixedColumns.load(encoded.meta)
    schema = encoder.schema(tuple(table.meta["classes"]))
    return Encoded(encoded.arrays["values"], schema, lambda: encoder)


def _positions(chosen: list[str], names: list[str]) -> list[int]:
    keys = [header_key(name) for name in names]
    positions: list[int] = []
    for name in chosen:
        if header_key(name) not in keys:
            raise InputError(
                f"data.columns: there is no feature '{name}'.{suggestion(name, names)} "
                f"The features are {listed(names)}."
            )
        if (position := keys.index(header_key(name))) in positions:
            raise InputError(f"data.columns names '{names[position]}' more than once.")
        positions.append(position)
    return positions


def _encode(corpus: Entry, encoder: MailEncoder) -> Stored:
    x = encoder.features(Texts.load(corpus.arrays))
    return dataclasses.asdict(encoder.schema(tuple(corpus.meta["classes"]))), to_arrays(x)


def _decode(entry: Entry, shared: dict[str, Array], encoder: Callable[[], Encoder]) -> Encoded:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.meta.items()
    }
    schema = Schema(**fields)
    return Encoded(from_arrays(entry.arrays | shared, schema), schema, encoder)
