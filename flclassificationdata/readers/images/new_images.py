"""Pictures and arrays to classify, in the form of a model's images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from flclassificationdata.errors import InputError
from flclassificationdata.readers.arrays import ArrayFile, is_array_file, read_arrays
from flclassificationdata.readers.images.depth import EIGHT, SIXTEEN
from flclassificationdata.readers.images.digit_form import SIDE
from flclassificationdata.readers.images.form import ImageForm, Opened, fitted, open_picture
from flclassificationdata.readers.images.pictures import (
    NOT_AN_IMAGE,
    SEVERAL_FRAMES,
    Picture,
    Remark,
    grey_levels,
    read_images,
)
from flclassificationdata.rows import Array

_OWN_SCALE = (
    "of more than 8 bits, each on a scale of its own, as the release that trained this model read "
    "them. Train it again to have one scale for all"
)


def read_for_model(path: Path, form: ImageForm | None) -> Iterator[Picture | Remark]:
    """Without a form, the model is one of MNIST."""

    def read(file: Path) -> Iterator[Picture | Remark]:
        assert form is not None
        if not (opened := open_picture(file, max(form.shape))):
            yield Remark(str(file), NOT_AN_IMAGE)
            return
        if not form.takes_pictures:
            raise InputError(
                f"{file} is a picture, and this model was trained on arrays of {form} that are "
                "not pixels. Give it such arrays, as x in an .npz file."
            )
        if opened.several:
            yield Remark(str(file), SEVERAL_FRAMES)
        if form.depth:
            pixels = form.on_scale(str(file), opened.depth, fitted(opened.image, form.shape))
            yield from _checked(str(file), pixels, form)
        elif opened.depth == EIGHT:
            yield Picture(str(file), fitted(opened.image, form.shape))
        else:
            yield Remark(str(file), _OWN_SCALE)
            yield Picture(str(file), fitted(_on_its_own_scale(file, opened), form.shape))

    if is_array_file(path):
        return of_arrays(read_arrays(path), form)
    return read_images(path, read) if form else read_images(path)


def of_arrays(arrays: ArrayFile, form: ImageForm | None) -> Iterator[Picture | Remark]:
    form = form or ImageForm((1, SIDE, SIDE))
    x, changed = form.conformed(arrays.source, arrays.x)
    if changed:
        yield Remark(arrays.source, f"array of another shape, brought to {form}")
    for row, pixels in enumerate(x):
        yield from _checked(f"{arrays.source}:{row}", pixels, form)


def _checked(source: str, pixels: Array, form: ImageForm) -> Iterator[Picture | Remark]:
    if form.is_too_bright(pixels):
        raise InputError(
            f"{source} has values up to {pixels.max():g}, and this model was trained on "
            f"{form.scale}. Save it on that scale."
        )
    if form.is_very_dark(pixels):
        yield Remark(source, f"nearly black on the model's scale, that of {form.scale}")
    yield Picture(source, pixels)


def _on_its_own_scale(file: Path, opened: Opened) -> Image.Image:
    whole = opened.image.convert("I") if opened.depth == SIXTEEN else opened.image
    return Image.fromarray(np.round(grey_levels(file, whole)).astype(np.uint8))
