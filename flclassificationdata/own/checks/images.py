"""Images on which a score would mislead."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.own.checks import grouped, named, some
from flclassificationdata.readers.images.folders import UNREAD_SUFFIXES
from flclassificationdata.readers.images.form import ImageForm
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.settings import DataSettings

# What `data.as_is` may name: findings that stop a study, and ways of reading.
STOPS = ("colour", "labels", "scale")
_AS_IS = (*STOPS, "masks", "splits", "x")

_LEAST_IMAGES = 10  # of a class or a site, for its colour or its scale to mean something
_NEARLY_ALL = 0.95
_COPIED_SHARE = 0.5  # of a class: with so many under another label too, it is no slip
_SCALES_APART = 8  # between 12 bits and 16 lies a factor of 16


def overruled(settings: DataSettings) -> set[str]:
    given = set(settings.as_is or ())
    if unknown := sorted(given.difference(_AS_IS)):
        raise InputError(
            f"data.as_is: for images and arrays it takes {listed(_AS_IS)}, not '{unknown[0]}'."
        )
    return given | ({"colour"} if settings.colour else set())


def findings(
    source: str, arrays: Arrays, form: ImageForm, meta: Mapping[str, Any], as_is: Collection[str]
) -> list[str]:
    """Stop where two readings would give different answers. What is left are the warnings."""
    if "x" in as_is:  # rows of tokens repeat by chance, and have no colour
        return []
    x, labels, names = arrays["values"], arrays["labels"], arrays["names"]
    _, firsts, groups = np.unique(arrays["groups"], return_index=True, return_inverse=True)
    first, blank = firsts[groups], x.min(axis=1) == x.max(axis=1)
    other = (labels != labels[first]) & ~blank
    pairs = [f"{named(names[first[row]])} is {named(names[row])}" for row in np.flatnonzero(other)]
    if pairs and "labels" not in as_is:
        _check_copies(source, labels, np.isin(groups, groups[other]), meta["classes"], pairs)
    if form.shape[0] == 3 and "colour" not in as_is:
        _check_colour(source, x, labels, meta["classes"])
    if form.span and meta["sites"] and "scale" not in as_is:
        _check_scales(source, x, arrays["sites"], meta["sites"])
    blanks = [named(name) for name in names[blank]]
    return [
        *grouped("The same image has two labels, so one of them is wrong: {}.", pairs),
        *grouped("Blank images: {}.", blanks),
    ]


def unread_warnings(source: str, files: Sequence[str], read: Sequence[str]) -> list[str]:
    """Of pictures in formats that are not read. A raw file beside its JPEG is no loss."""
    paths = list(map(PurePosixPath, read))
    stems = {(path.parent, path.stem) for path in paths}
    folders = {up for path in paths for up in path.parents}
    unread = [PurePosixPath(name) for name in files if name.lower().endswith(UNREAD_SUFFIXES)]
    lost = [own for own in unread if stems.isdisjoint((up, own.stem) for up in own.parents[:2])]
    if whole := next((path for path in lost if path.parent not in folders), None):
        raise InputError(
            f"{source}: the folder {named(whole.parent)} has only pictures in a format that is "
            f"not read, such as {named(whole.name)}. Save them as PNG or JPEG, or move it away."
        )
    sentence = "Pictures in a format that is not read are left out: {}. Save them as PNG or JPEG."
    return grouped(sentence, list(map(named, lost)))


def _check_copies(
    source: str, labels: Array, twice: Array, classes: Sequence[str], pairs: Sequence[str]
) -> None:
    if copied := _classes_with(twice, labels, classes, _COPIED_SHARE):
        raise InputError(
            f"{source}: most images of {copied} have another label too: {some(pairs)}. If a "
            "folder holds copies, move it away. To train on both labels, set data.as_is = "
            '["labels"].'
        )


def _check_colour(source: str, x: Array, labels: Array, classes: Sequence[str]) -> None:
    is_grey = np.array([(own == own[0]).all() for own in x.reshape(len(x), 3, -1)])
    grey, coloured = (
        _classes_with(own, labels, classes, _NEARLY_ALL) for own in (is_grey, ~is_grey)
    )
    if grey and coloured:
        raise InputError(
            f"{source}: the images of {grey} are grey and those of {coloured} in colour, so a "
            "model may learn only where they came from. If so, set data.colour = false, or "
            "save arrays with one channel. If colour tells the classes apart, set data.as_is = "
            '["colour"].'
        )


def _classes_with(marked: Array, labels: Array, classes: Sequence[str], share: float) -> str:
    counts = np.bincount(labels)
    chosen = (counts >= _LEAST_IMAGES) & (np.bincount(labels, marked) >= share * counts)
    return some([named(name) for name in compress(classes, chosen)])


def _check_scales(source: str, x: Array, homes: Array, sites: Sequence[str]) -> None:
    peaks = np.maximum(x.max(axis=1), -x.min(axis=1))
    large = map(int, np.flatnonzero(np.bincount(homes) >= _LEAST_IMAGES))
    usual = sorted((float(np.median(peaks[homes == site])), sites[site]) for site in large)
    if usual and 0 < _SCALES_APART * usual[0][0] < usual[-1][0]:
        (low, dark), (high, bright) = usual[0], usual[-1]
        raise InputError(
            f"{source}: the images of {named(dark)} reach about {low:.4g}, and those of "
            f"{named(bright)} about {high:.4g}. If their devices use different scales, save all on "
            'one. If the images truly differ so, set data.as_is = ["scale"].'
        )
