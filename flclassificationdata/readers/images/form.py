"""Bringing any picture or array into the one form that a model's images have."""

import io
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from flclassificationdata.errors import InputError
from flclassificationdata.readers.images.depth import (
    EIGHT,
    FULL,
    STEP,
    Span,
    bulk_peak,
    depth_of,
    fills_its_format,
    span_of,
)
from flclassificationdata.readers.images.pictures import decode, grey_levels
from flclassificationdata.rows import Array

USUAL_SIDE = 64  # pixels; larger pictures are shrunk to this, unless a study says otherwise
_OVERSAMPLING = 4  # a JPEG is decoded no smaller than this many times the wanted side
_NEARLY_WHITE = 240
_HOT_SHARE = 0.05  # of the pixels that are not black
_VALUES_AT_ONCE = 1 << 22


class Packed(NamedTuple):
    """A picture's file, in memory."""

    source: str
    content: bytes


class Opened(NamedTuple):
    image: Image.Image  # upright and opaque, in the mode L or RGB, or F if it has more than 8 bits
    several: bool  # whether the file has further frames
    depth: str


def open_picture(file: Path | Packed, side: int) -> Opened | None:
    """None if the file is no image. `side` is that to which it will be scaled."""
    path, stream = (file, None) if isinstance(file, Path) else (Path(file[0]), io.BytesIO(file[1]))
    if not (decoded := decode(path, _OVERSAMPLING * side, stream)):
        return None
    image, several = decoded
    if (depth := depth_of(image)) != EIGHT:
        if not np.isfinite(values := np.asarray(image).astype(np.float32)).all():
            raise InputError(f"{path}: holds pixels that are not finite numbers.")
        return Opened(Image.fromarray(values), several, depth)
    if image.mode == "LAB":
        image = Image.fromarray(grey_levels(path, image).astype(np.uint8))
    elif image.has_transparency_data:
        image = _opaque(image.convert("RGBA"))
    return Opened(image if image.mode == "L" else image.convert("RGB"), several, depth)


def _opaque(image: Image.Image) -> Image.Image:
    """On white, as a viewer shows it, unless all that it draws is white too."""
    pixels = np.asarray(image)
    shown = pixels[pixels[..., 3] > 127][:, :3]
    ground = "black" if len(shown) and shown.min() >= _NEARLY_WHITE else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)


def fitted(image: Image.Image, shape: Sequence[int]) -> Array:
    """In this shape, of one channel or three. It is stretched, so nothing is cut off."""
    channels, height, width = shape
    scaled = image.resize((width, height), Image.Resampling.BILINEAR)
    if image.mode == "F":
        return np.broadcast_to(np.asarray(scaled), shape)
    pixels = np.asarray(scaled.convert("L" if channels == 1 else "RGB"))
    return pixels.reshape(height, width, channels).transpose(2, 0, 1)


