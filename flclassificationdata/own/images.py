"""A user's labelled images: pictures in folders, or arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from hashlib import blake2b
from itertools import compress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_FEATURES, MOST_VALUES, check_limit
from flclassificationdata.names import listed, value_key
from flclassificationdata.own.checks import images as checks
from flclassificationdata.own.checks import named, some
from flclassificationdata.own.labels import number_rows
from flclassificationdata.readers.arrays import read_labelled
from flclassificationdata.readers.images import folders
from flclassificationdata.readers.images.depth import EIGHT, span_of
from flclassificationdata.readers.images.form import (
    USUAL_SIDE,
    ImageForm,
    Packed,
    as_image,
    channels_first,
    common_size,
    fitted,
    open_picture,
)
from flclassificationdata.readers.images.masks import masks_among, without_picture_folders
from flclassificationdata.readers.images.parts import parts_among
from flclassificationdata.readers.tables.joining import site_names
from flclassificationdata.readers.tables.table import to_cell
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored
from flclassificationdata.storage.files import printable_name
from flclassificationdata.storage.parallel import in_order
from flclassificationdata.storage.walk import walk

File: TypeAlias = Path | Packed

_SAMPLE = 100  # pictures, whose sizes decide that of all
_MOST_EXACT = 2**24  # in float32


@dataclass
class Images:
    source: str
    x: Array  # (images, *form.shape)
    form: ImageForm
    names: list[str]  # of each image, for messages
    labels: Sequence[object] = ()
    sites: Sequence[object] | None = None
    parts: Sequence[str | None] | None = None  # of a publisher's split
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)


def from_folder(path: Path, settings: DataSettings) -> Images:
    refuse_keys(settings, ("label", "site", "text", "header", "files"), f"{path} holds pictures")
    source, overruled = str(path), checks.overruled(settings)
    leaves = list(walk(path, maildirs=False))
    files, masks = [leaf for leaf in leaves if not leaf.skipped], set[int]()
    if "masks" not in overruled:
        homes, own = [leaf.folders for leaf in files], [leaf.entry.name for leaf in files]
        masks = masks_among(source, homes, own, lambda row: _grey(Path(files[row].entry)))
    names = [printable_name("/".join([*leaf.folders, leaf.entry.name])) for leaf in files]
    left_out = [named(names[row]) for row in sorted(masks)]
    files = [leaf for row, leaf in enumerate(files) if row not in masks]
    names = [name for row, name in enumerate(names) if row not in masks]
    images, kept = decoded(source, [Path(leaf.entry) for leaf in files], names, settings)
    images.dropped.update(leaf.skipped for leaf in leaves if leaf.skipped)
    homes = [files[row].folders for row in kept]
    images.warnings += checks.unread_warnings(source, names, images.names)
    if masks:
        homes, images.dropped["segmentation mask"] = without_picture_folders(homes), len(masks)
        images.notes.append(
            f"Segmentation masks are left out: {some(left_out)}. If they are pictures to learn "
            'from, set data.as_is = ["masks"].'
        )
    layout = folders.layout_of(source, homes, settings.folders, splits="splits" not in overruled)
    images.labels, images.sites, images.parts = layout.labels, layout.sites, layout.parts
    images.notes += layout.notes
    return images


def from_arrays(files: Sequence[Path], settings: DataSettings) -> Images:
    """Of several files each is a site, unless they all name their sites."""
    source = str(files[0] if len(files) == 1 else files[0].parent)
    keys = ("image_size", "colour", "folders", "text", "header")
    refuse_keys(settings, keys, f"the arrays of {source} are used as they are")
    read = list(map(read_labelled, files))
    untouched = "x" in (overruled := checks.overruled(settings))
    xs = [arrays.x if untouched else channels_first(arrays.x) for arrays in read]
    whites = [None if untouched or len(xs) == 1 else ImageForm.of(x).white for x in xs]
    labels, sites, names = list[object](), list[object](), list[str]()
    for arrays, x, white, file in zip(read, xs, whites, files, strict=True):
        if x.shape[1:] != xs[0].shape[1:] or white != whites[0]:
            raise InputError(
                f"{arrays.source} and {read[0].source} differ in the shape or the scale of x: "
                f"{x.shape[1:]} up to {x.max():g}, and {xs[0].shape[1:]} up to {xs[0].max():g}."
            )
        assert arrays.y is not None
        labels += map(to_cell, arrays.y.tolist())
        sites += [] if arrays.site is None else map(to_cell, arrays.site.tolist())
        names += (f"{printable_name(file.name)}:{row}" for row in range(len(x)))
    for key, name in [("label", "y"), ("site", "site" if sites else None)]:
        if getattr(settings, key) not in (None, name):
            raise InputError(f"data.{key}: in {source}, only the arrays y and site name those.")
    x = np.concatenate(xs) if len(xs) > 1 else xs[0]
    form = ImageForm(x.shape[1:], None, None) if untouched else ImageForm.of(x)
    if untouched and x.dtype.kind in "iu" and max(-int(x.min()), int(x.max())) > _MOST_EXACT:
        raise InputError(
            f"{source}: x holds whole numbers beyond {_MOST_EXACT:,}, which float32 cannot tell "
            "apart. Number the tokens from 0."
        )
    _check_size(source, len(x), form.shape)
    images = Images(source, form.values(source, x), form, names, labels, sites or None)
    if len(files) > 1 and len(sites) < len(labels):
        own = site_names([printable_name(file.stem) for file in files])
        homes = np.repeat(own, list(map(len, xs))).tolist()
        images.sites = homes
        if "splits" not in overruled and len(parts := parts_among(own)) == len(own):
            rests = [parts[home].rest for home in homes]
            images.parts, images.sites = homes, rests if all(rests) else None
    scale = f"pixels from 0 to {form.white}" if form.white else "numbers that are used as they are"
    images.notes += dict.fromkeys(note for arrays in read for note in arrays.notes)
    what = (
        f"row has the shape {form.shape}"
        if untouched
        else f"image has the shape {form.shape}, channels first"
    )
    images.notes.append(f"Each {what}, and {scale}.")
    return images


def decoded(
    source: str, files: Sequence[File], names: Sequence[str], settings: DataSettings
) -> tuple[Images, list[int]]:
    """The pictures in one form, yet without labels, and which of the files they are."""
    side = settings.image_size
    size = (side, side) if side else _size_of(source, files)
    shape = (1 if settings.colour is False else 3, *size)
    _check_size(source, len(files), shape)
    x, kept, several = np.empty((len(files), *shape), np.uint8), list[int](), []
    deep: dict[int, tuple[str, Array]] = {}  # by place in `kept`: its depth, and its grey values
    for row, found in enumerate(in_order(partial(_pixels, shape=shape), files, _bytes)):
        if found:
            pixels, has_more, depth = found
            if depth == EIGHT:
                x[len(kept)] = pixels
            else:
                deep[len(kept)] = depth, pixels
            kept.append(row)
            several += [names[row]] * has_more
    if not kept:
        raise _no_picture(source)
    own = [names[row] for row in kept]
    x, form = _on_one_scale(x[: len(kept)], deep, own, settings.colour)
    images = Images(source, x, form, own)
    if form.span:
        images.notes.append(f"All are read on one scale, as {form.scale}. No value is cut off.")
    images.dropped["no picture"] = len(files) - len(kept)
    images.notes.append(f"Each picture is read as {images.form} (data.image_size, data.colour).")
    if several:
        images.notes.append(f"Only the first frame or page is read of {listed(several, 3)}.")
    return images, kept


def _on_one_scale(
    x: Array, deep: dict[int, tuple[str, Array]], names: Sequence[str], colour: bool | None
) -> tuple[Array, ImageForm]:
    """That of the commonest depth. `x` holds the pictures that are not among the `deep` ones."""
    depths = Counter({EIGHT: len(x) - len(deep)}) + Counter(depth for depth, _ in deep.values())
    if (depth := depths.most_common(1)[0][0]) == EIGHT:
        for row, own in deep.items():
            x[row] = ImageForm(x.shape[1:]).on_scale(names[row], *own)
        if colour is None and all((own == own[0]).all() for own in x):
            x = x[:, :1]
        return x, ImageForm(x.shape[1:])
    span = span_of(pixels for own, pixels in deep.values() if own == depth)
    form = ImageForm((3 if colour else 1, *x.shape[2:]), None, depth, span)
    values = np.empty((len(x), *form.shape), np.float32)
    for row, name in enumerate(names):
        own = deep.get(row) or (EIGHT, fitted(as_image(x[row]), form.shape))
        values[row] = form.on_scale(name, *own)
    return values, form


def stored(images: Images, settings: DataSettings) -> Stored:
    """`meta` also has the form. Equal images share their number in `groups`."""
    rows, seen = _labelled(images), dict[bytes, int]()
    groups = np.array(
        [seen.setdefault(blake2b(images.x[r].tobytes()).digest(), len(seen)) for r in rows]
    )
    arrays = {"groups": groups}
    if images.parts and (is_test := _test_rows(images, rows)) is not None:
        fresh = ~is_test | ~np.isin(groups, groups[~is_test])
        _note_copies(images, [rows[place] for place in np.flatnonzero(~fresh)], is_test.sum())
        rows = list(compress(rows, fresh))
        arrays = {"groups": groups[fresh], "official_test": is_test[fresh]}
    elif repeats := len(rows) - len(seen):
        images.notes.append(
            f"{repeats:,} images repeat another, and stay on its side of the split."
        )
    sites = images.sites and [images.sites[row] for row in rows]
    meta, labels, homes = number_rows(
        images.source, [images.labels[row] for row in rows], sites, settings
    )
    if not settings.classes and len(meta["classes"]) > max(len(rows) / 2, 10):
        raise InputError(
            f"{images.source} has {len(meta['classes']):,} labels for {len(rows):,} images, which "
            "look like ids or quantities and not like classes."
        )
    x = (images.x if len(rows) == len(images.x) else images.x[rows]).reshape(len(rows), -1)
    arrays |= {"values": x, "labels": labels, "sites": homes}
    arrays["names"] = np.array([images.names[row] for row in rows])
    found = checks.findings(images.source, arrays, images.form, meta, checks.overruled(settings))
    meta["warnings"] += [*images.warnings, *found]
    meta |= {"kind": "image", **asdict(images.form)}
    meta |= {"dropped": dict(+images.dropped), "notes": [*images.notes, *meta["notes"]]}
    return meta, arrays


def refuse_keys(settings: DataSettings, keys: Sequence[str], reason: str) -> None:
    for key in keys:
        if getattr(settings, key) is not None:
            raise InputError(f"data.{key} has no effect here: {reason}.")


def _labelled(images: Images) -> list[int]:
    rows = []
    for row, label in enumerate(images.labels):
        if label is None or not value_key(label):
            images.dropped["no label"] += 1
        elif images.sites and images.sites[row] is None:
            images.dropped["no site"] += 1
        else:
            rows.append(row)
    return rows


def _test_rows(images: Images, rows: Sequence[int]) -> Array | None:
    """Which of the rows a publisher's split holds out, if the parts are named as those of one."""
    own = images.parts or []
    parts = parts_among(names := set(filter(None, own)))
    if not parts or len(parts) < len(names):
        return None
    held = {name for name, part in parts.items() if part.held_out}
    is_test = np.array([own[row] in held for row in rows])
    where = some(list(map(named, sorted(held))))
    if is_test.all() or not is_test.any():
        side = "its training part" if is_test.any() else where
        raise InputError(
            f"{images.source}: no image in {side} has a label. Sort them, or move them away."
        )
    images.notes.append(f"The images in {where} are the test rows.")
    return is_test


