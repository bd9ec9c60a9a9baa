"""From mail, table rows or images to features. An encoder's state is all that prediction needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from flclassificationdata.cache import Stored
from flclassificationdata.columns import FLOAT32_MAX, MixedColumns
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Features, Schema, Sequences
from flclassificationdata.sources import Kind
from flclassificationdata.text import Texts, Tokeniser, mail_words, pack_words, unpack_words

if TYPE_CHECKING:
    from flclassificationdata.images import Picture
    from flclassificationdata.mail import Mail
    from flclassificationdata.tables import Table

_COMMON_WORDS = 20_000
_USUAL_SPREAD = 1.0  # deviations of single words; a mail's mean varies less than half as much


class Encoder(Protocol):
    reads: ClassVar[Kind]

    def encode(self, inputs: Any) -> Features:
        """A row of features for each `Mail` or `Picture` of a list, or each row of a `Table`."""

    def state(self) -> Stored:
        """What `load_encoder` takes."""


@dataclass(frozen=True, eq=False)
class MailEncoder(ABC):
    reads: ClassVar[Kind] = "mail"
    tokeniser: Tokeniser
    column: str | None = field(default=None, kw_only=True)  # of text, if it was trained on a table

    def encode(self, inputs: "Sequence[Mail] | Table") -> Features:
        if not isinstance(inputs, Sequence):
            from flclassificationdata.table_mail import rows_as_mail

            inputs = rows_as_mail(inputs, self.column)
        return self.features(Texts.of(self.tokeniser(mail_words(mail)) for mail in inputs))

    @abstractmethod
    def features(self, texts: Texts) -> Features:
        """A row for each text, which depends on no other text."""

    @abstractmethod
    def schema(self, classes: tuple[str, ...]) -> Schema: ...

    @abstractmethod
    def state(self) -> Stored: ...


@dataclass(frozen=True, eq=False)
class HashedWords(MailEncoder):
    """Which buckets a mail's words fall into: sparse, binary, then scaled to unit length."""

    buckets: int

    def features(self, texts: Texts) -> Features:
        from sklearn.feature_extraction import FeatureHasher

        hasher = FeatureHasher(self.buckets, input_type="string", alternate_sign=False)
        # Each distinct word is hashed once. The empty row is there as no rows at all are refused.
        bucket_of = hasher.transform([*([word] for word in texts.words), []]).indices
        rows = _counts(bucket_of[texts.ids], texts.offsets, self.buckets)
        rows.sum_duplicates()
        filled = np.diff(rows.indptr)
        exact = 1 / np.sqrt(np.maximum(filled, 1))
        # Rounded down, so that no row is longer than the bound that privacy rests on.
        value = exact.astype(np.float32)
        value = np.where(value > exact, np.nextafter(value, np.float32(0)), value)
        rows.data = np.repeat(value, filled)
        return rows

    def schema(self, classes: tuple[str, ...]) -> Schema:
        return Schema(classes, "sparse", self.buckets, norm=1.0)

    def state(self) -> Stored:
        meta = {"kind": "hashed", "buckets": self.buckets, "column": self.column}
        return meta, self.tokeniser.arrays()


