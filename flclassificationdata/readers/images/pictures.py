"""Finding and decoding the pictures in a file or a folder tree."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from flclassificationdata.errors import InputError
from flclassificationdata.readers.images.digit_form import as_mnist, is_dark_on_light
from flclassificationdata.readers.images.idx import holds_images, read_idx
from flclassificationdata.rows import Array
from flclassificationdata.storage.walk import walk

MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535  # as in a JPEG

# Pillow knows more formats, but some of those run another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SEVERAL_FRAMES = "with several frames or pages, of which the first is read"
NOT_AN_IMAGE = "skipped: not PNG, JPEG, BMP, GIF, TIFF, WebP, Netpbm or idx images"
_CARD_CONTRAST = 32  # grey levels
_WORKING_SIDE = 1024  # pixels; a larger picture is shrunk to this first
_THINNED_SIDE = 4096  # past its square, rows and columns are skipped before any copy is made


@dataclass(frozen=True, eq=False)
class Picture:
    source: str
    pixels: Array  # for MNIST (28, 28) uint8, light ink on dark; else in the model's `ImageForm`


@dataclass(frozen=True)
class Remark:
    """What a user should know about one file or picture."""

    source: str
    text: str


Reader: TypeAlias = Callable[[Path], Iterator[Picture | Remark]]


def read_images(path: Path, read: Reader | None = None) -> Iterator[Picture | Remark]:
    """All that `path` holds, folders in order of name. Content decides what a file is.

    Each file is read as digits, unless another way to `read` it is given.
    """
    read = read or _file
    try:
        if path.exists() and not (path.is_dir() or path.is_file()):
            raise InputError(f"{path}: not a regular file or a folder.")
        yield from _folder(path, read) if path.is_dir() else read(path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _folder(root: Path, read: Reader) -> Iterator[Picture | Remark]:
    for leaf in walk(root, maildirs=False):
        path = Path(leaf.entry)
        yield from [Remark(str(path), f"skipped: {leaf.skipped}")] if leaf.skipped else read(path)


def _file(path: Path) -> Iterator[Picture | Remark]:
    if holds_images(path):
        images = read_idx(path, "images")
        _check_size(path, images.shape[2], images.shape[1])
        for number, grey in enumerate(images, 1):
            yield from _picture(f"{path}#{number}", grey)
    elif decoded := decode(path):
        image, several = decoded
        if several:
            yield Remark(str(path), SEVERAL_FRAMES)
        yield from _picture(str(path), grey_levels(path, image))
    else:
        yield Remark(str(path), NOT_AN_IMAGE)


def _picture(source: str, grey: Array) -> Iterator[Picture | Remark]:
    if is_dark_on_light(grey):
        grey = 255 - grey
        yield Remark(source, "dark on light, so inverted")
    pixels = as_mnist(grey)
    if not pixels.any():
        yield Remark(source, "blank, so the label means nothing")
    yield Picture(source, pixels)


def decode(
    path: Path, side: int = _WORKING_SIDE, content: BinaryIO | None = None
) -> tuple[Image.Image, bool] | None:
    """The first frame, upright, and whether there are more. None if the file is no image.

    A large JPEG is shrunk, but not below `side`. With a `content`, `path` is only its name.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with content or path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
                _check_size(path, *image.size)
                several = image.format != "MPO" and getattr(image, "is_animated", False)
                image.draft(None, (side, side))
                return ImageOps.exif_transpose(_thinned(image)), several
    except InputError:
        raise
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        if (name := Image.registered_extensions().get(path.suffix.lower())) in _FORMATS:
            raise InputError(f"{path}: damaged, or not a {name} image.") from error
        return None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
        raise InputError(f"{path}: a damaged image ({error}).") from error


def _thinned(image: Image.Image) -> Image.Image:
    if image.width * image.height <= _THINNED_SIDE**2:
        return image
    image.load()  # which turns a TIFF upright
    factor = _THINNED_SIDE / (image.width * image.height) ** 0.5
    size = round(factor * image.width), round(factor * image.height)
    return image.resize(size, Image.Resampling.NEAREST)


def grey_levels(path: Path, image: Image.Image) -> Array:
    """(height, width) float32, from 0 to 255."""
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip such values at 255.
        grey = _shrunk(Image.fromarray(np.asarray(image).astype(np.float32)))
        if not np.isfinite(grey).all():
            raise InputError(f"{path}: holds pixels that are not finite numbers.")
        grey -= min(grey.min(), 0)
        # A camera may use only the lower 10 or 12 bits, and floats have no set range.
        full = image.mode.startswith("I") and 2**12 <= grey.max() < 2**16
        scaled: Array = grey / 257 if full else grey / (grey.max() or 1) * 255
        return scaled
    if image.mode == "LAB":
        return _shrunk(image.getchannel("L"))
    if not image.has_transparency_data:
        return _shrunk(image.convert("L"))
    return _shrunk(_flattened(image.convert("RGBA").convert("LA")))


def _flattened(image: Image.Image) -> Image.Image:
    """Grey with alpha, laid on a ground against which its ink shows."""
    grey, alpha = image.split()
    cover = np.asarray(alpha)
    shown = np.asarray(grey)[cover > cover.max() // 2]
    tone = int(np.median(shown)) if len(shown) else 255
    # Either what shows is a card with its own ground, or it is all ink.
    card = 2 * len(shown) > cover.size and (cover.min() == 255 or np.ptp(shown) > _CARD_CONTRAST)
    ground = tone if card else 255 * (tone < 128)
    return Image.composite(grey, Image.new("L", image.size, ground), alpha)


def _shrunk(band: Image.Image) -> Array:
    return np.array(band.reduce(-(-max(band.size) // _WORKING_SIDE)), np.float32)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise _too_large(path)


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: larger than the limit of {MAX_PIXELS // 10**6} million pixels, or {MAX_SIDE:,} "
        "a side. Crop or shrink it."
    )