def _note_copies(images: Images, copies: Sequence[int], tests: int) -> None:
    """Of the test images that are training images too, and would flatter the scores."""
    if len(copies) == tests:
        raise InputError(
            f"{images.source}: every test image is among the training images too. Remove the "
            "test part, and rows are held out for you."
        )
    if copies:
        images.dropped["test image that is a training image too"] = len(copies)
        names = some([named(images.names[row]) for row in copies])
        images.notes.append(f"Test images that are training images too are not scored: {names}.")


def _size_of(source: str, files: Sequence[File]) -> tuple[int, int]:
    """From an even sample of the files, or from all if that holds no picture."""
    for sample in (files[:: max(len(files) // _SAMPLE, 1) | 1], files):
        opened = filter(None, (open_picture(file, USUAL_SIDE) for file in sample))
        if sizes := [(each.image.height, each.image.width) for each in opened]:
            return common_size(sizes)
    raise _no_picture(source)


def _no_picture(source: str) -> InputError:
    return InputError(f"{source} holds no PNG, JPEG, BMP, GIF, TIFF, WebP or Netpbm picture.")


def _pixels(file: File, shape: tuple[int, ...]) -> tuple[Array, bool, str] | None:
    if (opened := open_picture(file, max(shape))) is None:
        return None
    own = shape if opened.depth == EIGHT else (1, *shape[1:])
    return fitted(opened.image, own), opened.several, opened.depth


def _grey(file: Path) -> Array | None:
    opened = open_picture(file, USUAL_SIDE)
    return None if opened is None else np.asarray(opened.image.convert("F"))


def _bytes(file: File) -> int:
    return file.stat().st_size if isinstance(file, Path) else len(file.content)


def _check_size(source: str, images: int, shape: tuple[int, ...]) -> None:
    width, remedy = int(np.prod(shape)), "Use smaller images."
    check_limit(f"An image of {source}", width, "values", MOST_FEATURES, remedy)
    check_limit(source, images * width, "values", MOST_VALUES, remedy)
