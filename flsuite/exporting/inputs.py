"""What an exported model is given, by the kind of data that it reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.mail import MailEncoder
from flclassificationdata.names import counted
from flclassificationdata.readers.images.digit_form import SIDE
from flclassificationdata.readers.images.form import ImageForm
from flclassificationdata.readers.tables.numbers import GAP_WORDS
from flsuite.exporting.columns import input_columns
from flsuite.exporting.graph import Value
from flsuite.exporting.tables import features_of
from flsuite.prediction.batches import Horizontal

_MOST_SHOWN = 50  # columns


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | str, ...]  # of one row
    lines: list[str]  # what it holds, for the user
    facts: dict[str, Any]  # and for programs
    features: Callable[[Value], Value] = lambda given: given  # as the classifier reads them
    dtype: str = "float32"

    def described(self) -> list[str]:
        shape, (first, *more) = ", ".join(map(str, ["rows", *self.shape])), self.lines
        return [f"Input '{self.name}', {self.dtype} ({shape}): {first}", *more]


def input_of(saved: Horizontal) -> Input:
    encoder = saved.model.encoder
    if saved.columns:
        return _table(saved)
    if encoder.reads == "image":
        return _images(saved.form or ImageForm((1, SIDE, SIDE)), is_mnist=not saved.form)
    if isinstance(encoder, MailEncoder):
        return _mail(saved)
    raise InputError(f"this model reads its input by {type(encoder).__name__}, which has no export")


def _table(saved: Horizontal) -> Input:
    columns = input_columns(saved)
    shown, width = columns[:_MOST_SHOWN], max(len(own.name) for own in columns[:_MOST_SHOWN])
    lines = [
        "these columns in their own units, with NaN for an empty cell",
        *(f"{k:>4}  {own.name:<{width}}  {own.described()}" for k, own in enumerate(shown)),
    ]
    if rest := len(columns) - len(shown):
        lines.append(f"      and {counted(rest, 'further column')}, which the metadata lists")
    if any(own.levels for own in columns):
        lines.append(
            "The metadata lists all categories, in any letter case, and under `empty` the other "
            "words that mean an empty cell."
        )
    facts = {"columns": [own.facts() for own in columns], "empty": ["", *sorted(GAP_WORDS)]}

    def features(cells: Value) -> Value:
        return features_of(cells, columns, saved.model.parameters)

    return Input("cells", (len(columns),), lines, facts, features)


def _images(form: ImageForm, *, is_mnist: bool) -> Input:
    """On the scale of the training data. `predict` tells that of new images by their looks."""
    black, white = (0, form.white) if form.white else form.span or (None, None)
    line = "arrays with the values that they have in the training data"
    if form.white:
        line = f"images with their channels first, from 0 for black to {white:g} for white"
        line += ", in light ink on dark" * is_mnist

    def features(images: Value) -> Value:
        rows = images.reshape(int(np.prod(form.shape)))
        return rows * 255 if form.white == 1 else rows

    return Input("images", form.shape, [line], {"black": black, "white": white}, features)


def _mail(saved: Horizontal) -> Input:
    schema = saved.model.classifier.schema
    line = "what `mail_input` of `flsuite.exporting.mail` makes of mails. The file reads no text"
    if schema.form == "sequences":
        return Input("words", ("length",), [line], {}, dtype="int64")
    return Input("features", (schema.width,), [line], {})
