"""A random forest: grown jointly from summed histograms, or pooled from the sites' own trees."""

from typing import cast

from pydantic import Field

from flclassificationdata import catalog
from flclassificationdata.errors import InputError
from flsuite.classifier import Family
from flsuite.settings import ModelSettings, Settings

_MOST_PRIVATE_LEAVES = 2**22


class ForestSettings(ModelSettings):
    # These two stay None in resolved settings, so that a private arm is the same model as its twin.
    trees: int | None = Field(None, ge=1, le=10_000)
    depth: int | None = Field(None, ge=1, le=100)

    bins: int | None = Field(None, ge=2, le=256)  # of each feature
    candidates: int | None = Field(None, ge=1)  # features that a node chooses its split from
    bootstrap: bool = True
    answer_size: int = Field(2**22, ge=1)  # the most counts that one round asks for

    def size(self, *, private: bool) -> tuple[int, int]:
        """The trees and their depth. Each further tree or level thins a private leaf's signal."""
        trees, depth = (100, 8) if private else (50, 16)
        return self.trees or trees, self.depth or depth


def _adjust(settings: Settings) -> Settings:
    options, private = cast(ForestSettings, settings.model), settings.privacy.mechanism is not None
    if settings.strategy == "merge" and (private or settings.secagg):
        wanted = "privacy" if private else "secagg"
        raise InputError(
            f"strategy 'merge' sends each site's own trees, so it cannot go with {wanted}: "
            "use 'histogram'"
        )
    trees, depth = options.size(private=private)
    if private and trees * 2**depth > _MOST_PRIVATE_LEAVES:
        raise InputError(
            f"private trees are complete, so {trees} of depth {depth} have more than "
            f"{_MOST_PRIVATE_LEAVES:,} leaves: lower model.depth or model.trees"
        )
    if options.bins is None and catalog.kind(settings.data) == "image":
        # Pixels are many, and each says little more than dark or light.
        return settings.model_copy(update={"model": options.model_copy(update={"bins": 4})})
    return settings


FAMILY = Family(
    options=ForestSettings,
    classifier="fl_forest.strategies:build",
    strategies=("histogram", "merge"),
    rounds=1,
    reads=("mail", "table", "image"),
    features=("word2vec",),
    mechanisms={"record": {}},
    adjust=_adjust,
)
