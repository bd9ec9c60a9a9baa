"""What all encoders of mail share, and hashed words. A mail filter starts with NumPy alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import mmh3
import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import (
    Texts,
    Tokeniser,
    domain_words,
    mail_marks,
    mail_words,
    split_words,
)
from flclassificationdata.rows import Array, Features, Schema, from_arrays

if TYPE_CHECKING:
    from flclassificationdata.readers.mail import Mail
    from flclassificationdata.readers.tables import Table
    from flclassificationdata.source import Kind
    from flclassificationdata.storage.cache import Stored


@dataclass(frozen=True, eq=False)
class MailEncoder(ABC):
    reads: ClassVar["Kind"] = "mail"
    tokeniser: Tokeniser
    column: str | None = field(default=None, kw_only=True)  # of text, if it was trained on a table
    domains: bool = field(default=False, kw_only=True)  # whether it reads `domain_words` too

    def encode(self, inputs: "Sequence[Mail] | Table") -> Features:
        return self.features(self.texts(self.mails(inputs)))

    def mails(self, inputs: "Sequence[Mail] | Table") -> "Sequence[Mail]":
        if isinstance(inputs, Sequence):
            return inputs
        from flclassificationdata.features.table_text import rows_as_mail

        if self.domains:
            raise InputError(
                f"{inputs.source}: this model was trained with data.domains and reads each "
                "mail's sender and links. Give it whole messages, and not a table."
            )
        return rows_as_mail(inputs, self.column)

    def texts(self, mails: "Iterable[Mail]") -> Texts:
        return Texts.of(map(self._tokens, mails))

    def words_of(self, mail: "Mail") -> Iterator[str]:
        """The tokens that are words, not marks or domains. The text is split only when reached."""
        for text in (mail.subject, mail.text):
            yield from self.tokeniser(split_words(text))

    def has_feature(self, word: str) -> bool:
        """Whether one of `words_of` leaves a trace in the features."""
        return True

    def _tokens(self, mail: "Mail") -> list[str]:
        return self.tokeniser(mail_words(mail)) + (domain_words(mail) if self.domains else [])

    def _reading(self) -> dict[str, Any]:
        return {"column": self.column} | ({"domains": True} if self.domains else {})

    @abstractmethod
    def features(self, texts: Texts) -> Features:
        """A row for each text, which depends on no other text."""

    @abstractmethod
    def schema(self, classes: tuple[str, ...]) -> Schema: ...

    @abstractmethod
    def state(self) -> "Stored": ...


def reading_in(meta: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that every `MailEncoder` takes, from its state."""
    return {key: meta[key] for key in ("column", "domains") if key in meta}


@dataclass(frozen=True, eq=False)
class HashedWords(MailEncoder):
    """Which buckets a mail's words fall into: sparse, binary, then scaled to unit L2 norm."""

    kind: ClassVar[str] = "hashed"
    buckets: int

    def bucket(self, word: str) -> int:
        """That of scikit-learn's `FeatureHasher`, which takes a second to import."""
        return abs(mmh3.hash(word.encode())) % self.buckets

    def sparse_parts(self, texts: Texts) -> dict[str, Array]:
        """The `data`, `indices` and `indptr` of the rows, in compressed sparse row form."""
        bucket_of = np.fromiter(map(self.bucket, texts.words), np.int32, len(texts.words))
        starts = np.arange(len(texts.offsets), dtype=np.int64) * self.buckets
        cells = np.repeat(starts[:-1], np.diff(texts.offsets))
        cells += bucket_of[texts.ids]
        cells.sort()
        first = np.ones(len(cells), bool)
        first[1:] = cells[1:] != cells[:-1]
        cells = cells[first]
        index = np.int32 if len(cells) < 2**31 else np.int64
        indptr = np.searchsorted(cells, starts).astype(index)
        filled = np.diff(indptr)
        exact = 1 / np.sqrt(np.maximum(filled, 1))
        # Rounded down, so that no row's L2 norm exceeds the bound that privacy rests on.
        value = exact.astype(np.float32)
        value = np.where(value > exact, np.nextafter(value, np.float32(0)), value)
        indices = (cells % self.buckets).astype(index)
        return {"data": np.repeat(value, filled), "indices": indices, "indptr": indptr}

    def features(self, texts: Texts) -> Features:
        return from_arrays(self.sparse_parts(texts), self.schema(()))

    def schema(self, classes: tuple[str, ...]) -> Schema:
        return Schema(classes, "sparse", self.buckets, norm=1.0)

    def state(self) -> "Stored":
        meta = {"kind": self.kind, "buckets": self.buckets} | self._reading()
        return meta, self.tokeniser.arrays()

    @classmethod
    def load(cls, meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        return cls(Tokeniser.load(arrays), meta["buckets"], **reading_in(meta))


@dataclass(frozen=True, eq=False)
class HashedWordsAndMarks(HashedWords):
    """Punctuation marks and symbols count as words. The idf belongs to the model, not to this."""

    kind: ClassVar[str] = "tfidf"

    def _tokens(self, mail: "Mail") -> list[str]:
        return super()._tokens(mail) + mail_marks(mail)


HASHED: dict[str | None, type[HashedWords]] = {  # by `data.features`
    encoder.kind: encoder for encoder in (HashedWords, HashedWordsAndMarks)
}


def times_idf(parts: Mapping[str, Array], idf: Array) -> Array:
    """Sparse rows' float32 `data` times the inverse document frequency, at unit L2 norm or zero."""
    values = parts["data"] * idf[parts["indices"]].astype(np.float64)
    filled = np.diff(parts["indptr"])
    squares = np.add.reduceat(values**2, parts["indptr"][:-1][filled > 0])
    norms = np.sqrt(squares) * (1 + 1e-6)  # the margin covers rounding to float32
    values /= np.repeat(np.where(norms > 0, norms, 1), filled[filled > 0])
    return np.asarray(values.astype(np.float32))
