"""The features of a whole corpus, through the cache."""

import dataclasses
import functools
import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import (
    Column,
    MixedColumns,
    declared_columns,
    public_ranges,
)
from flclassificationdata.features.corpus import corpus_texts, marks_and_tokens
from flclassificationdata.features.encoders import (
    HASHED,
    Encoder,
    MailEncoder,
    NumericColumns,
    Pixels,
    Subwords,
    VectorEncoder,
    WordVectors,
)
from flclassificationdata.features.images import OwnImages
from flclassificationdata.features.principal_components import centred_on, principal_components
from flclassificationdata.features.subword_files import (
    common_pieces,
    compiled,
    model_files,
    read_model,
)
from flclassificationdata.features.tokens import (
    EVERY_WORD,
    Texts,
    Tokeniser,
    pack_words,
    unpack_words,
)
from flclassificationdata.names import header_key, listed, places_in, suggestion
from flclassificationdata.rows import Array, Features, Schema, from_arrays, to_arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry, Stored, cached, files_digest

_MOST_COMPONENTS = 512  # their cost grows with the square


@dataclass(frozen=True)
class Encoded:
    x: Features  # of every row, mapped from the cache
    schema: Schema
    load_encoder: Callable[[], Encoder]  # put off, since only saving a model needs it
    learned: tuple[str, ...] = ()  # what the encoding took from training rows
    notes: tuple[str, ...] = ()


def encode_table(table: Entry, settings: DataSettings) -> Encoded:
    """The chosen columns in the order given, or all."""
    names, values, chosen = table.meta["columns"], table.arrays["values"], settings.columns
    positions = _positions(chosen, names) if chosen else list(range(len(names)))
    columns = tuple(names[position] for position in positions)
    bounds: dict[str, Any] = {
        side: tuple(float(bound[position]) for position in positions)
        for side, bound in table.meta["bounds"].items()
    }
    if bounds:
        bounds["norm"] = float(np.linalg.norm(np.abs([bounds["low"], bounds["high"]]).max(axis=0)))
    if ranges := public_ranges(settings, columns):
        bounds |= {"ranges": tuple(map(ranges.get, columns)), "roles": ("number",) * len(columns)}
    schema = Schema(tuple(table.meta["classes"]), "dense", len(columns), columns, **bounds)
    x = values.take(positions, axis=1) if chosen else values
    return Encoded(x, schema, functools.partial(NumericColumns, columns))


def without_swamping(content: Entry) -> Entry:
    """With a gap for each cell that the checks found to swamp its column."""
    if not (cells := content.meta.get("swamping")):
        return content
    values = np.array(content.arrays["values"])
    values[tuple(np.transpose(cells))] = np.nan
    return Entry(f"{content.key} unswamped", content.meta, content.arrays | {"values": values})


def encode_own_table(table: Entry, rows: Array, settings: DataSettings) -> Encoded:
    """Categories and fill values that the settings do not give come from these rows."""
    found = MixedColumns.load(table.meta).columns
    declared = declared_columns(settings, [column.name for column in found])
    cells = list(table.arrays["values"].T)

    def fit() -> Stored:
        pairs = zip(found, cells, strict=True)
        columns = tuple(c if c.name in declared else c.fitted(own[rows]) for c, own in pairs)
        if not any(column.feature_names for column in columns):
            raise InputError("The training rows are empty in every column.")
        return MixedColumns(columns).state()

    encoder = MixedColumns.load(cached("fitted", [table.key, rows_digest(rows)], fit).meta)
    learned = {
        "the medians that fill empty cells, and which columns have such cells"
        if column.categories is None
        else "the lists of categories, taken from the training rows"
        for column in found
        if column.name not in declared
    }
    return dataclasses.replace(
        encode_columns(table, encoder, cells), learned=tuple(sorted(learned))
    )


def recoded(values: Array, read: Column, wanted: Column) -> Array:
    """A column's values as `wanted` numbers its categories, with -1 for none of them."""
    if read.categories is None:
        return values
    places = places_in(wanted.categories or [], read.categories)
    if wanted.has_other:
        places = [len(wanted.categories or []) if place < 0 else place for place in places]
    # An empty cell takes the last place.
    return np.asarray(np.array([*places, -1])[np.nan_to_num(values, nan=-1).astype(np.int64)])


def encode_columns(table: Entry, encoder: MixedColumns, cells: Sequence[Array]) -> Encoded:
    """`cells` are each column's values in the table. Seeds with equal features share one copy."""
    triples = list(zip(cells, MixedColumns.load(table.meta).columns, encoder.columns, strict=True))

    def build() -> Stored:
        return {}, {"values": encoder.features([recoded(*triple) for triple in triples])}

    used = [
        [column.categories, column.has_other, column.marks_gaps, gaps, gaps and column.fill]
        for column, gaps in zip(encoder.columns, map(_gaps, cells), strict=True)
    ]
    x = cached("columns", [table.key, used], build).arrays["values"]
    return Encoded(x, encoder.schema(tuple(table.meta["classes"])), lambda: encoder)


def encode_images(images: Entry) -> Encoded:
    x, meta = images.arrays["values"], images.meta
    if "shape" not in meta:
        return Encoded(x, OwnImages((1, 28, 28), 255).schema(tuple(meta["classes"])), Pixels)
    encoder = OwnImages.load(meta)
    return Encoded(x, encoder.schema(tuple(meta["classes"])), lambda: encoder)


