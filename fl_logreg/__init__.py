"""Multinomial logistic regression, for tables, hashed mail and pixels."""

import math
from typing import Literal, cast

from pydantic import Field

from flclassificationdata.settings import DataSettings
from flsuite.classifier import Family, reads_hashed_words
from flsuite.learning.gradient import STRATEGIES, GradientSettings
from flsuite.resolve.traits import AUDIT, PRIVACY, strategy
from flsuite.settings import CPU_ONLY, Settings, Trait

_NEWTON_ROUNDS = 40  # a limit: a sound fit takes under ten, and proving separation about twenty
_ONLY_NEWTON = dict.fromkeys(
    ("model.site_intercepts", "model.complete_cases", "model.solver"),
    "only strategy 'newton' uses it",
)


class LogisticSettings(GradientSettings):
    rules = (
        strategy("newton").excludes(
            PRIVACY,
            "its estimates and standard errors need exact sums, and noise would leave its "
            "intervals too narrow",
            "Use secagg to hide each site's sums, or strategy 'fedavg' for a private model",
        ),
        strategy("newton").needs(
            Trait("a table", lambda s: s.data.split is not None),
            "mail and images have too many features for a Hessian",
            "Use 'fedavg'",
        ),
        AUDIT.excludes(
            Trait(
                "model.site_intercepts", lambda s: s.strategy == "newton" and _of(s).site_intercepts
            ),
            "an audit knows no row's site",
        ),
    )

    # By default it suits the features: see `Logistic.learning_rate`.
    learning_rate: float | None = Field(None, gt=0)  # type: ignore[assignment]
    penalty: float = Field(0.0, ge=0)  # times half the squared slopes, added to the mean loss
    site_intercepts: bool = False
    complete_cases: bool = False  # whether rows with an empty cell stay out of the fit
    # It follows from `strategy`, and is kept here since a saved model has only these keys.
    solver: Literal["newton"] | None = None

    @property
    def largest_rate(self) -> float:
        """At which a step of the penalty pulls no slope past 0."""
        return 0.5 / self.penalty if self.penalty else math.inf

    def takes_gradient_steps(self, settings: Settings) -> bool:
        return settings.strategy != "newton"

    def cannot_go_on(self, settings: Settings) -> str | None:
        if settings.strategy != "newton":
            return None
        return "the estimates and standard errors of strategy 'newton' are those of one set of rows"

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        if settings.strategy != "newton":
            return super().unused_keys(settings) | CPU_ONLY | _ONLY_NEWTON
        keys = [f"model.{key}" for key in GradientSettings.model_fields if key != "name"]
        unused = CPU_ONLY | dict.fromkeys(keys, "Newton's method takes no gradient steps")
        alone = {"model.site_intercepts": "in local mode only one site trains"}
        return unused | (alone if settings.mode == "local" else {})


def _of(settings: Settings) -> LogisticSettings:
    return cast(LogisticSettings, settings.model)


def _adjust(settings: Settings) -> Settings:
    if settings.strategy == "newton":
        rounds = settings.rounds or _NEWTON_ROUNDS
        return settings.changed("model", solver="newton").changed(rounds=rounds)
    privacy, data = settings.privacy, settings.data
    own_words = settings.tuned_for_own_data and reads_hashed_words(settings)
    if privacy.record_level and not privacy.summed:
        # Hashed words are small, and hardly move the weights at the rate for columns.
        rate = privacy.value("learning_rate") * (10 if own_words else 1)
        privacy = privacy.with_defaults(learning_rate=min(rate, _of(settings).largest_rate))
    chosen = data.features or data.dimensions != DataSettings().dimensions
    # No other mechanism puts noise on the survey of word frequencies.
    if own_words and not chosen and (privacy.record_level or not privacy.mechanism):
        settings = settings.changed("data", features="tfidf")
    return settings.changed("model", solver=None).changed(privacy=privacy)


_PUBLISHED_NOISE = {"epsilon": 1.0, "sensitivity": 0.01}

FAMILY = Family(
    options=LogisticSettings,
    classifier="fl_logreg.model:build",
    strategies=(*STRATEGIES, "newton"),
    rounds=60,
    reads=("table", "mail", "image"),
    features=("hashed", "tfidf", "word2vec", "subwords"),
    mechanisms={
        "record": {"clip": 1.0, "sampling_rate": 0.1, "steps": 2, "learning_rate": 1.0},
        "update": {"clip": 1.0, "sensitivity": 0.005},
        "laplace": _PUBLISHED_NOISE,
        "gaussian": _PUBLISHED_NOISE,
    },
    summed_rounds=lambda epsilon: 60,
    adjust=_adjust,
)
