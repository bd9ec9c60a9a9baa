"""A random forest: grown jointly from summed histograms, or pooled from the sites' own trees."""

from typing import cast

from pydantic import Field

from flclassificationdata.resolve import data_kind
from flsuite.classifier import Family
from flsuite.resolve.traits import PRIVACY, SECAGG, strategy
from flsuite.settings import CPU_ONLY, ModelSettings, Settings, Trait

_MOST_PRIVATE_LEAVES = 2**22


def _has_too_many_leaves(settings: Settings) -> str | bool:
    trees, depth = cast(ForestSettings, settings.model).size(private=True)
    return trees * 2**depth > _MOST_PRIVATE_LEAVES and f"{trees} of depth {depth}"


class ForestSettings(ModelSettings):
    rules = (
        strategy("merge").excludes(PRIVACY, "it sends each site's own trees", "Use 'histogram'"),
        strategy("merge").excludes(SECAGG, "it sends each site's own trees", "Use 'histogram'"),
        PRIVACY.excludes(
            Trait("too many or too deep trees", _has_too_many_leaves),
            f"private trees are complete, and these have more than {_MOST_PRIVATE_LEAVES:,} leaves",
            "Lower model.depth or model.trees",
        ),
    )

    # These two stay None in resolved settings, so that a private arm is the same model as its twin.
    trees: int | None = Field(None, ge=1, le=10_000)
    """The number of trees. Default: 50; private 100."""
    depth: int | None = Field(None, ge=1, le=100)
    """The most splits from root to leaf. Default: 16 to 32; private 8."""

    bins: int | None = Field(None, ge=2, le=256)
    """A feature's bins. Default: 32; images 4."""
    candidates: int | None = Field(None, ge=1)
    """The features that a split chooses from. Default: √features."""
    bootstrap: bool = True
    """Whether each tree resamples the rows."""
    answer_size: int = Field(2**22, ge=1)
    """The most counts that a round asks for."""
    shrinkage: float | None = Field(None, ge=0, le=1e9)
    """How far a node leans towards its parent, in rows. Default: chosen out of bag."""

    def size(self, *, private: bool) -> tuple[int, int]:
        """The trees and their depth. Each further tree or level thins a private leaf's signal."""
        trees, depth = (100, 8) if private else (50, 16)
        return self.trees or trees, self.depth or depth

    def cannot_go_on(self, settings: Settings) -> str | None:
        return "its trees keep no counts to add to, and new trees would know only the new rows"

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = CPU_ONLY | {"rounds": "a forest takes as many rounds as its trees need"}
        if settings.privacy.mechanism:
            keys = ("model.bins", "model.candidates", "model.bootstrap", "model.answer_size")
            return unused | dict.fromkeys(
                (*keys, "model.shrinkage"), "a private forest splits at random"
            )
        if settings.strategy == "merge":
            keys_of_sums = ("model.bins", "model.answer_size", "model.shrinkage")
            return unused | dict.fromkeys(keys_of_sums, "strategy 'merge' sums no histograms")
        return unused


def _adjust(settings: Settings) -> Settings:
    if cast(ForestSettings, settings.model).bins is None and data_kind(settings.data) == "image":
        return settings.changed("model", bins=4)  # pixels are many, and each says little
    return settings


FAMILY = Family(
    options=ForestSettings,
    classifier="fl_forest.strategies:build",
    strategies=("histogram", "merge"),
    rounds=1,
    reads=("mail", "table", "image"),
    features=("word2vec", "subwords"),
    mechanisms={"record": {}},
    adjust=_adjust,
)
