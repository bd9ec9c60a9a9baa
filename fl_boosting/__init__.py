"""Gradient-boosted trees for tables, grown jointly from summed gradient histograms."""

import math
from typing import NamedTuple, cast

from pydantic import Field

from flclassificationdata.outcomes import QUANTITIES
from flsuite.classifier import Family
from flsuite.settings import CPU_ONLY, ModelSettings, Settings, Trait

_MOST_LEAVES = 2**20
# A small learning rate gets so many trees that its steps add up to this, within a limit.
_LEAST_WAY, _MOST_TREES = 2.5, 1024


class Size(NamedTuple):
    trees: int  # at most: a whole number of batches
    depth: int
    batch: int  # trees that grow together
    learning_rate: float  # of a batch, which its trees share equally

    @property
    def batches(self) -> int:
        return self.trees // self.batch


_PLAIN, _PRIVATE = Size(128, 6, 8, 0.5), Size(256, 5, 16, 1.5)
# A number or a count is a smoother thing to fit than a class, and a row's Hessian is larger.
_SMOOTH = Size(256, 6, 16, 0.4)
_SMOOTH_KEYS = {"bins": 63, "l2": 5.0, "column_share": 0.5, "patience": 2}


def _usual_size(settings: Settings, *, private: bool) -> Size:
    return _PRIVATE if private else _SMOOTH if settings.data.outcome in QUANTITIES else _PLAIN


def _has_too_many_leaves(settings: Settings) -> str | bool:
    size = cast(BoostingSettings, settings.model).size(settings)
    return size.trees * 2**size.depth > _MOST_LEAVES and f"{size.trees} of depth {size.depth}"


class BoostingSettings(ModelSettings):
    rules = (
        Trait("boosting", lambda s: True).excludes(
            Trait("too many or too deep trees", _has_too_many_leaves),
            f"they have more than {_MOST_LEAVES:,} leaves",
            "Lower model.depth or model.trees",
        ),
    )

    # These stay None in resolved settings, so that a private arm is the same model as its twin.
    trees: int | None = Field(None, ge=1, le=10_000)
    """The most trees. Default: 128; private or regression 256; more at low rates."""
    depth: int | None = Field(None, ge=1, le=10)
    """The splits from root to leaf. Default: 6; private 5."""
    batch: int | None = Field(None, ge=1, le=256)
    """The trees that grow together. Default: 8; private or regression 16."""
    learning_rate: float | None = Field(None, gt=0, le=2)
    """The step that a batch's trees share. Default: 0.5; regression 0.4; private 1.5."""

    bins: int = Field(31, ge=2, le=255)
    """A column's bins, beside one for empty cells. Default: 31; regression 63."""
    l2: float = Field(1.0, gt=0)
    """The penalty on leaf values. Default: 1; regression 5."""
    min_child_weight: float = Field(1.0, gt=0)
    """The least sum of Hessians in a leaf."""
    column_share: float = Field(0.3, gt=0, le=1)
    """The share of columns that a level's splits choose from. Default: 0.3; regression 0.5."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """The share of training rows that decide when to stop."""
    patience: int = Field(1, ge=1)
    """The batches without progress before it stops. Default: 1; regression 2."""

    def size(self, settings: Settings) -> Size:
        usual = _usual_size(settings, private=settings.privacy.record_level)
        trees = self.trees or usual.trees
        batch = min(self.batch or usual.batch, trees)
        whole = batch * math.ceil(trees / batch)
        return Size(
            whole, self.depth or usual.depth, batch, self.learning_rate or usual.learning_rate
        )

    def cannot_go_on(self, settings: Settings) -> str | None:
        return None

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = CPU_ONLY | {"rounds": "boosting takes as many rounds as its trees need"}
        if settings.privacy.mechanism:
            unused |= dict.fromkeys(
                ("model.min_child_weight", "model.column_share"), "private trees split at random"
            )
            keys = ("model.validation", "model.patience")
            return unused | dict.fromkeys(keys, "a private run does not stop early")
        if not self.validation:
            unused["model.patience"] = "with no validation rows, nothing stops early"
        return unused


def _adjust(settings: Settings) -> Settings:
    options = cast(BoostingSettings, settings.model)
    if settings.data.outcome in QUANTITIES:
        settings = settings.changed(model=options.with_defaults(**_SMOOTH_KEYS))
    if options.trees is None and (rate := options.learning_rate):
        batch = options.batch or _usual_size(settings, private=False).batch
        trees = min(batch * math.ceil(_LEAST_WAY / rate), _MOST_TREES)
        if trees > _PRIVATE.trees:
            return settings.changed("model", trees=trees)
    return settings


FAMILY = Family(
    options=BoostingSettings,
    classifier="fl_boosting.strategies:build",
    strategies=("histogram",),
    rounds=1,
    outcomes=("classes", *QUANTITIES),
    reads=("table",),
    features=("columns",),
    revision=2,
    mechanisms={"record": {}},
    adjust=_adjust,
)
