"""Linear models: `logistic` for classes, and `linear` for a number, a count or survival."""

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, cast

from pydantic import Field

from flclassificationdata.outcomes import MEASURED
from flclassificationdata.resolve import data_kind
from flclassificationdata.settings import DataSettings
from flsuite import analyses
from flsuite.classifier import Family, reads_hashed_words
from flsuite.learning.gradient_settings import STRATEGIES, GradientSettings, needs_gradient_steps
from flsuite.resolve.traits import AUDIT, NO_CLASSES, PRIVACY, SURVIVAL, strategy
from flsuite.settings import CPU_ONLY, Rule, Settings, Trait

# The strategies that solve for the weights, with a limit on their rounds. Newton's method takes
# under ten, and about twenty to prove separation. L-BFGS takes some dozens.
_SOLVERS = {"optimum": 100, "newton": 40}
_RARE_WORD_BUCKETS = 2**17  # twice as many spare 3% of the errors on folds of Enron's training mail
_TABLE = Trait("a table", lambda s: s.data.split is not None)


class PenalisedSettings(GradientSettings):
    """What the linear models share."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Trait(
            "strategy 'optimum'", lambda s: s.strategy == "optimum" and not SURVIVAL.holds(s)
        ).excludes(PRIVACY, "no noise covers its sums", "Use 'fedavg'"),
    )

    learning_rate: float | None = Field(None, gt=0)  # type: ignore[assignment]
    """The size of a site's gradient steps, which by default suits the features."""
    penalty: float | None = Field(None, ge=0)
    """The weight of half the squared slopes in the mean loss; by default only `optimum` has one."""

    @property
    def largest_rate(self) -> float:
        """At which a step of the penalty pulls no slope past 0."""
        return 0.5 / self.penalty if self.penalty else math.inf

    def takes_gradient_steps(self, settings: Settings) -> bool:
        return settings.strategy not in _SOLVERS

    def cannot_go_on(self, settings: Settings) -> str | None:
        solved = (
            f"strategy {settings.strategy!r} fits one set of rows, and only gradient steps go on"
        )
        return solved if settings.strategy in _SOLVERS else None

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        if settings.strategy not in _SOLVERS:
            return super().unused_keys(settings) | CPU_ONLY
        keys = [f"model.{key}" for key in GradientSettings.model_fields if key != "name"]
        return CPU_ONLY | dict.fromkeys(keys, "Newton's method takes no gradient steps")


class LinearSettings(PenalisedSettings):
    rules = (
        Trait("model 'linear'", lambda s: True).needs(
            NO_CLASSES,
            "it predicts a number, a count or survival",
            'Set data.outcome, or for classes model.name = "logistic"',
        ),
        SURVIVAL.excludes(
            Trait("gradient steps", lambda s: s.strategy != "optimum" and repr(s.strategy)),
            "Cox's likelihood is of a whole site's rows, and of no batch of them",
            "Remove strategy",
        ),
    )


class LogisticSettings(PenalisedSettings):
    rules = (
        strategy("newton").excludes(
            PRIVACY,
            "its estimates and standard errors need exact sums, and noise would leave its "
            "intervals too narrow",
            "Use secagg to hide each site's sums, or strategy 'fedavg' for a private model",
        ),
        *(
            strategy(name).needs(_TABLE, "mail and images have too many features", "Use 'fedavg'")
            for name in _SOLVERS
        ),
        AUDIT.excludes(
            Trait(
                "model.site_intercepts", lambda s: s.strategy in _SOLVERS and _of(s).site_intercepts
            ),
            "an audit knows no row's site",
        ),
    )

    site_intercepts: bool = False
    """Whether each site gets an intercept of its own, with strategy `optimum` or `newton`."""
    complete_cases: bool = False
    """Whether rows with an empty cell stay out of the fit, with strategy `newton`."""
    solver: Literal["newton"] | None = None
    """Marks an older saved model of strategy `newton`, and has no effect in a study."""

    def with_intercepts(self, settings: Settings, sites: Sequence[str]) -> list[str]:
        """Those of the training sites that get an intercept of their own."""
        wanted = self.site_intercepts and settings.mode != "local" and len(sites) > 1
        return list(sites) if wanted else []

    def has_analysis(self, settings: Settings) -> bool:
        return settings.strategy == "newton"

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = super().unused_keys(settings) | {"model.solver": "strategy chooses the solver"}
        if settings.strategy != "newton":
            unused["model.complete_cases"] = "only strategy 'newton' uses it"
        if settings.strategy not in _SOLVERS:
            unused["model.site_intercepts"] = "only strategies 'optimum' and 'newton' fit them"
        elif settings.mode == "local":
            unused["model.site_intercepts"] = "in local mode only one site trains"
        return unused


def _of(settings: Settings) -> LogisticSettings:
    return cast(LogisticSettings, settings.model)


def learns_rare_words(settings: Settings) -> bool:
    """Privacy noise drowns them, and a penalty asks for the optimum of the plain loss."""
    is_plain = settings.privacy.mechanism or _of(settings).penalty
    return settings.data.features == "tfidf" and not is_plain


def _adjust(settings: Settings) -> Settings:
    exact_table = data_kind(settings.data) == "table" and not settings.privacy.mechanism
    has_no_steps = settings.data.outcome == "survival"  # so a rule names the key that needs them
    if not settings.strategy and (
        has_no_steps or (exact_table and not needs_gradient_steps(settings))
    ):
        settings = settings.changed(strategy="optimum")
    if settings.strategy != "optimum":
        settings = settings.changed("model", penalty=_of(settings).penalty or 0.0)
    if settings.strategy in _SOLVERS:
        return settings.changed(rounds=settings.rounds or _SOLVERS[settings.strategy])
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
    if learns_rare_words(settings) and "buckets" not in data.model_fields_set:
        settings = settings.changed("data", buckets=_RARE_WORD_BUCKETS)
    return settings.changed(privacy=privacy)


_PUBLISHED_NOISE = {"epsilon": 1.0, "sensitivity": 0.01}

FAMILY = Family(
    options=LogisticSettings,
    classifier="fl_logreg.model:build",
    strategies=(*STRATEGIES, *_SOLVERS),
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
    adjust=lambda settings: _adjust(settings.changed("model", solver=None)),
)

LINEAR = Family(
    options=LinearSettings,
    classifier="fl_logreg.regression:build",
    strategies=(*STRATEGIES, "optimum"),
    rounds=60,
    outcomes=MEASURED,
    reads=("table",),
    features=("hashed",),
    mechanisms={"record": FAMILY.mechanisms["record"]},
    summed_rounds=FAMILY.summed_rounds,
    adjust=_adjust,
)

ANALYSES = analyses.FAMILY  # this Flower project runs them too
