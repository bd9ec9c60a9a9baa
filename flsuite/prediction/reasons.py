"""For each prediction, the words or columns that weighed most."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.mail import HashedWords, MailEncoder
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import Array, Features
from flsuite.prediction.contributions import Columns, Contrast, blocks, by_vector_word, exact_form
from flsuite.prediction.leaving_out import without_columns, without_words
from flsuite.prediction.word_reasons import (
    entries,
    largest,
    mail_reasons,
    shown,
    written_reasons,
)
from flsuite.store.saved_model import Model, ModelFile

_MAILS = 512  # that are worked on at once
_LONGEST_NAME = 80  # of a column with its category


def check_explainable(model: Model | ModelFile) -> None:
    """A file tells only whether it is vertical, so its built model must be checked too."""
    if isinstance(model, ModelFile):
        if model.vertical:
            raise InputError(
                "--explain: a vertical model gives no reasons, since they would tell the label "
                "holder of the other parties' columns"
            )
    elif model.encoder.reads == "image":
        raise InputError("--explain names words or columns, and this model reads images")
    elif model.encoder.reads == "mail" and not isinstance(model.encoder, MailEncoder):
        raise InputError("--explain cannot tell which words this model's own encoder reads")


def reasons(model: Model, inputs: Any, x: Features, towards: Array | None) -> list[str]:
    """A text for each of the mails or the table's rows, whose encoded and filled features are `x`.

    A positive figure is `towards` that row's class. A model without classes takes None.
    """
    check_explainable(model)
    contrast, found = Contrast.of(model, x, towards), list[str]()
    if isinstance(model.encoder, MailEncoder):
        mails = model.encoder.mails(inputs)
        for own in np.split(np.arange(len(mails)), range(_MAILS, len(mails), _MAILS)):
            found += _of_mails(model, [mails[row] for row in own], x[own], contrast.rows(own))
        return found
    for rows in blocks(*x.shape):
        found += _of_rows(model, x[rows], contrast.rows(rows))
    return found


def _of_rows(model: Model, x: Array, contrast: Contrast) -> Iterator[str]:
    """A column is named by the flag that the row has, such as "smoker = yes", if it has one."""
    columns, schema = Columns.of(model), model.classifier.schema
    if form := exact_form(model):
        parts = columns.summed(form.contributions(model, x, contrast).parts)
    else:
        parts = without_columns(model, x, contrast)
    flags = np.array([role != "number" for role in schema.roles] or False)
    names = [shown(name, _LONGEST_NAME) for name in (*columns.names, *(schema.columns or ()))]
    flagged = np.where(flags & (x > 0), len(columns.names) + np.arange(schema.width), 0)
    name_of = np.maximum.reduceat(flagged, columns.starts, axis=1)
    name_of = np.maximum(name_of, np.arange(len(columns.names)))
    top = largest(parts)
    picked = (np.take_along_axis(own, top, axis=1).tolist() for own in (name_of, parts))
    for places, values in zip(*picked, strict=True):
        yield entries([(names[place], value) for place, value in zip(places, values, strict=True)])


def _of_mails(
    model: Model, mails: Sequence[Mail], x: Features, contrast: Contrast
) -> Iterator[str]:
    encoder, form = model.encoder, exact_form(model)
    assert isinstance(encoder, MailEncoder)
    if not form:
        for row, mail in enumerate(mails):
            tokens, own = encoder.texts([mail])[0], contrast.rows(slice(row, row + 1))
            yield written_reasons(encoder, mail, *without_words(model, tokens, own))
    elif isinstance(encoder, HashedWords):
        parts = form.contributions(model, x, contrast).parts
        for mail, (buckets, values) in zip(mails, _each_row(parts), strict=True):
            yield mail_reasons(encoder, mail, buckets, values)
    else:
        texts = encoder.texts(mails)
        parts = by_vector_word(model, form, texts, x, contrast).parts
        for mail, (places, values) in zip(mails, _each_row(parts), strict=True):
            numbers = {texts.words[place]: place for place in places[largest(values)].tolist()}
            yield written_reasons(encoder, mail, numbers, places, values)


def _each_row(parts: Features) -> Iterator[tuple[Array, Array]]:
    for own in map(slice, parts.indptr[:-1], parts.indptr[1:]):
        yield parts.indices[own], parts.data[own]
