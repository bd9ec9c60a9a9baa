"""Which folders hold images, and what their subfolders' names stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path, PurePath

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed, value_key
from flclassificationdata.readers.images.parts import names_only_a_part, parts_among
from flclassificationdata.readers.tables.recognition import TABLE_SUFFIXES, is_about_data, kind_of
from flclassificationdata.storage.files import printable_name
from flclassificationdata.storage.walk import walk

UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".dcm", ".dng", ".cr2", ".nef", ".jp2", ".jxl")
_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", *UNREAD_SUFFIXES),
)
_SITE = re.compile(r"(site|client|clinic|hospital|cent(er|re))([^a-z].*)?")


@dataclass(frozen=True)
class PictureLayout:
    """For each picture. One that lies outside the labels' folders has no label."""

    labels: list[str | None]
    sites: list[str | None] | None
    parts: list[str | None] | None  # such as "train" and "test"
    notes: list[str]


def is_image_folder(path: Path) -> bool:
    """Whether pictures are at least half of the files that could be data."""
    if not path.is_dir():
        return False
    homes: Counter[tuple[str, ...]] = Counter()
    others = tables = 0
    for entry, folders, skipped in walk(path, maildirs=True):
        suffix = PurePath(entry.name).suffix.lower()
        if skipped:
            continue
        if suffix in _SUFFIXES:
            homes[folders] += 1
        elif not (kind_of(Path(entry.name)) or is_about_data(entry.name)):
            others += 1
            tables += suffix in TABLE_SUFFIXES
    # Tables with a folder of figures beside them are still tables.
    return homes.total() >= max(others, 1) and (len(homes) > 1 or not tables)


def layout_of(
    source: str, homes: Sequence[tuple[str, ...]], first: str | None, *, splits: bool = True
) -> PictureLayout:
    """`homes` are each picture's folders, and `first` is `data.folders`.

    Without `splits`, a folder called `train` or `test` is one like any other.
    """
    homes = [tuple(map(printable_name, home)) for home in homes]
    notes = []
    while first is None and len({home[0] for home in homes if home}) == 1:
        if not any(home[1:] for home in homes):
            break
        homes = [home[1:] for home in homes]  # a folder that only wraps the others
    parts, homes = _split(source, homes) if splits else (None, homes)
    if not any(homes):
        raise InputError(
            f"{source}: no picture lies in a folder that names its label. Sort them as "
            "LABEL/picture.png, or as SITE/LABEL/picture.png."
        )
    nested = 2 * sum(len(home) > 1 for home in homes) > len(homes)
    by_site = first == "sites" or (first is None and nested and _begins_with_sites(homes))
    labels = _level(homes, int(by_site))
    if first is None and nested:
        guess, other = ("sites", "labels") if by_site else ("labels", "sites")
        firsts = sorted({home[0] for home in homes if home})
        notes.append(
            f"The folders {listed(firsts, 5)} are taken for {guess}. If they are {other}, set "
            f'data.folders = "{other}".'
        )
    return PictureLayout(labels, _level(homes, 0) if by_site else None, parts, notes)


def _split(
    source: str, homes: list[tuple[str, ...]]
) -> tuple[list[str | None] | None, list[tuple[str, ...]]]:
    """Each picture's part, if one level names parts, and its folders without that level."""
    for depth in (0, 1, 2):
        parts = parts_among(names := set(filter(None, _level(homes, depth))))
        # Among many classes, `train` and `test_tube` are two more.
        if 2 * len(parts) <= len(names) and sum(map(names_only_a_part, parts)) < 2:
            continue
        # An archive that was unpacked into a folder of its own name has that name twice.
        homes = [(*home[:depth], *(name for name, _ in groupby(home[depth:]))) for home in homes]
        sorted_below = all(
            home[depth + 1 :] for home in homes if parts.keys() & home[depth : depth + 1]
        )
        others = {home[depth]: home[depth + 1 :] for home in homes if home[depth:]}
        strays = sorted(name for name in names - parts.keys() if others[name] or not sorted_below)
        if strays:
            raise InputError(
                f"{source}: the folders {listed(sorted(parts), 4)} name the parts of a split, and "
                f"{listed(strays, 4)} beside them none. Move those pictures into a part. If no "
                'folder is a part of a split, set data.as_is = ["splits"].'
            )
        own = [name if name in parts else None for name in _level(homes, depth)]
        return own, [
            (*home[:depth], *filter(None, [parts[name].rest]), *home[depth + 1 :]) if name else ()
            for home, name in zip(homes, own, strict=True)
        ]
    return None, homes


def _level(homes: Sequence[tuple[str, ...]], depth: int) -> list[str | None]:
    return [home[depth] if len(home) > depth else None for home in homes]


def _begins_with_sites(homes: Sequence[tuple[str, ...]]) -> bool:
    """By their names, or since the second level has several names and repeats one of them."""
    if all(_SITE.fullmatch(value_key(first)) for first in {home[0] for home in homes if home}):
        return True
    above = defaultdict(set)
    for home in set(homes):
        if len(home) > 1:
            above[value_key(home[1])].add(home[0])
    return len(above) > 1 and any(len(firsts) > 1 for firsts in above.values())
