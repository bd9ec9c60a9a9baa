"""Finding and decoding the pictures in a file or a folder tree."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from flclassificationdata.errors import InputError
from flclassificationdata.files import is_hidden
from flclassificationdata.idx import holds_images, read_idx
from flclassificationdata.ink import as_mnist, is_dark_on_light
from flclassificationdata.rows import Array

MAX_PIXELS = 80_000_000

# Pillow knows more formats, but some of those run another program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_NOT_AN_IMAGE = "skipped: not PNG, JPEG, BMP, GIF, TIFF, WebP, Netpbm or idx images"
_CARD_CONTRAST = 32  # grey levels
_WORKING_SIDE = 1024  # pixels; a larger picture is shrunk to this first


@dataclass(frozen=True, eq=False)
class Picture:
    source: str
    pixels: Array  # (28, 28) uint8, light ink on dark


@dataclass(frozen=True)
class Remark:
    """What a user should know about one file or picture."""

    source: str
    text: str


def read_images(path: Path) -> Iterator[Picture | Remark]:
    """All that `path` holds, folders in order of name. Content decides what a file is."""
    try:
        yield from _walk(path, frozenset())
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}.") from error


def _walk(path: Path, above: frozenset[Path]) -> Iterator[Picture | Remark]:
    if not path.is_dir():
        if path.is_file() or not (above or path.exists()):
            yield from _file(path)
        else:
            yield Remark(str(path), "skipped: not a regular file")
    elif path.resolve() in above:
        yield Remark(str(path), "skipped: a link to a folder above it")
    else:
        for inner in sorted(path.iterdir(), key=lambda inner: inner.name):
            if is_hidden(inner.name):
                yield Remark(str(inner), "skipped: hidden")
            else:
                yield from _walk(inner, above | {path.resolve()})


def _file(path: Path) -> Iterator[Picture | Remark]:
    if holds_images(path):
        images = read_idx(path, "images")
        _check_size(path, images.shape[2], images.shape[1])
        for number, grey in enumerate(images, 1):
            yield from _picture(f"{path}#{number}", grey)
    elif decoded := _decode(path):
        image, several = decoded
        if several:
            yield Remark(str(path), "with several frames or pages, of which the first is read")
        yield from _picture(str(path), _grey(path, image))
    else:
        yield Remark(str(path), _NOT_AN_IMAGE)


def _picture(source: str, grey: Array) -> Iterator[Picture | Remark]:
    if is_dark_on_light(grey):
        grey = 255 - grey
        yield Remark(source, "dark on light, so inverted")
    pixels = as_mnist(grey)
    if not pixels.any():
        yield Remark(source, "blank, so the label means nothing")
    yield Picture(source, pixels)


def _decode(path: Path) -> tuple[Image.Image, bool] | None:
    """The first frame, upright, and whether there are more. None if the file is no image."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
                _check_size(path, *image.size)
                several = image.format != "MPO" and getattr(image, "is_animated", False)
                image.draft(None, (_WORKING_SIDE, _WORKING_SIDE))
                return ImageOps.exif_transpose(image), several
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


def _grey(path: Path, image: Image.Image) -> Array:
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
    if width * height > MAX_PIXELS:
        raise _too_large(path)


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path}: larger than the limit of {MAX_PIXELS // 10**6} million pixels. Crop or shrink it."
    )
