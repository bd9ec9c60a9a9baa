"""An LSTM on frozen word vectors, for mail."""

from pydantic import Field

from flsuite.classifier import Family
from flsuite.gradient import STRATEGIES, GradientSettings


class LstmSettings(GradientSettings):
    layers: int = Field(2, ge=1)
    hidden: int = Field(32, ge=1)
    tokens: int = Field(500, ge=1)  # a mail's first words, up to this many


FAMILY = Family(
    options=LstmSettings,
    classifier="fl_lstm.model:Lstm",
    strategies=STRATEGIES,
    rounds=30,
    reads=("mail",),
    features=("word2vec",),
    sequences=True,
    mechanisms={
        "record": {"clip": 1.0, "sampling_rate": 0.04, "steps": 2, "learning_rate": 1.0},
        "update": {"clip": 4.0, "sensitivity": 0.005},
    },
)
