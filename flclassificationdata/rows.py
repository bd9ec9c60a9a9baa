"""Labelled rows in memory, in the three forms that classifiers read.

SciPy is imported only where it is used: it would double the time that a mail filter takes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Form: TypeAlias = Literal["dense", "sparse", "sequences"]
Range: TypeAlias = tuple[float, float]
# What a feature is to its column: the number, the flag that it is empty, or a category's flag.
Role: TypeAlias = Literal["number", "gap", "first category", "category"]


@dataclass(frozen=True)
class Sequences:
    """Rows of any length. Row `i` is `vectors[tokens[offsets[i]:offsets[i + 1]]]`."""

    tokens: Array  # (all tokens,) int32
    offsets: Array  # (rows + 1,) int64, from 0
    vectors: Array  # (words, width) float32

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets) - 1, self.vectors.shape[1]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def __getitem__(self, index: Array) -> "Sequences":
        lengths = self.lengths[index]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        positions = np.repeat(self.offsets[index] - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Sequences(self.tokens[positions], offsets, self.vectors)


# A (rows, width) numpy array, a `scipy.sparse.csr_array` or `Sequences`. Each has `.shape` and
# takes an array of row numbers as an index.
Features: TypeAlias = Any


@dataclass(frozen=True)
class Rows:
    x: Features
    # By `Schema.outcome`: (rows,) int64 positions in its classes, (rows,) float64 numbers or
    # counts, or (rows, 2) float64 follow-up times beside 1 for an event and 0 for none.
    y: Array
    # (rows,) uint64: a hash of each row's person, or 0. A model's own splits keep those together.
    persons: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: Array) -> "Rows":
        persons = None if self.persons is None else self.persons[index]
        return Rows(self.x[index], self.y[index], persons)

    @property
    def nbytes(self) -> int:
        """Size in memory, without the word vectors that all rows share."""
        return sum(part.nbytes for part in [*to_arrays(self.x).values(), self.y])


def to_arrays(x: Features) -> dict[str, Array]:
    """The arrays that the features consist of, without the word vectors."""
    if isinstance(x, Sequences):
        return {"tokens": x.tokens, "offsets": x.offsets}
    if hasattr(x, "indptr"):
        return {"data": x.data, "indices": x.indices, "indptr": x.indptr}
    return {"values": x}


def from_arrays(arrays: Mapping[str, Array], schema: "Schema") -> Features:
    """Sequences need `vectors` among the arrays again."""
    if schema.form == "sequences":
        return Sequences(arrays["tokens"], arrays["offsets"], arrays["vectors"])
    if schema.form == "sparse":
        from scipy import sparse

        parts = arrays["data"], arrays["indices"], arrays["indptr"]
        return sparse.csr_array(parts, shape=(len(arrays["indptr"]) - 1, schema.width))
    return arrays["values"]


def pool(parts: Sequence[Rows]) -> Rows:
    """The rows of several sites, one after another."""
    xs = [part.x for part in parts]
    if isinstance(xs[0], Sequences):
        offsets = np.cumsum(np.concatenate([[0], *(x.lengths for x in xs)]))
        x: Features = Sequences(np.concatenate([x.tokens for x in xs]), offsets, xs[0].vectors)
    elif hasattr(xs[0], "indptr"):
        from scipy import sparse

        x = sparse.vstack(xs, format="csr")
    else:
        x = np.concatenate(xs)
    persons = None
    if any(part.persons is not None for part in parts):
        own = (np.zeros(len(p), np.uint64) if p.persons is None else p.persons for p in parts)
        persons = np.concatenate(list(own))
    return Rows(x, np.concatenate([part.y for part in parts]), persons)


@dataclass(frozen=True)
class Schema:
    """What all parties know about the rows without reading any.

    The bounds hold for every possible row. They come from the data's documentation or from the
    encoding, never from the rows, because privacy rests on them.
    """

    classes: tuple[str, ...]
    form: Form
    width: int
    columns: tuple[str, ...] | None = None  # a name for each feature of a table
    low: tuple[float, ...] | None = None  # by feature, for dense rows
    high: tuple[float, ...] | None = None
    norm: float | None = None  # the largest Euclidean length of a row
    # A range that holds most rows. Privacy mechanisms clip to it, as wider bounds need more noise.
    usual_low: tuple[float, ...] | None = None
    usual_high: tuple[float, ...] | None = None
    # By feature of a table, if given. Rows may lie outside these, and are then clipped to them.
    ranges: tuple[Range | None, ...] = ()
    roles: tuple[Role, ...] = ()
    # Of an image, whose row is this flattened: (channels, height, width). Pixels run from 0 to
    # 255, as `high` then says. An array of other numbers has no bounds.
    shape: tuple[int, ...] | None = None
    outcome: str = "classes"  # as in `data.outcome`. Any other has no classes
    outcome_range: Range | None = None  # of a number or a count, if `data.ranges` gives it
    # With no outcome a feature is a whole column, and this has the categories that it numbers.
    levels: tuple[tuple[str, ...] | None, ...] = ()
