"""From a picture of one character to the form of MNIST: 28 x 28, light ink on black, centred."""

import numpy as np
import scipy  # which loads `ndimage` when it is first used
from PIL import Image

from flclassificationdata.rows import Array

SIDE = 28  # pixels
_BOX = 20  # pixels; MNIST's digits were scaled to fit it
_LEAST_CONTRAST = 12  # grey levels of 255
_FAINT = 0.25  # of the strongest ink; anything less is the paper's grain
_SPECK = 0.05  # of the ink of the largest stroke


def is_dark_on_light(grey: Array) -> bool:
    """Whether the ink is darker than the ground. `grey` is (height, width), from 0 to 255."""
    ground = _ground(grey)
    return ground - float(grey.min()) > float(grey.max()) - ground


def as_mnist(grey: Array) -> Array:
    """(28, 28) uint8 from light ink on dark. It is all zero if there is no ink.

    A picture of that size with a black ground is in MNIST's form already, and is not changed.
    """
    ground = _ground(grey)
    if grey.shape == (SIDE, SIDE) and ground == 0:
        return np.round(grey).astype(np.uint8)
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    # An opening wider than any stroke leaves only the ground, however unevenly it is lit.
    width = max(grey.shape) // 2 | 1
    ink = scipy.ndimage.white_tophat(grey, width) if ground else grey
    if ink.max() < _LEAST_CONTRAST:
        return canvas
    digit = _fit(_strokes(ink))
    corner = np.round(SIDE / 2 - np.array(scipy.ndimage.center_of_mass(digit))).astype(int)
    top, left = np.clip(corner, 0, SIDE - np.array(digit.shape))
    canvas[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return canvas


def _ground(grey: Array) -> float:
    return float(np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])))


def _strokes(ink: Array) -> Array:
    """The ink without grain and specks, cut to its bounding box."""
    parts, _ = scipy.ndimage.label(ink > _FAINT * ink.max(), np.ones((3, 3)))
    masses = np.bincount(parts.ravel(), ink.ravel())
    masses[0] = 0  # the ground
    kept = (masses > _SPECK * masses.max())[parts]
    rows, columns = np.nonzero(kept)
    strokes: Array = np.where(kept, ink, 0)
    return strokes[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def _fit(ink: Array) -> Array:
    """Scaled to fill the box, in shape and in strength."""
    height, width = (max(round(side * _BOX / max(ink.shape)), 1) for side in ink.shape)
    image = Image.fromarray(ink.astype(np.float32))
    small = np.asarray(image.resize((width, height), Image.Resampling.HAMMING))
    fitted: Array = np.round(small * (255 / small.max())).astype(np.uint8)
    return fitted
