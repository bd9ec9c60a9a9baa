"""The `[model]` keys of both networks, their rules, and the defaults that depend on other keys."""

import math
import re
from pathlib import Path
from typing import cast

from pydantic import Field

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.resolve import data_kind
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.resolve.traits import OTHER_MECHANISM, PRIVACY, strategy
from flsuite.settings import Settings, Trait

RANDOM = "random"
# Weights that fit each architecture: on the Hugging Face hub, and from torchvision.
KNOWN_WEIGHTS = {
    "resnet18": ("timm/resnet18.a1_in1k", "IMAGENET1K_V1"),
    "mobilenet-v3-small": ("IMAGENET1K_V1",),
}
DP_SGD = {"clip": 1.0, "sampling_rate": 0.04, "steps": 5, "learning_rate": 1.0}

_DEFAULT_WEIGHTS = {"resnet18": "timm/resnet18.a1_in1k", "mobilenet-v3-small": RANDOM}
_HEAD_DEFAULTS = {"size": 64, "learning_rate": 0.1, "batch_size": 64}
_WHOLE_DEFAULTS = {"size": 32, "learning_rate": 0.003, "batch_size": 128}
_WHOLE_ROUNDS = 4
# With fewer images those are too few steps, for the weights and for BatchNorm's statistics.
_MANY_IMAGES, _SMALL_BATCH, _MOST_ROUNDS = 20_000, 32, 30
_WEIGHTS_NAME = re.compile(rf"{RANDOM}|[A-Z][A-Z0-9_]*|\w[\w.-]*/\w[\w.-]*")


def _of(settings: Settings) -> "CnnSettings":
    return cast(CnnSettings, settings.model)


def _key_of_dp_sgd(settings: Settings) -> str | None:
    given = (key for key, usual in DP_SGD.items() if getattr(settings.privacy, key) != usual)
    return next((f"privacy.{key}" for key in given if settings.privacy.record_level), None)


_WHOLE = Trait("training the whole network", lambda s: not _of(s).frozen)
_FREEZE = "Set model.frozen = true"


class CnnSettings(GradientSettings):
    rules = (
        Trait("model.weights", lambda s: _of(s).weights is not None).excludes(
            Trait("model.weights_file", lambda s: _of(s).weights_file is not None),
            "both name the first weights",
            "Keep one",
        ),
        strategy("exact").excludes(_WHOLE, "it solves for the head alone", _FREEZE),
        strategy("exact").excludes(OTHER_MECHANISM, "the others are for gradient steps"),
        strategy("exact").excludes(Trait("a key of DP-SGD", _key_of_dp_sgd), "it has no steps"),
        PRIVACY.excludes(
            _WHOLE,
            "BatchNorm mixes rows, so no row's gradient can be clipped, and its statistics would "
            "leave the sites with no noise",
            _FREEZE,
        ),
        _WHOLE.needs(
            Trait("a model.batch_size of at least 2", lambda s: _of(s).batch_size > 1),
            "BatchNorm needs a batch's variance",
        ),
    )

    frozen: bool = True
    """Trains only the last layer. Default: `true`; MobileNet `false`."""
    size: int = Field(64, ge=8, le=1024)
    """The side to which the network scales images. Default: 64; unfrozen 32."""
    weights: str | None = None
    """The first weights: the hub's `OWNER/NAME`, a name of torchvision's, or `random`.
    Default: by model."""
    weights_file: str | None = None
    """A state dict, in place of `model.weights`."""
    ridge: float = Field(0.01, gt=0)
    """The penalty of strategy `exact`."""

    def takes_gradient_steps(self, settings: Settings) -> bool:
        return settings.strategy != "exact"

    def adds_up(self, settings: Settings) -> bool:
        return settings.strategy == "exact"

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = {"device": "a frozen network computes on the CPU"} if self.frozen else {}
        if self.takes_gradient_steps(settings):
            unused["model.ridge"] = "only strategy 'exact' uses it"
            return super().unused_keys(settings) | unused
        keys = [f"model.{key}" for key in GradientSettings.model_fields if key != "name"]
        reason = "strategy 'exact' solves for the head at once"
        return unused | dict.fromkeys(["rounds", *keys], reason)


class MobileNetSettings(CnnSettings):
    frozen: bool = False


def adjust(settings: Settings) -> Settings:
    options = cast(CnnSettings, settings.model)
    _check_weights(options)
    defaults: dict[str, object] = dict(_HEAD_DEFAULTS if options.frozen else _WHOLE_DEFAULTS)
    rounds = None if options.frozen else _WHOLE_ROUNDS
    is_settled = settings.rounds and "batch_size" in options.model_fields_set
    if not (options.frozen or is_settled) and (images := _own_images(settings)) < _MANY_IMAGES:
        defaults["batch_size"] = _SMALL_BATCH
        rounds = min(math.ceil(_WHOLE_ROUNDS * _MANY_IMAGES / images), _MOST_ROUNDS)
    options = options.with_defaults(**defaults)
    if options.weights is None and options.weights_file is None:
        options = options.model_copy(update={"weights": _DEFAULT_WEIGHTS[options.name]})
    if not options.takes_gradient_steps(settings):
        rounds = 1
    return settings.changed(model=options, rounds=settings.rounds or rounds)


def _own_images(settings: Settings) -> float:
    data = settings.data
    if not data.path or data_kind(data) != "image":
        return math.inf
    return data.fraction * len(own.read(Path(data.path), data).arrays["labels"])


def weights_file(options: CnnSettings) -> Path | None:
    if options.weights_file is None:
        return None
    if not (path := Path(options.weights_file)).is_file():
        raise InputError(f"There is no weights file {path}. {alternatives(options.name)}")
    return path


def alternatives(name: str) -> str:
    """The end of every message about weights that cannot be had."""
    names = ", ".join(repr(known) for known in KNOWN_WEIGHTS[name])
    return (
        f"For {name}, set model.weights to {names}, to OWNER/NAME on the Hugging Face hub or to "
        f"{RANDOM!r}; or set model.weights_file to a .safetensors or .pth file."
    )


def _check_weights(options: CnnSettings) -> None:
    if options.weights is None:
        return
    is_file = options.weights.endswith((".safetensors", ".pth", ".pt"))
    if is_file or not _WEIGHTS_NAME.fullmatch(options.weights):
        hint = alternatives(options.name)
        raise InputError(f"model.weights cannot be {options.weights!r}. {hint}")
