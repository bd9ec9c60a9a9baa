"""A prepared data set, as a run sees it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np

from flclassificationdata.features.encoders import Encoder
from flclassificationdata.rows import Array, Features, Rows, Schema
from flclassificationdata.splits.holdout import Split


@dataclass(frozen=True, eq=False)
class Description:
    """All that a server knows of the data. It holds no rows."""

    name: str
    digest: str  # of the source files
    credit: str
    notes: list[str]  # what a reader of the results must know
    dropped: dict[str, int]  # rows left out before the split, by reason
    schema: Schema
    sites: list[str]  # all of them; each holds test rows, unless it is too small to split
    trainers: list[str]
    learned_from_rows: list[str]  # what the encoding took from training rows, outside any privacy
    _load_encoder: Callable[[], Encoder] = field(repr=False)
    warnings: list[str] = field(default_factory=list, kw_only=True)  # from the checks on the data
    # Those of the notes that are a reader's. Like warnings, they may quote a cell or a file's name.
    remarks: list[str] = field(default_factory=list, kw_only=True)
    # Those of the notes on rows that a starting model has counted. No private run has any.
    recounted: list[str] = field(default_factory=list, kw_only=True)
    # Of two classes: `data.positive`, or the rarer. Without rows, the final scores tell which.
    positive: str | None = field(default=None, kw_only=True)
    # Whether a row or person that is added or removed moves no other across the split.
    stable_split: bool = field(default=False, kw_only=True)
    # How a user's tables were written, as `Written` has it. A saved model keeps it.
    written: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @cached_property
    def encoder(self) -> Encoder:
        return self._load_encoder()


@dataclass(frozen=True, eq=False)
class Dataset(Description):
    """Rows stay on disk until a site asks for its own, and each call gives a fresh copy."""

    _rows: Rows = field(repr=False)
    _split: Split = field(repr=False)
    # At a real site: a hash of the rows as read, which no name or stray file changes. Never sent.
    rows_digest: str | None = None
    _persons: Array | None = field(default=None, repr=False)
    _as_read: Features = field(default=None, repr=False)  # before `with_features`

    @property
    def held(self) -> list[str]:
        """The sites whose rows are here: all of them in an experiment, and one at a real site."""
        return list(self._split.test)

    @property
    def training_rows(self) -> int:
        return sum(map(len, self._split.train.values()))

    @property
    def training_rows_by_site(self) -> dict[str, int]:
        return {site: len(self._split.train[site]) for site in self.trainers}

    def train(self, site: str) -> Rows:
        """The site's rows that take part in training: none, if it is not among the trainers."""
        return self._rows.take(self._split.train[site])

    def test(self, site: str) -> Rows:
        return self._rows.take(self._split.test[site])

    def persons(self, site: str) -> Array | None:
        """With `data.person`, the person of each row of `train(site)`, (rows,) int64.

        In an experiment a person has one number at all sites.
        """
        return None if self._persons is None else self._persons[self._split.train[site]]

    def test_persons(self, site: str) -> Array | None:
        """Likewise, of each row of `test(site)`."""
        return None if self._persons is None else self._persons[self._split.test[site]]

    def every_row(self) -> Features:
        """The features of the whole corpus, in an order that no seed or split changes. No copy."""
        return self._rows.x

    def with_all_rows(self) -> "Dataset":
        """Each site that trains does so on its held-out rows too."""
        train, test = self._split.train, self._split.test
        both = {s: np.union1d(train[s], test[s]) for s in train if s in self.trainers}
        return replace(self, _split=replace(self._split, train=train | both))

    def row_numbers(self, trainers: Iterable[str] | None = None) -> Array:
        """Among `every_row`: those that these sites train on, or else all on either side."""
        train, test = self._split.train, self._split.test
        if trainers is None:
            return np.unique(np.concatenate([*train.values(), *test.values()]))
        return np.unique(np.concatenate([train[site] for site in trainers]))

    def hashed(self, rows: Array) -> tuple[Array, Array]:
        """Of these rows: a uint64 hash of the features, and the label."""
        x = self._rows.x if self._as_read is None else self._as_read
        digests = b"".join(blake2b(row, digest_size=8).digest() for row in _as_bytes(x, rows))
        return np.frombuffer(digests, "<u8"), self._rows.y[rows]

    def without(self, rows: Array, reason: str) -> "Dataset":
        """These rows are on neither side of the split."""
        train, test = (
            {site: np.setdiff1d(own, rows) for site, own in side.items()}
            for side in (self._split.train, self._split.test)
        )
        return replace(
            self,
            trainers=[site for site in self.trainers if len(train[site])],
            dropped=self.dropped | {reason: len(rows)},
            _split=replace(self._split, train=train, test=test),
        )

    def with_features(
        self,
        x: Features,
        schema: Schema,
        load_encoder: Callable[[], Encoder],
        notes: Iterable[str] = (),
    ) -> "Dataset":
        """The same split and labels over `x`, which has a row for each of `every_row`."""
        if x.shape != (len(self._rows), schema.width):
            raise ValueError(f"expected {len(self._rows)} rows of {schema.width}, not {x.shape}")
        return replace(
            self,
            schema=schema,
            notes=[*self.notes, *notes],
            _rows=replace(self._rows, x=x),
            _as_read=self._rows.x,
            _load_encoder=load_encoder,
        )


def _as_bytes(x: Features, rows: Array) -> Iterator[bytes]:
    if isinstance(x, np.ndarray):
        return (x[row].tobytes() for row in rows)
    words = x[rows].sorted_indices()
    cells = np.c_[words.indices.astype("<u4"), words.data.astype("<f4").view("<u4")]
    return (cells[start:end].tobytes() for start, end in pairwise(words.indptr))
