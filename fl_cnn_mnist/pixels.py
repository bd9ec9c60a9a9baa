"""Rows as the pictures that the networks take."""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Range


def check_shape(name: str, shape: tuple[int, ...] | None) -> None:
    if shape and (len(shape) != 3 or shape[0] not in (1, 3)):
        raise InputError(
            f"{name} reads flat images with one channel or three, and these have the shape "
            f'{shape}, channels first. model.name = "torch" takes a network of your own.'
        )


def as_pictures(x: Array, shape: tuple[int, ...] | None, span: Range | None) -> Array:
    """With black at 0 and white at 255."""
    if shape is None:  # a model of MNIST, saved before rows had a shape
        return x
    if span is None:  # a model of release 0.2 spread each array of plain numbers by itself
        x = x - x.min(axis=1, keepdims=True)
        x = x / np.maximum(x.max(axis=1, keepdims=True), np.finfo(np.float32).tiny) * 255
    elif span != (0, 255):
        x = (x - span[0]) * (255 / (span[1] - span[0]))
    return x.reshape(-1, *shape)
