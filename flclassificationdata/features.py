"""The features of a whole corpus, through the cache."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from flclassificationdata.cache import Entry, State, cached, files_digest
from flclassificationdata.encoders import (
    Columns,
    Encoder,
    HashedWords,
    MailEncoder,
    WordVectors,
)
from flclassificationdata.rows import Array, Features, Schema, Sequences
from flclassificationdata.settings import DataSettings
from flclassificationdata.text import Texts, Tokeniser, pack_words, unpack_words


@dataclass(frozen=True)
class Encoded:
    x: Features  # of every row, mapped from the cache
    schema: Schema
    load_encoder: Callable[[], Encoder]  # put off, since only saving a model needs it


def encode_table(table: Entry) -> Encoded:
    columns = tuple(table.meta["columns"])
    schema = Schema(tuple(table.meta["classes"]), "dense", len(columns), columns)
    if table.meta["bounds"]:
        low, high = ((bound,) * len(columns) for bound in table.meta["bounds"])
        norm = float(np.linalg.norm(np.maximum(np.abs(low), np.abs(high))))
        schema = dataclasses.replace(schema, low=low, high=high, norm=norm)
    return Encoded(table.arrays["values"], schema, functools.partial(Columns, columns))


def hash_words(corpus: Entry, buckets: int, progress: Callable[[str], None]) -> Encoded:
    def encoder() -> MailEncoder:
        return HashedWords(Tokeniser.load(corpus.arrays), buckets)

    def build() -> State:
        progress("Hashing words")
        return _encode(corpus, encoder())

    entry = cached("hashed", [corpus.key, buckets], build)
    schema = _schema(entry)
    parts = tuple(entry.arrays[name] for name in ("data", "indices", "indptr"))
    x = sparse.csr_array(parts, shape=(len(corpus.arrays["labels"]), buckets))
    return Encoded(x, schema, encoder)


def look_up_words(corpus: Entry, table: Entry, *, sequences: bool) -> Encoded:
    """`table` comes from `word_vectors`."""
    vectors = table.arrays["vectors"]

    def encoder() -> MailEncoder:
        words = unpack_words(table.arrays["words"])
        return WordVectors(Tokeniser.load(corpus.arrays), words, vectors, sequences)

    stage = "sequences" if sequences else "means"
    entry = cached(stage, [corpus.key, table.key], lambda: _encode(corpus, encoder()))
    arrays = entry.arrays
    x = Sequences(arrays["tokens"], arrays["offsets"], vectors) if sequences else arrays["values"]
    return Encoded(x, _schema(entry), encoder)


def word_vectors(
    corpus: Entry, rows: Array, settings: DataSettings, seed: int, progress: Callable[[str], None]
) -> Entry:
    """`words` and `vectors` from the file in the settings, or else trained on these rows."""

    def build() -> State:
        if settings.vectors is not None:
            from flclassificationdata.vector_files import read_vectors

            progress(f"Reading {Path(settings.vectors).name}")
            words, vectors = read_vectors(Path(settings.vectors))
        else:
            from flclassificationdata.word2vec import train_vectors

            progress(f"Training word vectors on {len(rows):,} mails")
            texts = Texts.load(corpus.arrays)
            words, vectors = train_vectors(texts, rows, settings.dimensions, seed)
        return {}, {"words": pack_words(words), "vectors": vectors}

    if settings.vectors is not None:
        return cached("vectors", files_digest([Path(settings.vectors)]), build)
    # Keyed by the rows themselves, so that all ways of dealing them share one training.
    chosen = hashlib.sha256(rows.tobytes()).hexdigest()
    return cached("vectors", [corpus.key, chosen, settings.dimensions, seed], build)


def _encode(corpus: Entry, encoder: MailEncoder) -> State:
    x = encoder.features(Texts.load(corpus.arrays))
    meta = dataclasses.asdict(encoder.schema(tuple(corpus.meta["classes"])))
    if isinstance(x, Sequences):
        return meta, {"tokens": x.tokens, "offsets": x.offsets}
    if sparse.issparse(x):
        return meta, {"data": x.data, "indices": x.indices, "indptr": x.indptr}
    return meta, {"values": x}


def _schema(entry: Entry) -> Schema:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.meta.items()
    }
    return Schema(**fields)