@dataclass(frozen=True, eq=False)
class WordVectors(MailEncoder):
    """The vectors of a mail's known words: in order, or their mean (zero if there are none)."""

    words: Sequence[str]
    vectors: Array  # (words, width) float32
    sequences: bool

    def features(self, texts: Texts) -> Features:
        numbers = {word: number for number, word in enumerate(self.words)}
        tokens = np.array([numbers.get(word, -1) for word in texts.words], np.int32)[texts.ids]
        unknown_before = np.searchsorted(np.flatnonzero(tokens < 0), texts.offsets)
        known = Sequences(tokens[tokens >= 0], texts.offsets - unknown_before, self.vectors)
        if self.sequences:
            return known
        used, columns = np.unique(known.tokens, return_inverse=True)
        sums = _counts(columns, known.offsets, len(used)) @ self.vectors[used].astype(np.float64)
        return (sums / np.maximum(known.lengths, 1)[:, None]).astype(np.float32)

    def schema(self, classes: tuple[str, ...]) -> Schema:
        width = self.vectors.shape[1]
        if self.sequences:
            return Schema(classes, "sequences", width)
        # A mean lies in the convex hull of the vectors and zero. The margin covers its rounding.
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors, dtype=np.float64)
        # Tables list words by frequency, so Zipf's law weighs them about as mail does.
        common = self.vectors[:_COMMON_WORDS].astype(np.float64)
        zipf = 1 / (np.arange(len(common)) + 10)
        centre = np.average(common, axis=0, weights=zipf)
        spread = _USUAL_SPREAD * np.sqrt(np.average((common - centre) ** 2, axis=0, weights=zipf))
        return Schema(
            classes,
            "dense",
            width,
            low=tuple(self.vectors.min(axis=0, initial=0).tolist()),
            high=tuple(self.vectors.max(axis=0, initial=0).tolist()),
            norm=float(np.sqrt(squares.max())) * (1 + 1e-6),
            usual_low=tuple((centre - spread).tolist()),
            usual_high=tuple((centre + spread).tolist()),
        )

    def state(self) -> Stored:
        arrays = {"words": pack_words(self.words), "vectors": self.vectors}
        meta = {"kind": "word2vec", "sequences": self.sequences, "column": self.column}
        return meta, arrays | self.tokeniser.within(self.words).arrays()


@dataclass(frozen=True)
class NumericColumns:
    """Numeric columns of a table, picked by name."""

    reads: ClassVar[Kind] = "table"
    names: tuple[str, ...]

    def encode(self, inputs: "Table") -> Features:
        values = np.empty((len(inputs.rows), len(self.names)), np.float32)
        for column, name in enumerate(self.names):
            cells = inputs.column(name)
            for cell, line in zip(cells, inputs.lines, strict=True):
                if cell is None or isinstance(cell, str) or not abs(cell) <= FLOAT32_MAX:
                    found = "is empty" if cell is None else f"holds {cell!r:.40}"
                    raise InputError(
                        f"{inputs.source}, row {line}: the column '{name}' {found}, "
                        "where the model needs a finite number."
                    )
            values[:, column] = cells
        return values

    def state(self) -> Stored:
        return {"kind": "columns", "names": list(self.names)}, {}


@dataclass(frozen=True)
class Pixels:
    """An image as a row of MNIST: (784,) uint8, light ink on dark."""

    reads: ClassVar[Kind] = "image"

    def encode(self, inputs: Sequence["Picture"]) -> Features:
        return np.stack([picture.pixels.ravel() for picture in inputs])

    def state(self) -> Stored:
        return {"kind": "pixels"}, {}


def load_encoder(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> Encoder:
    """The encoder whose `state` this is. It reads no file."""
    match meta.get("kind"):
        case "columns":
            return NumericColumns(tuple(meta["names"]))
        case "mixed":
            return MixedColumns.load(meta)
        case "pixels":
            return Pixels()
        case "hashed":
            return HashedWords(Tokeniser.load(arrays), meta["buckets"], column=meta["column"])
        case "word2vec":
            words, vectors = unpack_words(arrays["words"]), arrays["vectors"]
            return WordVectors(
                Tokeniser.load(arrays), words, vectors, meta["sequences"], column=meta["column"]
            )
    raise InputError(f"This version of flsuite knows no encoding {meta.get('kind')!r}.")


def _counts(columns: Array, offsets: Array, width: int) -> Any:
    """A sparse (texts, width) array with a one for each token; equal tokens are not yet summed."""
    index = sparse.get_index_dtype(maxval=max(len(columns), width))
    parts = np.ones(len(columns)), columns.astype(index), offsets.astype(index)
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))