def hash_words(corpus: Entry, settings: DataSettings, progress: Callable[[str], None]) -> Encoded:
    verbatim = settings.features == "tfidf"

    def encoder() -> MailEncoder:
        tokeniser = EVERY_WORD if verbatim else Tokeniser.load(corpus.arrays)
        return HASHED[settings.features](tokeniser, settings.buckets, **_reading(corpus))

    def build() -> Stored:
        progress("Hashing words")
        return _encode(corpus, encoder(), corpus_texts(corpus.arrays, verbatim=verbatim))

    entry = cached("hashed", [corpus.key, settings.features, settings.buckets], build)
    return _decode(entry, {}, encoder)


def look_up_words(corpus: Entry, table: Entry, *, sequences: bool) -> Encoded:
    """`table` comes from `word_vectors`."""

    def encoder() -> MailEncoder:
        tokeniser = Tokeniser.load(corpus.arrays)
        return vector_encoder(table, tokeniser, sequences=sequences, **_reading(corpus))

    def build() -> Stored:
        read = marks_and_tokens if "definition" in table.arrays else corpus_texts
        return _encode(corpus, encoder(), read(corpus.arrays))

    entry = cached("sequences" if sequences else "means", [corpus.key, table.key], build)
    return _decode(entry, {"vectors": table.arrays["vectors"]}, encoder)


def vector_encoder(table: Entry, tokeniser: Tokeniser, **options: Any) -> VectorEncoder:
    arrays = table.arrays
    if "definition" in arrays:
        return Subwords(tokeniser, arrays["definition"], arrays["vectors"], **options)
    words = unpack_words(arrays["words"])
    return WordVectors(tokeniser, words, arrays["vectors"], **options)


def word_vectors(
    corpus: Entry, rows: Array, settings: DataSettings, seed: int, progress: Callable[[str], None]
) -> Entry:
    """The public vectors that the settings name, or else vectors trained on these rows."""
    if settings.public_vectors:
        return public_vectors(settings, progress)

    def build() -> Stored:
        from flclassificationdata.features.word2vec import train_vectors

        progress(f"Training word vectors on {len(rows):,} mails")
        words, vectors = train_vectors(corpus_texts(corpus.arrays), rows, settings.dimensions, seed)
        return {}, {"words": pack_words(words), "vectors": vectors}

    return cached("vectors", [corpus.key, rows_digest(rows), settings.dimensions, seed], build)


def public_vectors(settings: DataSettings, progress: Callable[[str], None]) -> Entry:
    """`vectors`, beside their `words` or the `definition` of their tokenizer."""
    if settings.features != "subwords":
        return vectors_from(Path(str(settings.vectors)), progress)
    files, width = model_files(settings), settings.dimensions
    digest = files_digest(files)

    def build() -> Stored:
        progress("Reading the word pieces")
        definition, table = read_model(files)
        if width > (most := min(*table.shape, _MOST_COMPONENTS)):
            raise InputError(f"data.dimensions is {width}, and this model allows at most {most}.")
        packed = np.frombuffer(zlib.compress(definition.encode()), np.uint8)
        note = (
            f"Mail is read as {len(table):,} public word pieces, by {width} principal components "
            f"of their vectors. The model's files have the digest {digest[:16]}."
        )
        scores = centred_on(principal_components(table, width), common_pieces(compiled(definition)))
        vectors = scores.astype(np.float16).astype(np.float32)
        return {"notes": [note]}, {"definition": packed, "vectors": vectors}

    return cached("subwords", [digest, width], build)


def vectors_from(path: Path, progress: Callable[[str], None]) -> Entry:
    def build() -> Stored:
        from flclassificationdata.features.vector_files import read_vectors

        progress(f"Reading {path.name}")
        words, vectors = read_vectors(path)
        return {}, {"words": pack_words(words), "vectors": vectors}

    return cached("vectors", files_digest([path]), build)


def rows_digest(rows: Array) -> str:
    """Of the rows themselves, so that all partitions of them share what is learned from them."""
    return hashlib.sha256(rows.tobytes()).hexdigest()


def _gaps(values: Array) -> int:
    return int(np.count_nonzero(np.isnan(values)))


def _positions(chosen: list[str], names: list[str]) -> list[int]:
    known = {header_key(name): position for position, name in enumerate(names)}
    positions: dict[int, None] = {}
    for name in chosen:
        if (position := known.get(header_key(name))) is None:
            raise InputError(
                f"data.columns: there is no feature '{name}'.{suggestion(name, names)} "
                f"The features are {listed(names)}."
            )
        if position in positions:
            raise InputError(f"data.columns names '{names[position]}' more than once.")
        positions[position] = None
    return list(positions)


def _reading(corpus: Entry) -> dict[str, Any]:
    """What an encoder must read of new mail, to match this corpus."""
    return {"column": corpus.meta.get("text"), "domains": corpus.meta.get("domains", False)}


def _encode(corpus: Entry, encoder: MailEncoder, texts: Texts) -> Stored:
    x = encoder.features(texts)
    return dataclasses.asdict(encoder.schema(tuple(corpus.meta["classes"]))), to_arrays(x)


def _decode(entry: Entry, shared: dict[str, Array], encoder: Callable[[], Encoder]) -> Encoded:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.meta.items()
    }
    schema = Schema(**fields)
    return Encoded(from_arrays(entry.arrays | shared, schema), schema, encoder)
