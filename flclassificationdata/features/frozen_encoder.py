"""New rows in the encoding of a saved model, which learns nothing from them."""

from collections import Counter
from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cached import Encoded, recoded
from flclassificationdata.features.columns import Column, MixedColumns, declared_columns
from flclassificationdata.features.corpus import corpus_texts
from flclassificationdata.features.encoders import Encoder, HashedWords, MailEncoder, WordVectors
from flclassificationdata.features.images import OwnImages
from flclassificationdata.features.private_columns import without_gap_words
from flclassificationdata.features.tokens import EVERY_WORD, Texts, Tokeniser
from flclassificationdata.features.trained import named
from flclassificationdata.names import header_key, listed
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry

_ENCODING_KEYS = ("categories", "fill", "bounds")


def encode_kept(
    content: Entry, settings: DataSettings, encoder: Encoder
) -> tuple[Encoded, list[str]] | None:
    """With notes for the reader. None where the settings alone decide the encoding."""
    if isinstance(encoder, MixedColumns) and content.meta.get("kind") == "table":
        return _table(content, settings, encoder)
    images = getattr(encoder, "images", encoder)  # a frozen network has them as its first stage
    if isinstance(images, OwnImages) and "shape" in content.meta:
        if not images.takes(OwnImages.load(content.meta)):
            return None
        schema = images.schema(tuple(content.meta["classes"]))
        return Encoded(content.arrays["values"], schema, lambda: images), []
    if isinstance(encoder, HashedWords) and settings.features == encoder.kind == "hashed":
        kept = settings.buckets == encoder.buckets
    else:
        kept = isinstance(encoder, WordVectors) and settings.features == "word2vec"
    if kept and isinstance(encoder, MailEncoder) and not settings.vectors:
        return (_mail(content, encoder), []) if settings.domains == encoder.domains else None
    return None


def differences(old: Encoder, new: Encoder) -> list[str]:
    """What keeps two encoders from giving the same features."""
    if isinstance(old, MixedColumns) and isinstance(new, MixedColumns):
        if [own.name for own in old.columns] != [own.name for own in new.columns]:
            return [f"the columns, which were {listed([own.name for own in old.columns], 100)}"]
        pairs = zip(old.columns, new.columns, strict=True)
        return [_described(before) for before, now in pairs if before != now]
    (before, old_arrays), (now, new_arrays) = old.state(), new.state()
    found = [
        f"{key}, which was {before.get(key)}"
        for key in sorted((before.keys() | now.keys()) - {"column"})
        if before.get(key) != now.get(key)
    ]
    return found or [
        f"its {name.replace('_', ' ')}"
        for name, array in old_arrays.items()
        if not np.array_equal(array, new_arrays.get(name, []))
    ]


def _described(column: Column) -> str:
    if column.categories is not None:
        return f"'{column.name}', which had the categories {listed(column.categories)}"
    marked = "marked" if column.marks_gaps else "unmarked"
    span = " and the range {:g}..{:g}".format(*column.bounds) if column.bounds else ""
    return f"'{column.name}', which had {marked} gaps filled with {column.fill:g}{span}"


def _table(table: Entry, settings: DataSettings, kept: MixedColumns) -> tuple[Encoded, list[str]]:
    read = MixedColumns.load(table.meta).columns
    found = {header_key(column.name): place for place, column in enumerate(read)}
    if found.keys() != {header_key(column.name) for column in kept.columns}:
        names = listed([column.name for column in kept.columns], 100)
        raise InputError(f"start_from keeps its columns, {names}: remove data.columns.")
    declared = declared_columns(settings, [column.name for column in kept.columns])
    values, notes = [], []
    for column in kept.columns:
        now = read[place := found[header_key(column.name)]]
        own, asked = table.arrays["values"][:, place], declared.get(column.name, column)
        if any(getattr(asked, key) != getattr(column, key) for key in _ENCODING_KEYS):
            raise InputError(
                f"start_from keeps its encoding of {_described(column)}: remove that column from "
                "data.categories, data.fill and data.ranges."
            )
        if (now.categories is None) != (column.categories is None):
            was, other = ("numbers", "words") if now.categories else ("categories", "numbers")
            raise InputError(
                f"start_from read the column '{column.name}' as {was}, and it now holds {other}. "
                "Correct the cells, or see data.missing and data.categorical."
            )
        own = without_gap_words(now, own) if column.has_other else own  # as in prediction
        values.append(recoded(own, now, column))
        if column.categories is not None and (lost := np.sum(values[-1][~np.isnan(own)] < 0)):
            notes.append(
                f"The column '{column.name}' has {lost:,} cells of a category that the starting "
                f"model does not know, which count as empty: {_unknown(now, own[values[-1] < 0])}."
            )
    schema = kept.schema(tuple(table.meta["classes"]))
    return Encoded(kept.features(values), schema, lambda: kept), notes


def _unknown(column: Column, places: Array) -> str:
    names = column.categories or []
    return named(Counter(names[int(place)] for place in places[~np.isnan(places)]))


def _mail(corpus: Entry, kept: MailEncoder) -> Encoded:
    texts = corpus_texts(corpus.arrays)
    if Tokeniser.load(corpus.arrays) != EVERY_WORD:  # a built-in corpus has lost its other words
        if kept.tokeniser == EVERY_WORD:
            raise InputError("start_from reads every word, and this data set keeps only lemmas.")
    elif kept.tokeniser != EVERY_WORD:
        texts = Texts.of(kept.tokeniser(texts[row]) for row in range(len(texts.offsets) - 1))
    encoder = replace(kept, column=corpus.meta.get("text"))
    schema = encoder.schema(tuple(corpus.meta["classes"]))
    return Encoded(encoder.features(texts), schema, lambda: encoder)
