"""Multinomial logistic regression, for tables, hashed mail and pixels."""

from pydantic import Field

from flsuite.classifier import Family
from flsuite.gradient import STRATEGIES, GradientSettings


class LogisticSettings(GradientSettings):
    # By default it suits the features: see `Logistic.learning_rate`.
    learning_rate: float | None = Field(None, gt=0)  # type: ignore[assignment]


_PUBLISHED_NOISE = {"epsilon": 1.0, "sensitivity": 0.01}

FAMILY = Family(
    options=LogisticSettings,
    classifier="fl_logreg.model:build",
    strategies=STRATEGIES,
    rounds=60,
    reads=("table", "mail", "image"),
    features=("hashed", "word2vec"),
    mechanisms={
        "record": {"clip": 1.0, "sampling_rate": 0.1, "steps": 2, "learning_rate": 1.0},
        "update": {"clip": 1.0, "sensitivity": 0.005},
        "laplace": _PUBLISHED_NOISE,
        "gaussian": _PUBLISHED_NOISE,
    },
)
