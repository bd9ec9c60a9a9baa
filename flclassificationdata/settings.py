"""The `[data]` table of a study file."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from flclassificationdata.errors import InputError
from flclassificationdata.limits import MOST_CLASSES, MOST_CLIENTS, MOST_COLUMNS
from flclassificationdata.names import check_encoding, suggestion, value_key


def _first_day(value: object) -> str:
    """Of a year, a month or a day, as an ISO date: such texts sort as their days do."""
    if not (found := re.fullmatch(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?", str(value))):
        raise ValueError("write a day as 2024-03-31, or a month as 2024-03")
    return date(*(int(part or 1) for part in found.groups())).isoformat()


Day = Annotated[str, BeforeValidator(_first_day)]


class Section(BaseModel):
    """A table of settings: frozen, with no unknown key and no value converted to another type."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class DataSettings(Section):
    """Which rows a run uses, and how they become numbers. `None` asks for the data's default."""

    # One of these four says where the rows are.
    name: str | None = None
    path: str | None = Field(None, min_length=1)
    remote: Literal["mail", "table"] | None = None
    parties: list[str] | None = Field(None, min_length=2)
    id: str | None = Field(None, min_length=1)  # the column that joins the parties' tables
    # Of text that does not state its own. In a list, "SITE=NAME" is for one site.
    encoding: str | list[str] | None = Field(None, min_length=1)

    files: list[str] | None = Field(None, min_length=1)  # the tables in `path`, if not all
    header: list[str] | None = Field(
        None, min_length=1, max_length=MOST_COLUMNS
    )  # if files lack one

    # What the label is; None is "classes". An analysis has "none", and reads `columns` as they are.
    outcome: Literal["classes", "number", "count", "survival", "none"] | None = None
    duration: str | None = Field(None, min_length=1)  # of survival: the column of follow-up times
    classes: list[str] | None = Field(None, min_length=2, max_length=MOST_CLASSES)
    folders: Literal["sites", "labels"] | None = None  # what a folder's first level is
    label: str | None = Field(None, min_length=1)  # these three name columns
    site: str | None = Field(None, min_length=1)
    text: str | None = Field(None, min_length=1)
    person: str | None = Field(None, min_length=1)  # a column; one person's rows stay together
    relabel: list[str] | None = Field(None, min_length=1)  # each "LABEL=CLASS"
    positive: str | None = Field(None, min_length=1)  # of two classes; by default the rarer

    time: str | None = Field(None, min_length=1)  # a column of dates, or for mail "Date"
    since: Day | None = None  # the first day that is read
    before: Day | None = None  # the first day that is no longer read
    test_since: Day | None = None  # rows from this day on are the held-out ones

    clients: int | None = Field(None, ge=1, le=MOST_CLIENTS)
    partition: Literal["iid", "dirichlet", "quantity", "label-pairs", "flwr"] | None = None
    partitioner: str | None = Field(None, min_length=1)  # for "flwr": one of flwr-datasets
    alpha: float = Field(0.5, gt=0)
    sites: list[str] | None = Field(None, min_length=1, max_length=MOST_CLIENTS)
    fraction: float = Field(1.0, gt=0, le=1)
    test_fraction: float | None = Field(None, gt=0, lt=1)
    folds: int | None = Field(None, ge=2, le=100)  # so many seeds in a row hold each row out once
    validation: bool = False
    # None is "stratified". `flsuite.resolve` fills in "hashed" for a user's own data.
    holdout: Literal["hashed", "stratified"] | None = None

    split: Literal["grouped", "random"] | None = None
    columns: list[str] | None = Field(None, min_length=1, max_length=MOST_COLUMNS)
    categories: list[str] | None = Field(None, min_length=1)  # each "COLUMN=CATEGORY"
    fill: list[str] | None = Field(None, min_length=1)  # each "COLUMN=NUMBER"
    ranges: list[str] | None = Field(None, min_length=1)  # each "COLUMN=LOW..HIGH"
    exclude: list[str] | None = Field(None, min_length=1)
    categorical: list[str] | None = Field(None, min_length=1)
    factors: list[str] | None = None  # filled in: those that only a formula takes as categories
    missing: list[str] | None = Field(None, min_length=1)  # each "COLUMN=CODE"
    convert: list[str] | None = Field(None, min_length=1)  # a site's units or codes
    as_is: list[str] | None = Field(None, min_length=1)  # columns, whatever the checks find

    image_size: int | None = Field(None, ge=2, le=256)  # the side to which pictures are scaled
    colour: bool | None = None  # by default, if any picture has some

    features: Literal["word2vec", "hashed", "tfidf", "subwords"] | None = None
    buckets: int = Field(8192, ge=2, le=2**24)
    dimensions: int = Field(20, ge=1)
    vectors: str | None = None  # a file of word vectors, or for subwords a model's folder
    # On the Hugging Face hub: "OWNER/NAME", or "OWNER/NAME@REVISION".
    subword_model: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    domains: bool = False  # whether the domains of a mail's sender and links count as words

    @property
    def encodings(self) -> list[tuple[str, str]]:
        """Each entry of `encoding`: its site, which is "" for all, and its codec."""
        entries = [self.encoding] if isinstance(self.encoding, str) else self.encoding or []
        parts = (entry.rpartition("=") for entry in entries)
        return [(site.strip(), name.strip()) for site, _, name in parts]

    def encoding_at(self, *names: str) -> str | None:
        """That of the site which has one of these names, or else the one for all."""
        given = {value_key(site): name for site, name in self.encodings}
        return next(filter(None, (given.get(value_key(name)) for name in (*names, ""))), None)

    def check_encodings(self, sites: Sequence[str] | None = None) -> None:
        """Refuse an entry of `encoding` that is no encoding, or is for none of these `sites`."""
        for site, name in self.encodings:
            check_encoding("data.encoding", name)
            if site and sites is not None and value_key(site) not in map(value_key, sites):
                hint = suggestion(site, sites)
                raise InputError(f"data.encoding: '{site}' is no site with files of its own.{hint}")
        owners = [value_key(site) for site, _ in self.encodings]
        if len(set(owners)) < len(owners):
            raise InputError(
                'data.encoding takes one name for all sites, and one "SITE=NAME" for each.'
            )

    @property
    def hashes_words(self) -> bool:
        return self.features in ("hashed", "tfidf")

    @property
    def public_vectors(self) -> bool:
        """Whether the features rest on files beside the mail, which every site must have."""
        return self.features == "subwords" or self.vectors is not None

    @property
    def hashed(self) -> bool:
        """Whether each row's place in the split follows from a hash of it."""
        return self.holdout == "hashed"
