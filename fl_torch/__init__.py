"""A user's own `torch.nn.Module`, from one file, for tables, images and mail."""

from pathlib import Path
from typing import Literal, cast

from pydantic import Field

from flclassificationdata.errors import InputError
from flsuite.classifier import Family, reads_hashed_words
from flsuite.learning.gradient_settings import STRATEGIES, GradientSettings
from flsuite.resolve.code import code_in
from flsuite.settings import Settings
from flsuite.system.user_code import KEYS, Code

_ADAM_RATE, _BATCH_SIZE = 0.003, 32
_SGD_RATE, _SGD_RATE_ON_WORDS = 0.1, 2.0  # a mail's hashed words have a norm of only 1


class TorchSettings(GradientSettings):
    module: str | None = None
    """Your network, as `FILE.py:NAME`."""
    loss: str | None = None
    """Your loss, as `FILE.py:NAME`. Default: by outcome."""
    learning_rate: float = Field(_ADAM_RATE, gt=0)
    """The step size, whose default also follows the batch size and momentum.
    Default: 0.003; `sgd` 0.1, on words 2."""
    optimiser: Literal["adam", "adamw", "sgd"] = "adam"
    """A site's optimiser, which starts afresh in each round."""
    weight_decay: float = Field(0.0, ge=0)
    """The optimiser's weight decay."""
    local_momentum: float = Field(0.0, ge=0, lt=1)
    """The momentum of `sgd` at a site."""

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = super().unused_keys(settings)
        if settings.privacy.record_level:
            keys = "model.optimiser", "model.local_momentum"
            return unused | dict.fromkeys(keys, "DP-SGD takes steps of its own")
        if self.optimiser != "sgd":
            unused["model.local_momentum"] = "only optimiser 'sgd' uses it"
        return unused


def _adjust(settings: Settings) -> Settings:
    if not code_in(settings, "model.module"):
        raise InputError(f"model.module is missing: {KEYS['model.module']}")
    return _with_rate(_for_token_ids(settings))


def _with_rate(settings: Settings) -> Settings:
    """Larger batches are fewer steps, and momentum lengthens each. Both start afresh each round."""
    options, rate = cast(TorchSettings, settings.model), _ADAM_RATE
    if options.optimiser == "sgd":
        rate = _SGD_RATE_ON_WORDS if reads_hashed_words(settings) else _SGD_RATE
        rate *= (1 - options.local_momentum) ** 0.5
    rate *= min(max(options.batch_size / _BATCH_SIZE, 1) ** 0.5, 3)
    return settings.changed(model=options.with_defaults(learning_rate=float(f"{rate:.2g}")))


def _for_token_ids(settings: Settings) -> Settings:
    """Arrays reach a network that reads whole numbers as they are, and not as a table or pixels."""
    data = settings.data
    if not data.path or "x" in (data.as_is or ()):
        return settings
    from flclassificationdata.readers.arrays import is_array_file, shape_in

    path = Path(data.path)
    files = [path / name for name in data.files or ()] or [path, *sorted(path.glob("*.npz"))]
    if not (file := next(filter(is_array_file, files), None)) or len(shape := shape_in(file)) < 2:
        return settings
    from fl_torch.module import type_of_ids

    if not type_of_ids(cast(Code, code_in(settings, "model.module")), shape[1:], 2):
        return settings
    return settings.changed("data", as_is=[*(data.as_is or ()), "x"])


FAMILY = Family(
    options=TorchSettings,
    classifier="fl_torch.model:OwnNetwork",
    strategies=STRATEGIES,
    rounds=30,
    outcomes=("classes", "number", "count"),
    reads=("table", "mail", "image"),
    features=("hashed", "tfidf", "word2vec", "subwords"),
    pytorch=True,
    summed_rounds=lambda epsilon: round(min(max(100 * epsilon**0.3, 30), 300)),
    mechanisms={
        "record": {"clip": 1.0, "sampling_rate": 0.1, "steps": 2, "learning_rate": 0.5},
        "update": {"clip": 4.0, "sensitivity": 0.005},
    },
    adjust=_adjust,
)
