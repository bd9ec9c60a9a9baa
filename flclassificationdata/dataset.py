"""A prepared data set, as a run sees it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from flclassificationdata.encoders import Encoder
from flclassificationdata.rows import Features, Rows, Schema
from flclassificationdata.split import Split


@dataclass(frozen=True, eq=False)
class Description:
    """All that a server knows of the data. It holds no rows."""

    name: str
    digest: str  # of the source files
    credit: str
    notes: list[str]  # what a reader of the results must know
    dropped: dict[str, int]  # rows left out before the split, by reason
    schema: Schema
    sites: list[str]  # all of them; each holds test rows
    trainers: list[str]
    learned_from_rows: list[str]  # what the encoding took from training rows, outside any privacy
    _load_encoder: Callable[[], Encoder] = field(repr=False)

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

    @property
    def held(self) -> list[str]:
        """The sites whose rows are here: all of them in an experiment, and one at a real site."""
        return list(self._split.test)

    def train(self, site: str) -> Rows:
        """The site's rows that take part in training: none, if it is not among the trainers."""
        return self._rows.take(self._split.train[site])

    def test(self, site: str) -> Rows:
        return self._rows.take(self._split.test[site])

    def every_row(self) -> Features:
        """The features of the whole corpus, in an order that no seed or split changes. No copy."""
        return self._rows.x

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
            _rows=Rows(x, self._rows.y),
            _load_encoder=load_encoder,
        )
