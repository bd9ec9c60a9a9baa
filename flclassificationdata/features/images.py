"""A user's images as rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from flclassificationdata.rows import Features, Range, Schema
from flclassificationdata.source import Kind
from flclassificationdata.storage.cache import Stored

if TYPE_CHECKING:
    from flclassificationdata.readers.images.form import ImageForm
    from flclassificationdata.readers.images.pictures import Picture

_MOST_APART = 5  # two scales, of which one is the next to the other


@dataclass(frozen=True)
class OwnImages:
    """Each image flattened, channels first. The fields are those of a `ImageForm`."""

    reads: ClassVar[Kind] = "image"
    shape: tuple[int, ...]
    white: int | None
    depth: str | None = None
    span: Range | None = None

    @classmethod
    def load(cls, meta: Mapping[str, Any]) -> Self:
        span = meta.get("span")
        return cls(tuple(meta["shape"]), meta["white"], meta.get("depth"), span and tuple(span))

    @property
    def form(self) -> "ImageForm":
        from flclassificationdata.readers.images.form import ImageForm

        return ImageForm(self.shape, self.white, self.depth, self.span)

    def takes(self, new: "OwnImages") -> bool:
        """Whether new training rows, read by themselves, are rows of this encoding too."""
        if (self.shape, bool(self.white)) != (new.shape, bool(new.white)):
            return False
        if not (self.span and new.span and self.depth):
            return bool(self.white) or self.depth == new.depth
        (black, white), (new_black, new_white) = self.span, new.span
        ratio = (new_white - new_black) / (white - black)
        return self.depth == new.depth and 1 / _MOST_APART < ratio < _MOST_APART

    def encode(self, inputs: Sequence["Picture"]) -> Features:
        return np.stack([picture.pixels for picture in inputs]).reshape(len(inputs), -1)

    def schema(self, classes: tuple[str, ...]) -> Schema:
        width = math.prod(self.shape)
        if not self.white:
            plain = Schema(classes, "dense", width, shape=self.shape)
            if self.depth == "16-bit":  # signed or not
                plain = replace(plain, low=(-(2.0**15),) * width, high=(2.0**16,) * width)
            return self.spanned(plain) if self.depth else plain
        low, high, norm = (0.0,) * width, (255.0,) * width, 255 * width**0.5
        return Schema(classes, "dense", width, low=low, high=high, norm=norm, shape=self.shape)

    def spanned(self, schema: Schema) -> Schema:
        """With black and white as the usual range, by which a network scales what it is given."""
        if self.span is None:
            return schema
        black, white = ((end,) * schema.width for end in self.span)
        return replace(schema, usual_low=black, usual_high=white)

    def state(self) -> Stored:
        scale = {"white": self.white, "depth": self.depth, "span": self.span and list(self.span)}
        return {"kind": "images", "shape": list(self.shape)} | scale, {}


def black_and_white(schema: Schema) -> Range | None:
    """The values that stand for them, if the rows are pixels."""
    low, high = schema.usual_low or schema.low, schema.usual_high or schema.high
    return (low[0], high[0]) if schema.shape and low and high else None
