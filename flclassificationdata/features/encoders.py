"""From mail, table rows or images to features. An encoder's state is all that prediction needs."""

import zlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from scipy import sparse

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import FLOAT32_MAX, MixedColumns
from flclassificationdata.features.images import OwnImages
from flclassificationdata.features.mail import HASHED as HASHED
from flclassificationdata.features.mail import HashedWords as HashedWords
from flclassificationdata.features.mail import MailEncoder as MailEncoder
from flclassificationdata.features.mail import reading_in
from flclassificationdata.features.subword_files import common_pieces, compiled
from flclassificationdata.features.tokens import (
    Texts,
    Tokeniser,
    mail_marks,
    pack_words,
    unpack_words,
)
from flclassificationdata.rows import Array, Features, Schema, Sequences
from flclassificationdata.source import Kind
from flclassificationdata.storage.cache import Stored

if TYPE_CHECKING:
    from flclassificationdata.readers.images.pictures import Picture
    from flclassificationdata.readers.mail import Mail
    from flclassificationdata.readers.tables import Table

_COMMON_WORDS = 20_000
# In standard deviations of single words. A mail's mean varies less than half as much.
_USUAL_SPREAD = 1.0


class Encoder(Protocol):
    reads: ClassVar[Kind]

    def encode(self, inputs: Any) -> Features:
        """A row of features for each `Mail` or `Picture` of a list, or each row of a `Table`."""

    def state(self) -> Stored:
        """What `load_encoder` takes."""


class VectorEncoder(MailEncoder):
    """A mail as vectors from a table: in order, or their mean (zero if there are none)."""

    vectors: Array  # (words or pieces, width) float32
    sequences: bool

    @abstractmethod
    def look_up(self, texts: Texts) -> Sequences: ...

    def _common(self) -> Array:
        """The vectors of the most frequent words, in falling order of frequency."""
        return self.vectors[:_COMMON_WORDS]

    def features(self, texts: Texts) -> Features:
        known = self.look_up(texts)
        if self.sequences:
            return known
        used, columns = np.unique(known.tokens, return_inverse=True)
        counts = token_counts(columns, known.offsets, len(used))
        sums = counts @ self.vectors[used].astype(np.float64)
        return (sums / np.maximum(known.lengths, 1)[:, None]).astype(np.float32)

    def schema(self, classes: tuple[str, ...]) -> Schema:
        width = self.vectors.shape[1]
        if self.sequences:
            return Schema(classes, "sequences", width)
        # A mean lies in the convex hull of the vectors and zero. The margin covers its rounding.
        squares = np.einsum("ij,ij->i", self.vectors, self.vectors, dtype=np.float64)
        # Tables list words by frequency, so Zipf's law weighs them about as mail does.
        common = self._common().astype(np.float64)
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


@dataclass(frozen=True, eq=False)
class WordVectors(VectorEncoder):
    """A vector for each known word."""

    words: Sequence[str]
    vectors: Array
    sequences: bool

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def has_feature(self, word: str) -> bool:
        return word in self._numbers

    def look_up(self, texts: Texts) -> Sequences:
        numbers = self._numbers
        tokens = np.array([numbers.get(word, -1) for word in texts.words], np.int32)[texts.ids]
        unknown_before = np.searchsorted(np.flatnonzero(tokens < 0), texts.offsets)
        return Sequences(tokens[tokens >= 0], texts.offsets - unknown_before, self.vectors)

    def state(self) -> Stored:
        arrays = {"words": pack_words(self.words), "vectors": self.vectors}
        meta = {"kind": "word2vec", "sequences": self.sequences} | self._reading()
        return meta, arrays | self.tokeniser.within(self.words).arrays()


@dataclass(frozen=True, eq=False)
class Subwords(VectorEncoder):
    """A vector for each piece that a public tokenizer cuts a mail's marks and words into."""

    definition: Array  # the tokenizer's JSON, deflated: (bytes,) uint8
    vectors: Array
    sequences: bool

    @cached_property
    def _cutter(self) -> Any:
        return compiled(zlib.decompress(self.definition.tobytes()).decode())

    def _tokens(self, mail: "Mail") -> list[str]:
        return mail_marks(mail) + super()._tokens(mail)

    def has_feature(self, word: str) -> bool:
        return bool(self.look_up(Texts.of([[word]])).lengths[0])

    def _common(self) -> Array:
        return self.vectors[common_pieces(self._cutter)[:_COMMON_WORDS]]

    def look_up(self, texts: Texts) -> Sequences:
        """Each distinct word is cut once. The piece that stands for "unknown" is left out."""
        special = {number for number, token in self._cutter.added_tokens.items() if token.special}
        # After a space, by which some tokenizers know the start of a word.
        cut = (self._cutter.encode(f" {word}", add_special_tokens=False) for word in texts.words)
        pieces = [[piece for piece in each.ids if piece not in special] for each in cut]
        starts = np.cumsum([0, *map(len, pieces)])
        words = Sequences(np.fromiter(chain(*pieces), np.int32), starts, self.vectors)[texts.ids]
        return Sequences(words.tokens, words.offsets[texts.offsets], self.vectors)

    def state(self) -> Stored:
        """The vectors were rounded to float16 when they were made, so nothing is lost."""
        arrays = {"definition": self.definition, "vectors": self.vectors.astype(np.float16)}
        meta = {"kind": "subwords", "sequences": self.sequences} | self._reading()
        return meta, arrays | self.tokeniser.arrays()


@dataclass(frozen=True)
class NumericColumns:
    """Numeric columns of a table, picked by name."""

    reads: ClassVar[Kind] = "table"
    names: tuple[str, ...]

    def encode(self, inputs: "Table") -> Features:
        values = np.empty((len(inputs), len(self.names)), np.float32)
        for column, name in enumerate(self.names):
            array = inputs.array(name)
            if array.dtype == object or not (np.abs(array) <= FLOAT32_MAX).all():
                for cell, line in zip(inputs.column(name), inputs.lines, strict=True):
                    if cell is None or isinstance(cell, str) or not abs(cell) <= FLOAT32_MAX:
                        found = "is empty" if cell is None else f"holds {cell!r:.40}"
                        raise InputError(
                            f"{inputs.source}, row {line}: the column '{name}' {found}, "
                            "where the model needs a finite number."
                        )
            values[:, column] = array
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
    reading = reading_in(meta)
    match meta.get("kind"):
        case "columns":
            return NumericColumns(tuple(meta["names"]))
        case "mixed":
            return MixedColumns.load(meta)
        case "pixels":
            return Pixels()
        case "images":
            return OwnImages.load(meta)
        case "hashed" | "tfidf" as kind:
            return HASHED[kind].load(meta, arrays)
        case "word2vec":
            words, vectors = unpack_words(arrays["words"]), arrays["vectors"]
            return WordVectors(Tokeniser.load(arrays), words, vectors, meta["sequences"], **reading)
        case "subwords":
            table = arrays["definition"], arrays["vectors"].astype(np.float32)
            return Subwords(Tokeniser.load(arrays), *table, meta["sequences"], **reading)
    raise InputError(f"This version of flsuite knows no encoding {meta.get('kind')!r}.")


def token_counts(columns: Array, offsets: Array, width: int) -> Any:
    """A sparse (texts, width) array with a one for each token; equal tokens are not yet summed."""
    index = sparse.get_index_dtype(maxval=max(len(columns), width))
    parts = np.ones(len(columns)), columns.astype(index), offsets.astype(index)
    return sparse.csr_array(parts, shape=(len(offsets) - 1, width))
