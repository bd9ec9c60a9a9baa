"""The `[data]` table of a study file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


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

    classes: list[str] | None = Field(None, min_length=2)
    folders: Literal["sites", "labels"] | None = None  # what a mail folder's first level is
    label: str | None = Field(None, min_length=1)  # these three name columns
    site: str | None = Field(None, min_length=1)
    text: str | None = Field(None, min_length=1)

    clients: int | None = Field(None, ge=1)
    partition: Literal["iid", "dirichlet", "quantity", "label-pairs"] | None = None
    alpha: float = Field(0.5, gt=0)
    sites: list[str] | None = Field(None, min_length=1)
    fraction: float = Field(1.0, gt=0, le=1)
    test_fraction: float | None = Field(None, gt=0, lt=1)
    validation: bool = False

    split: Literal["grouped", "random"] | None = None
    columns: list[str] | None = Field(None, min_length=1)
    categories: list[str] | None = Field(None, min_length=1)  # each "COLUMN=CATEGORY"
    fill: list[str] | None = Field(None, min_length=1)  # each "COLUMN=NUMBER"

    features: Literal["word2vec", "hashed"] | None = None
    buckets: int = Field(8192, ge=2, le=2**24)
    dimensions: int = Field(20, ge=1)
    vectors: str | None = None
