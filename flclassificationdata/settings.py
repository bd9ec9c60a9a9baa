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
    """A built-in data set."""
    path: str | None = Field(None, min_length=1)
    """Your own table, mail, images or arrays."""
    remote: Literal["mail", "table"] | None = None
    """The kind of data that real sites hold."""
    parties: list[str] | None = Field(None, min_length=2)
    """The tables of a vertical study, the label holder's first."""
    id: str | None = Field(None, min_length=1)
    """The column that joins the parties' tables. Default: `id`."""
    encoding: str | list[str] | None = Field(None, min_length=1)
    """The encoding of text that states none; `SITE=NAME` is for one site. Default: guessed."""

    files: list[str] | None = Field(None, min_length=1)
    """The tables to read in a folder. Default: all."""
    header: list[str] | None = Field(None, min_length=1, max_length=MOST_COLUMNS)
    """The column names, for files without them."""

    outcome: Literal["classes", "number", "count", "survival", "none"] | None = None
    """What the label is; `none` is filled in for analyses. Default: `classes`."""
    duration: str | None = Field(None, min_length=1)
    """For survival, the column of follow-up times."""
    classes: list[str] | None = Field(None, min_length=2, max_length=MOST_CLASSES)
    """All labels, in order; any other is an error. Default: those found."""
    folders: Literal["sites", "labels"] | None = None
    """What the first level of folders stands for. Default: guessed."""
    label: str | None = Field(None, min_length=1)
    """The column to predict."""
    site: str | None = Field(None, min_length=1)
    """The column that names each row's site."""
    text: str | None = Field(None, min_length=1)
    """The column that holds a mail's text."""
    person: str | None = Field(None, min_length=1)
    """The column of persons, or two as `site+id`. Default: an id that repeats."""
    relabel: list[str] | None = Field(None, min_length=1)
    """Renames or joins labels, each as `LABEL=CLASS`."""
    positive: str | None = Field(None, min_length=1)
    """The class that thresholds refer to, or survival's event. Default: the rarer."""

    time: str | None = Field(None, min_length=1)
    """The column of dates, or for mail `Date`; `Received` holds out the latest mail."""
    since: Day | None = None
    """The first day that is read."""
    before: Day | None = None
    """The first day that is no longer read."""
    test_since: Day | None = None
    """The day from which rows are held out."""

    clients: int | None = Field(None, ge=1, le=MOST_CLIENTS)
    """Deals the rows out to so many sites. Default: the data's sites, or 5."""
    partition: Literal["iid", "dirichlet", "quantity", "label-pairs", "flwr"] | None = None
    """How rows are dealt out. Default: `iid`; `mnist` has `label-pairs`."""
    partitioner: str | None = Field(None, min_length=1)
    """A partitioner of flwr-datasets, in place of `data.partition`."""
    alpha: float = Field(0.5, gt=0)
    """The Dirichlet concentration; smaller is more skewed."""
    sites: list[str] | None = Field(None, min_length=1, max_length=MOST_CLIENTS)
    """The sites that train. Default: all."""
    fraction: float = Field(1.0, gt=0, le=1)
    """The share of its training rows that each site uses."""
    test_fraction: float | None = Field(None, gt=0, lt=1)
    """The share of rows held out. Default: 0.2; `maternal` 0.151."""
    folds: int | None = Field(None, ge=2, le=100)
    """Cross-validates: so many consecutive seeds hold each row out once."""
    validation: bool = False
    """Discards the test rows, and holds out training rows instead."""
    holdout: Literal["hashed", "stratified"] | None = None
    """How held-out rows are drawn. Default: `stratified`; own data `hashed`."""

    split: Literal["grouped", "random"] | None = None
    """Whether equal rows are held out together.
    Default: `grouped`; own tables without copies `random`."""
    columns: list[str] | None = Field(None, min_length=1, max_length=MOST_COLUMNS)
    """The columns to learn from. Default: all usable."""
    categories: list[str] | None = Field(None, min_length=1)
    """A column's categories, each as `COLUMN=CATEGORY`."""
    fill: list[str] | None = Field(None, min_length=1)
    """What an empty cell counts as, each as `COLUMN=NUMBER`."""
    ranges: list[str] | None = Field(None, min_length=1)
    """Public bounds, each as `COLUMN=LOW..HIGH`."""
    exclude: list[str] | None = Field(None, min_length=1)
    """Columns not to learn from."""
    categorical: list[str] | None = Field(None, min_length=1)
    """Columns of categories that look like numbers or ids."""
    factors: list[str] | None = None
    """Filled in with the columns that only a formula takes as categories."""
    missing: list[str] | None = Field(None, min_length=1)
    """Codes for an empty cell, each as `COLUMN=CODE`."""
    convert: list[str] | None = Field(None, min_length=1)
    """Converts one site's units or codes, as in `age@south*1/12`."""
    as_is: list[str] | None = Field(None, min_length=1)
    """Columns to take as they stand, whatever the checks find."""

    image_size: int | None = Field(None, ge=2, le=256)
    """The side to which pictures are scaled. Default: their own, up to 64."""
    colour: bool | None = None
    """Whether pictures are read in colour. Default: as found."""

    features: Literal["word2vec", "hashed", "tfidf", "subwords"] | None = None
    """How mail becomes numbers. Default: by model."""
    buckets: int = Field(8192, ge=2, le=2**24)
    """Buckets of hashed words. Default: 8,192; `tfidf` 65,536, or 131,072 without noise."""
    dimensions: int = Field(20, ge=1)
    """The width of word vectors. Default: 20; `subwords` 256."""
    vectors: str | None = None
    """A file of word vectors, or a subword model's folder."""
    subword_model: str = Field("sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    """The model on the Hugging Face hub, as `OWNER/NAME[@REVISION]`."""
    domains: bool = False
    """Counts the domains of a mail's sender and links as words."""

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
