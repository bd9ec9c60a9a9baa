"""An LSTM on frozen word vectors, for mail."""

from pydantic import Field

from flsuite.classifier import Family
from flsuite.learning.gradient_settings import STRATEGIES, GradientSettings
from flsuite.settings import Settings

_ON_SUBWORDS: dict[str, float] = {"layers": 1, "hidden": 16}
_AGAINST_OVERFITTING = {"word_dropout": 0.4}
_ROUNDS_ON_SUBWORDS = 12
_PRIVATE_SCORINGS = 10


class LstmSettings(GradientSettings):
    layers: int = Field(2, ge=1, le=64)
    """The number of layers. Default: 2; on subwords 1."""
    hidden: int = Field(32, ge=1, le=4096)
    """A layer's width. Default: 32; on subwords 16."""
    tokens: int = Field(500, ge=1)
    """How many of a mail's first words are read."""
    word_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of words that training leaves out. Default: 0; on subwords 0.4."""

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = super().unused_keys(settings)
        if settings.privacy.record_level:
            unused["model.word_dropout"] = "DP-SGD takes steps of its own"
        return unused


def _adjust(settings: Settings) -> Settings:
    """A summed step reads a twentieth of the training mail, and a scoring all held-out mail."""
    privacy, given = settings.privacy, settings.model_fields_set
    if privacy.summed and not privacy.noisy_scores and "evaluate_every" not in given:
        every = max((settings.rounds or 1) // _PRIVATE_SCORINGS, 1)
        settings = settings.changed(evaluate_every=every)
    return _for_subwords(settings)


def _for_subwords(settings: Settings) -> Settings:
    """Subword vectors are wide, and hold most of what a deeper network would have to learn."""
    if settings.data.features != "subwords":
        return settings
    defaults = _ON_SUBWORDS | ({} if settings.privacy.record_level else _AGAINST_OVERFITTING)
    model = settings.model.with_defaults(**defaults)
    rounds = settings.rounds or (None if settings.privacy.mechanism else _ROUNDS_ON_SUBWORDS)
    return settings.changed(model=model, rounds=rounds)


FAMILY = Family(
    options=LstmSettings,
    classifier="fl_lstm.model:Lstm",
    strategies=STRATEGIES,
    rounds=30,
    reads=("mail",),
    features=("word2vec", "subwords"),
    sequences=True,
    pytorch=True,
    summed_rounds=lambda epsilon: round(min(max(100 * epsilon**0.3, 30), 300)),
    mechanisms={
        "record": {"clip": 1.0, "sampling_rate": 0.04, "steps": 2, "learning_rate": 1.0},
        "update": {"clip": 4.0, "sensitivity": 0.005},
    },
    adjust=_adjust,
)
