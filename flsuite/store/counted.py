"""Which rows a model of sums has counted, so that an update does not count them again.

Their hashes tell whether a known row was among them. So they lie beside the model's file and not
in it, and only an experiment without privacy has them.
"""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array
from flsuite.system.files.npz import read_archive, reading, write_archive

FORMAT = 1
FILE_NAME = "counted.npz"
HOW_TO_SETTLE = (
    "If it has counted none of them, set disjoint = true. If it has, give it only the new rows and "
    "set that key, or train afresh on all rows, without start_from"
)

_RARE = 0.01  # of the rows. If no more equal another by chance, one that does is taken for a copy
_COMMON = 0.5  # if more do, chance hides any number of copies
_SURE = 3.0  # standard deviations


@dataclass(frozen=True)
class Counted:
    hashes: Array  # (rows,) uint64, of the features
    labels: Array

    @classmethod
    def of(cls, dataset: Dataset, rows: Array) -> "Counted":
        return cls(*dataset.hashed(rows))

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(np.r_[self.hashes, other.hashes], np.r_[self.labels, other.labels])

    @property
    def keys(self) -> Array:
        """Equal for rows with the same features and label."""
        return np.asarray(self.hashes + self.labels.astype(np.uint64))

    def save(self, model: Path) -> None:
        order = np.argsort(self.hashes)  # which then tells nothing of a row's site
        arrays = {"hashes": self.hashes[order], "labels": self.labels[order]}
        write_archive(
            model.with_name(FILE_NAME), {"format": FORMAT, "model": _digest(model)}, arrays
        )

    @classmethod
    def beside(cls, model: Path) -> "Counted | None":
        """Unless they are missing, or those of another model."""
        if not (path := model.with_name(FILE_NAME)).is_file():
            return None
        header, arrays = read_archive(path, FORMAT)
        with reading(path):
            return cls(**arrays) if header["model"] == _digest(model) else None


def without_counted(dataset: Dataset, old: Counted, *, disjoint: bool) -> Dataset:
    """The rows that are new, with a note on the others."""
    new = Counted.of(dataset, rows := dataset.row_numbers())
    again, twins = np.isin(new.keys, old.keys), _share_with_twins(old)
    found, repeats = int(again.sum()), dataset.schema.columns and (twins or _share_with_twins(new))
    if not repeats and (moved := int(np.isin(new.hashes, old.hashes).sum()) - found):
        dataset = _noted(
            dataset,
            f"Rows that the starting model has counted under another label: {moved:,}. They now "
            "count under both. Training afresh counts them under the new one alone.",
        )
    if not found:
        return dataset
    equal = f"{found:,} of the {len(rows):,} rows equal one that the starting model has counted"
    if repeats and twins <= _COMMON and found <= _most_by_chance(twins, len(old.hashes), len(rows)):
        return _noted(dataset, f"{equal}. Chance explains that, so they count as new.")
    if repeats and twins > _RARE:
        if disjoint:
            return _noted(dataset, f"{equal}. They count as new, since disjoint = true.")
        raise InputError(f"start_from: {equal}, and rows also repeat by chance. {HOW_TO_SETTLE}")
    left = dataset.without(rows[again], "counted by the starting model")
    if not left.trainers or not any(len(left.test(site)) for site in left.sites):
        raise InputError(
            f"start_from: {equal}, and it would count them twice. The others are too few to train "
            "on and to score: give it more new ones"
        )
    return _noted(left, f"{equal}, and are left out.")


def _noted(dataset: Dataset, note: str) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note], recounted=[*dataset.recounted, note])


def _most_by_chance(twins: float, old: int, new: int) -> float:
    """A new row equals an old one about as often as an old one equals another (Good, 1953)."""
    return twins * new + _SURE * math.sqrt((twins * new + 1) * (1 + 2 * new / old))


def _share_with_twins(rows: Counted) -> float:
    counts = np.unique(rows.keys, return_counts=True)[1]
    return float(counts[counts > 1].sum() / counts.sum())


def _digest(model: Path) -> str:
    return hashlib.sha256(model.read_bytes()).hexdigest()
