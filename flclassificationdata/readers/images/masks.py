"""Telling segmentation masks from the pictures that they outline."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.readers.images.parts import words_of
from flclassificationdata.rows import Array

Home: TypeAlias = tuple[str, ...]  # the folders that a file lies in

_MASKS = {"mask", "masks", "seg", "segmentation", "segmentations", "gt", "groundtruth", "truth"}
_MASKS |= {"annotation", "annotations", "label", "labels", "trimap", "trimaps"}
_PICTURES = {"image", "images", "img", "imgs", "picture", "pictures", "photos", "originals"}
_SAMPLE = 9  # of a folder's files, which are looked at
_TONES, _FLAT = 8, 0.97  # so few tones cover this much of a mask, even as a JPEG


def masks_among(
    source: str, homes: Sequence[Home], names: Sequence[str], grey: Callable[[int], Array | None]
) -> set[int]:
    """The files that are masks. A name alone is no proof: a class may be called `with_mask`.

    `grey` gives the pixels of the file with that number.
    """
    stems = [words_of(PurePath(name).stem) for name in names]
    files: set[tuple[object, ...]] = {
        (home, *stem) for home, stem in zip(homes, stems, strict=True)
    }
    of_pictures = {own[:-1] for home in set(homes) for own in _paths(home) if _of_pictures(own[-1])}
    masks: set[int] = set()
    doubtful: defaultdict[Home, list[int]] = defaultdict(list)
    for row, (home, stem) in enumerate(zip(homes, stems, strict=True)):
        folder = next((own for own in _paths(home) if _of_masks(own[-1])), None)
        if (folder and folder[:-1] in of_pictures) or _lies_beside(home, stem, files):
            masks.add(row)
        elif folder or _MASKS.intersection(stem):
            doubtful[home].append(row)
    suspects = {row for rows in doubtful.values() for row in rows}
    anywhere = {_bare(stem) for row, stem in enumerate(stems) if row not in suspects}
    others = [row for row in range(len(names)) if row not in suspects and row not in masks]
    for rows in filter(lambda rows: others and _are_flat(rows, grey), doubtful.values()):
        if 2 * sum(_bare(stems[row]) in anywhere for row in rows) > len(rows):
            masks.update(rows)
        elif not _are_flat(others, grey):
            first = "/".join([*homes[rows[0]], names[rows[0]]])
            raise InputError(
                f"{source}: '{first}' and its like look like segmentation masks, but no pictures "
                "have their names. If they are masks, move them away. If they are pictures to "
                'learn from, set data.as_is = ["masks"].'
            )
    return masks


def without_picture_folders(homes: Sequence[Home]) -> list[Home]:
    """A folder `images` only sets the pictures apart from their masks."""
    return [tuple(name for name in home if name.casefold() not in _PICTURES) for home in homes]


def _paths(home: Home) -> list[Home]:
    return [home[: depth + 1] for depth in range(len(home))]


def _of_masks(name: str) -> bool:
    return bool(_MASKS.intersection(words_of(name)[-1:]))


def _of_pictures(name: str) -> bool:
    words = words_of(name)
    return bool(_PICTURES.intersection(words[-1:])) and not _MASKS.intersection(words)


def _lies_beside(home: Home, stem: list[str], files: set[tuple[object, ...]]) -> bool:
    """As `7_mask.png`, `7_mask_2.png` and `mask_7.png` lie beside `7.png`."""
    marks = [place for place, word in enumerate(stem) if word in _MASKS]
    return any((home, *(stem[:place] or stem[1:])) in files for place in marks)


def _bare(stem: list[str]) -> tuple[str, ...]:
    return tuple(word for word in stem if word not in _MASKS | _PICTURES)


def _are_flat(rows: list[int], grey: Callable[[int], Array | None]) -> bool:
    shares = []
    for row in rows[:: -(-len(rows) // _SAMPLE)]:
        if (pixels := grey(row)) is not None:
            counts = np.unique(pixels, return_counts=True)[1]
            shares.append(np.sort(counts)[-_TONES:].sum() / pixels.size)
    return bool(shares) and bool(np.median(shares) >= _FLAT)