def as_image(pixels: Array) -> Image.Image:
    """From uint8, with one channel or three first."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def common_size(sizes: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """For pictures of these heights and widths: theirs if they agree, and else a square."""
    height, width = (sizes := list(sizes))[0]
    if len(set(sizes)) > 1:
        height = width = round(statistics.median(math.sqrt(h * w) for h, w in sizes))
    factor = min(USUAL_SIDE / max(height, width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def channels_first(x: Array) -> Array:
    """(rows, channels, height, width), or a volume as it is.

    Two equal sides are height and width. Otherwise the shorter outer axis holds the channels.
    """
    if x.ndim != 4:
        return x[:, None] if x.ndim == 3 else x
    _, first, middle, last = x.shape
    is_last = first == middle != last or (middle != last and last < first)
    if min(first, last) <= 4 < max(first, last):
        is_last = last < first
    return x.transpose(0, 3, 1, 2) if is_last else x


def _as_bytes(values: Array) -> Array:
    return np.asarray(np.clip(np.rint(values), 0, 255), np.uint8)


@dataclass(frozen=True)
class ImageForm:
    shape: tuple[int, ...]  # channels first
    # What stood for white in the training data: 255 or 1. Either way a row runs from 0 to 255.
    # None for other numbers, which stay as they are.
    white: int | None = 255
    # How its pictures were stored. None for plain arrays, and in models up to release 0.2.
    depth: str | None = EIGHT
    span: Span | None = None  # of numbers that stay as they are: where most images lie

    @classmethod
    def of(cls, x: Array) -> Self:
        """Of images with their channels first."""
        low, high, white = x.min(), x.max(), None
        if low >= 0 and high <= 1:
            white = 1
        elif x.dtype == np.uint8 or (low >= 0 and 127 < high <= 255):
            white = 255
        if white:
            return cls(x.shape[1:], white)
        return cls(x.shape[1:], None, None, span_of(x) if math.isfinite(high - low) else None)

    @property
    def takes_pictures(self) -> bool:
        return bool(self.white or self.depth) and len(self.shape) == 3 and self.shape[0] in (1, 3)

    @property
    def scale(self) -> str:
        black, white = self.span or (0, FULL[EIGHT])
        return (
            f"{self.depth + ' pictures' if self.depth else 'numbers'} from {black:g} to {white:g}"
        )

    def __str__(self) -> str:
        if not self.takes_pictures:
            return f"the shape {self.shape}"
        channels, height, width = self.shape
        return f"{width} x {height} pixels in {'grey' if channels == 1 else 'colour'}"

    def on_scale(self, source: str, depth: str, pixels: Array) -> Array:
        """A picture's pixels as this form's numbers. Of another depth, only if both fill theirs."""
        assert self.depth is not None
        if depth == self.depth:
            return pixels
        full = FULL[self.depth]
        if self.span not in (None, (0, full)) or not fills_its_format(depth, pixels):
            raise InputError(
                f"{source} is {'an' if depth == EIGHT else 'a'} {depth} picture with values from "
                f"{pixels.min():g} to {pixels.max():g}, where {self.scale} are read. Nothing says "
                f"which of its values is white: save it as those were, on that scale."
            )
        scaled: Array = pixels * np.float32(full / FULL[depth])
        return np.rint(scaled).astype(np.uint8) if self.white else scaled

    def is_too_bright(self, pixels: Array) -> bool:
        """As a picture of 16 bits is beside those of 12. A few hot pixels do not count."""
        return bool(self.depth and self.span and bulk_peak(pixels) > STEP * (self.span[1] + 1))

    def is_very_dark(self, pixels: Array) -> bool:
        return bool(self.depth and self.span and 0 < pixels.max() <= self.span[1] / STEP**2)

    def values(self, source: str, x: Array) -> Array:
        """On the rows' scale: uint8 where that loses nothing, and else float32."""
        if x.dtype == np.uint8 and self.white:
            return x * np.uint8(255) if self.white == 1 and x.max() <= 1 else x
        with np.errstate(over="ignore"):
            values = x.astype(np.float32, copy=False)
        if not (finite := np.isfinite(values).reshape(len(x), -1).all(axis=1)).all():
            raise InputError(f"{source}: x[{finite.argmin()}] holds NaN or infinity.")
        if not self.white:
            return values
        # New images may stray a little past the training data's range, as noise makes them.
        # A few hot pixels must not have all others read on the scale of 255.
        few = np.count_nonzero(values > 2) <= _HOT_SHARE * np.count_nonzero(values)
        is_unit = few and values.max() <= 127 and (self.white == 1 or x.dtype.kind in "bf")
        values = values * np.float32(255) if is_unit else values
        if values.min() < -127 or values.max() > 510:
            raise InputError(
                f"{source}: x runs from {x.min():.3g} to {x.max():.3g}, and this model reads "
                "pixels from 0 to 255, or from 0 to 1."
            )
        parts = np.array_split(values, -(-values.size // _VALUES_AT_ONCE))
        if any(np.abs(part - _as_bytes(part)).max(initial=0) >= 1e-3 for part in parts):
            return values
        return np.concatenate(list(map(_as_bytes, parts)))

    def conformed(self, source: str, x: Array) -> tuple[Array, bool]:
        """New images as (rows, *shape), and whether they had to be scaled or recoloured."""
        alone = self.shape, (*self.shape[1:], self.shape[0]), self.shape[self.shape[0] == 1 :]
        x = x[None] if x.shape in alone else x
        given = x.shape
        if x.ndim > 2 and x.shape[1:] != self.shape:
            x = channels_first(x)
        if x.dtype == np.uint8 and self.span and self.span[1] > FULL[EIGHT]:
            raise InputError(f"{source}: x holds 8-bit pixels, and this model reads {self.scale}.")
        if x.shape[1:] == self.shape:
            return self.values(source, x), False
        if not (self.white and self.takes_pictures and ImageForm(x.shape[1:]).takes_pictures):
            raise InputError(
                f"{source}: x has the shape {given}, and this model reads images of {self}."
            )
        pixels = _as_bytes(self.values(source, x))
        return np.stack([fitted(as_image(own), self.shape) for own in pixels]), True
