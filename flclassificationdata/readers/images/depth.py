"""Pictures of more than 8 bits. They keep their numbers, and all of a data set share one scale."""

import math
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from PIL import Image

from flclassificationdata.rows import Array, Range

Span: TypeAlias = Range  # the values that stand for black and for white

EIGHT, SIXTEEN, FLOAT = "8-bit", "16-bit", "floating-point"
FULL = {EIGHT: 255, SIXTEEN: 65_535, FLOAT: 1}  # white, where a format's whole range is used
STEP = 4  # from one scale to the next: cameras use 10, 12, 14 or 16 bits
_MOST = 0.9  # of the images: those that the scale must hold
_BULK = 0.99  # of an image's pixels: all but the hot ones


def depth_of(image: Image.Image) -> str:
    if not image.mode.startswith(("I", "F")):
        return EIGHT
    if image.mode == "I":  # 32 bits, which is also how Pillow holds 16 with a sign
        values = np.asarray(image)
        return SIXTEEN if -(2**15) <= values.min() <= values.max() < 2**16 else FLOAT
    return FLOAT if image.mode == "F" else SIXTEEN


def span_of(images: Iterable[Array]) -> Span:
    """In steps so coarse, and from so many images, that no single one shows in it or sets it."""
    ends = np.array([(-float(each.min()), float(each.max())) for each in images])
    below, above = np.quantile(ends, _MOST, axis=0, method="lower")
    return -_step_above(below) or 0.0, _step_above(above) or float(below <= 0)


def bulk_peak(image: Array) -> float:
    return float(np.quantile(image, _BULK, method="lower"))


def fills_its_format(depth: str, image: Array) -> bool:
    """Whether the format's own white is plainly this picture's too."""
    if depth == EIGHT or not image.any():
        return True
    if depth == FLOAT:
        return bool(image.min() >= 0 and image.max() <= 1)
    return bool(image.min() >= 0 and bulk_peak(image) > FULL[SIXTEEN] / STEP)


def _step_above(value: float) -> float:
    if value <= 0:
        return 0.0
    step = float(STEP ** math.ceil(math.log(value, STEP) - 1e-6))
    return step - 1 if step > FULL[EIGHT] else step
