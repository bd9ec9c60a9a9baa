"""The `[model]` keys of any model that is trained by gradient steps."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice
from operator import attrgetter
from typing import Literal, TypeVar

from pydantic import Field

from flsuite.learning.strategies import BY_NAME, kind_of, strategy_of
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.learning.strategies.rules import RULES
from flsuite.settings import MOST_STEPS, ModelSettings, Settings
from flsuite.system.user_code import shown

STRATEGIES = tuple(BY_NAME)

_DP_SGD = {
    "learning_rate": "learning_rate",
    "batch_size": "sampling_rate",
    "epochs": "steps",
    "steps": "steps",
}

Batch = TypeVar("Batch")

_TUNING = [f"model.{key}" for key in (*_DP_SGD, "schedule", "tuning_rounds")]


class GradientSettings(ModelSettings):
    rules = RULES

    learning_rate: float = Field(0.01, gt=0)
    """The size of a site's steps. Default: by model."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """Whether the learning rate falls over the rounds."""
    batch_size: int = Field(32, ge=1)
    """The rows in a batch. Default: 32; image networks up to 128."""
    epochs: int = Field(1, ge=1, le=10_000)
    """A site's passes over its rows in each round."""
    steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    """A site's batches in each round, in place of `epochs`."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The server's momentum, or FedAdam's and FedYogi's β₁."""
    server_rate: float = Field(1.0, gt=0)
    """Multiplies the step of `fedavgm` and `fedbuff`."""
    mu: float | None = Field(None, ge=0)
    """The weight of FedProx's proximal term. Default: 0.01, less at high rates."""
    eta: float | None = Field(None, gt=0)
    """FedAdam's and FedYogi's server rate. Default: 0.01; linear 0.1, on words 1."""
    beta_2: float = Field(0.99, ge=0, lt=1)
    """The decay of FedAdam's and FedYogi's second moment."""
    tau: float = Field(1e-3, gt=0)
    """What is added to the root of that moment."""
    byzantine: float = Field(0.2, ge=0, lt=0.5)
    """The share of hostile sites that a robust strategy allows for."""
    selected: int = Field(1, ge=1)
    """The updates that Krum averages."""
    tuning_rounds: int = Field(3, ge=1, le=10_000)
    """A site's rounds under `personalise`."""

    def takes_gradient_steps(self, settings: Settings) -> bool:
        return True

    def cannot_go_on(self, settings: Settings) -> str | None:
        return None

    def round_of(self, one_pass: Callable[[], Iterable[Batch]]) -> Iterator[Batch]:
        """The batches of a site's round, from what gives those of one pass over its rows."""
        passes = count() if self.steps else range(self.epochs)
        return islice(chain.from_iterable(one_pass() for _ in passes), self.steps)

    def params_of_strategy(self, settings: Settings) -> set[str]:
        return set(kind_of(settings)[1])

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        own = strategy_of(settings).keys
        unused = {
            f"model.{key}": f"strategy {shown(settings.strategy)!r} does not use it"
            for strategy in BY_NAME.values()
            for key in strategy.keys
            if key not in own
        }
        if self.steps:
            unused["model.epochs"] = "model.steps takes its place"
        if not settings.personalise:
            unused["model.tuning_rounds"] = "only personalise uses it"
        if settings.privacy.summed:
            keys = [f"model.{key}" for key in GradientSettings.model_fields if key != "name"]
            keys += [] if type(strategy_of(settings)) is FedAvg else ["strategy"]
            unused = dict.fromkeys(keys, "the server takes DP-SGD's steps")
        elif settings.privacy.record_level:
            unused |= {
                f"model.{key}": f"DP-SGD uses privacy.{other}" for key, other in _DP_SGD.items()
            }
        return {k: why for k, why in unused.items() if not (settings.personalise and k in _TUNING)}


# The keys that only gradient steps read, or that only they can go with.
GRADIENT_KEYS = (
    *(f"model.{key}" for key in GradientSettings.model_fields if key != "name"),
    *("compress.bits", "faults.poison", "faults.attack", "faults.dropout", "fault_tolerant"),
    *("cohort", "clock.deadline", "personalise", "start_from"),
)


def needs_gradient_steps(settings: Settings) -> bool:
    """Whether one of those keys has a value other than its default."""
    plain = Settings(model=type(settings.model)(name=settings.model.name))
    values = attrgetter(*GRADIENT_KEYS)
    return values(settings) != values(plain)
