"""For a model with no exact form: how far its output falls without one column or word."""

from collections.abc import Sequence

import numpy as np

from flclassificationdata.features.columns import MixedColumns
from flclassificationdata.features.mail import HashedWords, MailEncoder
from flclassificationdata.features.tokens import Texts
from flclassificationdata.rows import Array, Features
from flsuite.learning.column_survey import filled
from flsuite.prediction.contributions import Columns, Contrast
from flsuite.store.saved_model import Model

MOST_TOKENS = 5000  # of a mail, from its start
TRIED = 128  # words, or groups of words, that are left out in one pass
_KEPT = 16  # of those groups, for the next pass
_LEAST_LOG = np.log(1e-6)  # for a class that a model rules out


def without_columns(model: Model, x: Array, contrast: Contrast) -> Array:
    """(rows, columns). A column that is left out has its training mean, or else an empty cell."""
    starts, neutral = Columns.of(model).starts, _neutral_row(model)
    whole, changed = _output(model, x, contrast), x.astype(np.float32)
    falls = np.empty((len(x), len(starts)))
    for column, own in enumerate(map(slice, starts, [*starts[1:], None])):
        changed[:, own] = neutral[own]
        falls[:, column] = whole - _output(model, changed, contrast)
        changed[:, own] = x[:, own]
    return falls


def without_words(
    model: Model, tokens: Sequence[str], contrast: Contrast
) -> tuple[dict[str, int], Array, Array]:
    """For one mail: a number for each word, those of the numbers that were tried, and their falls.

    Words of one bucket have one number. Of many words, groups are left out first, and only the
    groups that matter most are taken apart. So a mail takes three passes at most.
    """
    encoder, text = model.encoder, Texts.of([tokens[:MOST_TOKENS]])
    assert isinstance(encoder, MailEncoder)
    number = encoder.bucket if isinstance(encoder, HashedWords) else None
    numbers = {word: number(word) if number else k for k, word in enumerate(text.words)}
    of_token = np.array([*numbers.values()], np.int64)[text.ids]

    def falls_without(groups: list[Array]) -> Array:
        kept = [text.ids, *(text.ids[~np.isin(of_token, group)] for group in groups)]
        texts = Texts(text.words, np.concatenate(kept), np.cumsum([0, *map(len, kept)]))
        outputs = _output(model, encoder.features(texts), contrast.rows(np.zeros(len(kept), int)))
        return np.asarray(outputs[0] - outputs[1:])

    tried = np.unique(of_token)
    while len(tried) > TRIED:
        groups = np.array_split(tried, TRIED)
        weightiest = np.argsort(-np.abs(falls_without(groups)), kind="stable")[:_KEPT]
        tried = np.concatenate([groups[k] for k in weightiest])
    return numbers, tried, falls_without(list(tried[:, None]))


def _output(model: Model, x: Features, contrast: Contrast) -> Array:
    """On the scale of `Contributions`, and of the log-odds for any model of classes."""
    predicted = model.classifier.predict(model.parameters, x)
    if model.classifier.schema.outcome == "count":
        with np.errstate(divide="ignore"):
            predicted = np.log(predicted)
    finite = np.where(np.isneginf(predicted), _LEAST_LOG, predicted)
    return contrast.lead(finite.T, np.arange(len(finite)))


def _neutral_row(model: Model) -> Array:
    encoder, schema = model.encoder, model.classifier.schema
    if (centre := model.parameters.get("centre")) is not None:
        return centre
    if not isinstance(encoder, MixedColumns):
        return np.zeros(schema.width)
    empty = encoder.features([np.full(1, np.nan, np.float32)] * len(encoder.columns))
    return np.asarray(filled(schema, model.parameters, empty)[0])
