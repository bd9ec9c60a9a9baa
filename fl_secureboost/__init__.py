"""SecureBoost (Cheng et al., arXiv:1901.08755): boosted trees on several parties' columns."""

import math
from typing import Literal, cast

from pydantic import Field

from flsuite.classifier import Family
from flsuite.resolve.traits import REAL_SITES
from flsuite.settings import CPU_ONLY, MOST_ROUNDS, ModelSettings, Settings, Trait

KEY_BITS = 2048
# A small learning rate gets so many trees that its steps add up to this, within a limit.
_LEAST_WAY, _MOST_TREES = 2.5, 250


def _encrypts(settings: Settings) -> bool:
    options = cast(BoostSettings, settings.model)
    return options.encrypt and options.key_bits >= KEY_BITS


def _has_coarse_sums(settings: Settings) -> bool:
    options = cast(BoostSettings, settings.model)
    rows = options.subsample * settings.data.fraction
    return options.depth <= 6 and options.bins <= 64 and rows >= 0.5


class BoostSettings(ModelSettings):
    rules = (
        REAL_SITES.needs(
            Trait(f"model.encrypt, with keys of at least {KEY_BITS} bits", _encrypts),
            "whoever starts a run must not take that protection away",
        ),
        REAL_SITES.needs(
            Trait("depth <= 6, bins <= 64, and half of the rows in each tree", _has_coarse_sums),
            "the fewer rows a sum covers, and the finer its bins, the more it tells of each",
        ),
    )

    trees: int = Field(25, ge=1, le=MOST_ROUNDS)
    """The number of trees. Default: 25; more at low rates."""
    depth: int = Field(3, ge=1, le=12)
    """The splits from root to leaf."""
    bins: int = Field(32, ge=2, le=255)
    """A feature's quantile bins."""
    learning_rate: float = Field(0.3, gt=0)
    """The shrinkage of each tree."""
    l2: float = Field(1.0, gt=0)
    """The penalty on leaf values."""
    min_child_weight: float = Field(1.0, gt=0)
    """The least sum of Hessians in a leaf."""
    subsample: float = Field(1.0, gt=0, le=1)
    """The chance that a tree trains on a row."""
    first_tree_local: bool = False
    """Grows the first tree from the label holder's columns alone."""
    encrypt: bool = True
    """`false` is for quick experiments, and hides nothing."""
    key_bits: int = Field(KEY_BITS, ge=1024, le=8192, multiple_of=256)
    """The size of the Paillier key, which limits the number of classes."""
    matching: Literal["ecdh", "rsa"] = "rsa"
    """How ids are matched in private. Default: `ecdh`; `credit` has `rsa`."""

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = CPU_ONLY | {"rounds": "SecureBoost takes a round for each of model.trees"}
        if not (self.encrypt and settings.mode == "federated"):
            unused["model.key_bits"] = "nothing is encrypted"
            if not settings.data.remote:
                unused["model.matching"] = "ids are matched in the clear"
        return unused


def _adjust(settings: Settings) -> Settings:
    options = cast(BoostSettings, settings.model)
    if settings.tuned_for_own_data:
        options = options.with_defaults(matching="ecdh")
    needed = math.ceil(min(_LEAST_WAY / options.learning_rate, _MOST_TREES))
    options = options.with_defaults(trees=max(options.trees, needed))
    return settings.changed(rounds=options.trees, model=options)


FAMILY = Family(
    options=BoostSettings,
    classifier="fl_secureboost.party:SecureBoost",
    strategies=("secureboost",),
    rounds=25,
    reads=("parties",),
    features=("columns",),
    quick={"model.trees": 2},
    adjust=_adjust,
)
