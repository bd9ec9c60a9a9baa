"""A prediction as an exact sum: a base, and what each feature, column or word adds to it.

A classifier's package takes part with a module `reasons`, whose `contributions(model, x, contrast)`
gives `Contributions` by feature. For means of word vectors it also needs `centre(model)`, a usual
row, and `IN_STEPS = True` if the model's output jumps as a feature moves, like that of trees.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from flclassificationdata.features.columns import MixedColumns
from flclassificationdata.features.encoders import VectorEncoder, token_counts
from flclassificationdata.features.tokens import Texts
from flclassificationdata.outcomes import QUANTITIES
from flclassificationdata.rows import Array, Features
from flsuite.classifier import module_of
from flsuite.learning.outcome_scale import OutcomeScale
from flsuite.store.saved_model import Model

_CELLS = 2**20  # of rows and features, that are worked on at once


class Contrast(NamedTuple):
    """For each row, the output that is explained, and the class that it is measured against."""

    towards: Array
    against: Array | None = None  # a number, a count or a hazard stands alone

    @classmethod
    def of(cls, model: Model, x: Features, towards: Array | None) -> Self:
        """Against the likeliest of the other classes."""
        if towards is None:
            return cls(np.zeros(x.shape[0], np.intp))
        towards = np.asarray(towards, np.intp)
        if len(model.classifier.schema.classes) == 2:
            return cls(towards, 1 - towards)
        first, second = np.argsort(-model.classifier.predict(model.parameters, x))[:, :2].T
        return cls(towards, np.where(first == towards, second, first))

    def rows(self, index: Array | slice) -> "Contrast":
        return Contrast(self.towards[index], None if self.against is None else self.against[index])

    def lead(self, by_output: Array, *places: Array) -> Array:
        """For each row, `by_output[towards, *places]` less the same for `against`, as float64."""
        own = np.asarray(by_output[self.towards, *places], np.float64)
        return own if self.against is None else own - by_output[self.against, *places]

    def of_words(self, x: Features, weights: Array) -> Features:
        """Sparse rows times the lead of their (outputs, buckets) weights."""
        by_value = self.rows(np.repeat(np.arange(x.shape[0]), np.diff(x.indptr)))
        values = x.data * by_value.lead(weights, x.indices)
        return sparse.csr_array((values, x.indices, x.indptr), shape=x.shape)


class Contributions(NamedTuple):
    """They add up to the log-odds, the number, or the logarithm of the count or the hazard.

    A forest averages votes. Its own add up to the class's probability: `OF_PROBABILITY = True`.
    """

    base: Array  # (rows,)
    parts: Any  # (rows, features, columns or words), dense or sparse


def in_own_units(model: Model, margins: Contributions) -> Contributions:
    """Of a number, or of a count's logarithm, before a private model keeps it within its range."""
    schema = model.classifier.schema
    if schema.outcome not in QUANTITIES:
        return margins
    scale = OutcomeScale.of(schema, model.parameters)
    mean, step = scale.centre, scale.step
    if scale.is_count:
        mean, step = np.log(mean), step / mean
    return Contributions(mean + step * margins.base, step * margins.parts)


def exact_form(model: Model) -> ModuleType | None:
    """The module `reasons` of the model's package, if that is exact for what the model reads."""
    module = module_of(model.classifier.options.name, "reasons")
    by_vectors = isinstance(model.encoder, VectorEncoder)
    return None if by_vectors and not hasattr(module, "centre") else module


def blocks(rows: int, width: int) -> Iterator[slice]:
    size = max(1, _CELLS // width)
    return (slice(first, first + size) for first in range(0, rows, size))


class Columns(NamedTuple):
    """A table's own columns, each with the features from its start to the next."""

    names: list[str]
    starts: Array

    @classmethod
    def of(cls, model: Model) -> Self:
        if isinstance(model.encoder, MixedColumns):
            read = [column for column in model.encoder.columns if column.feature_names]
            ends = np.cumsum([len(column.feature_names) for column in read])
            return cls([column.name for column in read], np.r_[0, ends[:-1]])
        schema = model.classifier.schema
        names = schema.columns or [f"feature {k + 1}" for k in range(schema.width)]
        return cls(list(names), np.arange(schema.width))

    def summed(self, by_feature: Array) -> Array:
        return np.add.reduceat(by_feature, self.starts, axis=1)


def word_counts(texts: Texts) -> Features:
    """Sparse (texts, words): how often each text has each of `texts.words`."""
    counts = token_counts(texts.ids, texts.offsets, len(texts.words))
    counts.sum_duplicates()
    return counts


def by_vector_word(
    model: Model, form: ModuleType, texts: Texts, x: Array, contrast: Contrast
) -> Contributions:
    """For `x`, the means of these texts' vectors: sparse parts, by the place in `texts.words`.

    What a feature adds is shared among the words by how far each moves it from the centre. A step
    has no slope, so it goes only to the words that lie on the mail's side of the centre.
    """
    assert isinstance(model.encoder, VectorEncoder)
    centre, in_steps = np.asarray(form.centre(model), np.float64), getattr(form, "IN_STEPS", False)
    base, parts = form.contributions(model, x, contrast)
    if not in_steps:
        at_centre = form.contributions(model, np.tile(centre, (len(x), 1)), contrast).parts
        base, parts = base + at_centre.sum(axis=1), parts - at_centre

    words = len(texts.words)
    pieces = model.encoder.look_up(Texts(texts.words, np.arange(words), np.arange(words + 1)))
    by_word = word_counts(texts)
    for row, own in enumerate(map(slice, by_word.indptr[:-1], by_word.indptr[1:])):
        read = pieces[by_word.indices[own]]
        word_of = np.repeat(np.arange(read.shape[0]), read.lengths)
        moves = (read.vectors[read.tokens] - centre) * by_word.data[own][word_of, None]
        if in_steps:
            moves = np.maximum(moves * np.sign(x[row] - centre), 0)
        total = moves.sum(axis=0)
        rates = np.divide(parts[row], total, out=np.zeros(len(total)), where=total != 0)
        by_word.data[own] = np.bincount(word_of, moves @ rates, read.shape[0])
        base[row] += parts[row, total == 0].sum()  # as where a mail has no known word
    return Contributions(base, by_word)
