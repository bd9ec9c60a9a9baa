"""Any model that is trained by gradient steps, under any strategy."""

import math
from abc import abstractmethod
from copy import copy
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import Field

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import (
    Answer,
    Classifier,
    Earlier,
    Part,
    Question,
    SiteContext,
    State,
    Total,
)
from flsuite.learning.outcome_scale import OutcomeScale
from flsuite.learning.private_steps import Adam, NoiseBoundMomentum
from flsuite.learning.strategies import BY_NAME, strategy_of
from flsuite.learning.strategies.fedavg import Correction, FedAvg
from flsuite.learning.strategies.rules import RULES
from flsuite.settings import ModelSettings, Settings

STRATEGIES = tuple(BY_NAME)

_LARGEST_CHANGE = 64.0  # of one weight in one round; training that moves it further has diverged
_DP_SGD = {"learning_rate": "learning_rate", "batch_size": "sampling_rate", "epochs": "steps"}

_TUNING = [f"model.{key}" for key in (*_DP_SGD, "schedule", "tuning_rounds")]


class GradientSettings(ModelSettings):
    rules = RULES

    learning_rate: float = Field(0.01, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: int = Field(32, ge=1)
    epochs: int = Field(1, ge=1, le=10_000)  # at each site, in each round
    momentum: float = Field(0.9, ge=0, lt=1)  # at the server; FedAdam's beta_1
    server_rate: float = Field(1.0, gt=0)  # with `fedavgm`
    # Of other strategies. `None` suits the classifier: see `GradientClassifier.strategy`.
    mu: float | None = Field(None, ge=0)
    eta: float | None = Field(None, gt=0)
    beta_2: float = Field(0.99, ge=0, lt=1)
    tau: float = Field(1e-3, gt=0)
    byzantine: float = Field(0.2, ge=0, lt=0.5)  # the share of hostile sites that is allowed for
    selected: int = Field(1, ge=1)  # updates that Krum averages
    tuning_rounds: int = Field(3, ge=1, le=10_000)  # at each site, with `personalise`

    def takes_gradient_steps(self, settings: Settings) -> bool:
        return True

    def cannot_go_on(self, settings: Settings) -> str | None:
        return None

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        own = strategy_of(settings).keys
        unused = {
            f"model.{key}": f"strategy {settings.strategy!r} does not use it"
            for strategy in BY_NAME.values()
            for key in strategy.keys
            if key not in own
        }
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
    *("compress.bits", "faults.poison", "faults.dropout", "fault_tolerant", "cohort"),
    *("personalise", "start_from"),
)


def needs_gradient_steps(settings: Settings) -> bool:
    """Whether one of those keys has a value other than its default."""
    plain = Settings(model=type(settings.model)(name=settings.model.name))
    values = attrgetter(*GRADIENT_KEYS)
    return values(settings) != values(plain)


Options = TypeVar("Options", bound=GradientSettings, covariant=True)


class GradientClassifier(Classifier[Options]):
    """The model is one flat float32 vector, `weights`. A site answers its weighted change."""

    # The one hook of local training, private or not: each step adds it to the gradient.
    correction: Correction | None = None
    # Set for a strategy that reads the gradients. Training whose steps are not plain SGD's adds
    # each step's corrected gradient to it, since the change of the weights does not tell them.
    gradients: Array | None = None
    adaptive_rate = 0.01  # `model.eta`, unless it is set: how far a round may move one weight

    @cached_property
    def strategy(self) -> FedAvg:
        settings, rate = self.settings, self.learning_rate
        if settings.privacy.record_level:
            rate = settings.privacy.learning_rate or rate
        # A step takes back `mu` times the rate of the way from the server's model.
        mu = min(0.01, 0.02 / rate) if self.options.mu is None else self.options.mu
        options = self.options.model_copy(
            update={"mu": mu, "eta": self.options.eta or self.adaptive_rate}
        )
        sites = len(self.sites) if settings.mode == "federated" else 1
        strategy = replace(strategy_of(settings), options=options, sites=max(sites, 1))
        if "mu" in strategy.keys and mu * rate > 1:
            raise InputError(
                f"model.mu cannot be {mu:g}: at a learning rate of {rate:g}, more than "
                f"{1 / rate:g} pulls each step past the server's model"
            )
        return strategy

    @property
    def remembers(self) -> bool:
        return self.strategy.remembers

    def correction_at(self, question: Question, site: SiteContext) -> Correction | None:
        return self.strategy.correction(question, site)

    @abstractmethod
    def initial_weights(self, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """The weights after one round on the rows, and the mean loss on the way."""

    @abstractmethod
    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        """The sum of the rows' loss gradients, each scaled to an L2 norm of at most `clip`."""

    @property
    def learning_rate(self) -> float:
        return self.options.learning_rate

    def private_rule(self) -> Adam | NoiseBoundMomentum:
        """The clip, the sampling rate and the server's step, where a study sets none."""
        return Adam(clip=1.0, sampling_rate=0.1, rate=0.03)

    # From weights, a slope and a shift, to weights whose logits are that slope times as large, with
    # the second class's raised by the shift. A classifier that has it gets calibrated.
    recalibrated: Any = None

    def prepared(self, model: Arrays, rows: Rows) -> Rows:
        """The rows as `train` and `clipped_sum` read them. No row may depend on another."""
        return rows

    def labels(self, model: Arrays, y: Array) -> Array:
        """For `prepared`: classes as they are, and a number or a count as `ScaledLoss` reads it."""
        return y if self.schema.classes else OutcomeScale.of(self.schema, model).labels(y)

    def start(self, rng: np.random.Generator) -> State:
        return State({"weights": self.initial_weights(rng)})

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        """The weights and their scaling. The server's optimiser starts afresh."""
        if "weights" not in earlier.model:
            raise InputError("this model was solved for, and has no weights to take steps from")
        for name, array in fresh.model.items():
            if (found := np.size(earlier.model.get(name, []))) != array.size:
                raise InputError(
                    f"this model has {found:,} {name}, and the study's has {array.size:,}: leave "
                    "out the model keys that change its size"
                )
        return State(earlier.model, fresh.memory)

    def question(self, state: State, number: int) -> Question:
        return Question(number, state.model | self.strategy.to_sites(state))

    def layout(self, question: Question) -> dict[str, Part]:
        shape = question.arrays["weights"].shape
        own = {"change": Part(shape, per_row=_LARGEST_CHANGE), "rows": Part((1,), per_row=1)}
        return own | self.strategy.parts(shape)

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        own, steps = copy(self), 0  # sites share the original
        if (correction := self.correction_at(question, site)) is None:
            return own.answer(question, rows, site.rng)

        def counted(weights: Array) -> Array:
            nonlocal steps
            steps += 1
            return correction(weights)

        own.correction, shape = counted, question.arrays["weights"].shape
        own.gradients = np.zeros(shape) if self.strategy.parts(shape) else None
        answer = own.answer(question, rows, site.rng)
        if len(rows) and not steps:
            raise RefusalError(
                f"strategy {self.settings.strategy!r} corrects the gradient, and the training of "
                f"{self.options.name} never calls `self.correction`"
            )
        if own.gradients is None:
            return answer
        if not own.gradients.any():
            rate = self.learning_rate * self.decay(question.round)
            own.gradients -= answer.arrays["change"] / (len(rows) * rate)
        more = self.strategy.to_server(question, site, own.gradients / steps, len(rows))
        return Answer(answer.arrays | more, answer.loss)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        weights = question.arrays["weights"]
        rate = self.learning_rate * self.decay(question.round)
        trained, loss = self.train(weights, self.prepared(question.arrays, rows), rate, rng)
        change = len(rows) * (trained - weights)
        return Answer({"change": change, "rows": np.array([len(rows)])}, loss)

    def update(self, state: State, question: Question, total: Total) -> State:
        change, memory = self.strategy.optimise(self.strategy.combine(total), state.memory)
        memory = memory | self.strategy.noted(total, state.memory)
        weights = state.model["weights"] + change
        return State(state.model | {"weights": weights.astype(np.float32)}, memory)

    def decay(self, number: int) -> float:
        """The share of the learning rate that a round uses."""
        if self.options.schedule == "constant":
            return 1.0
        return (1 + math.cos(math.pi * (number - 1) / self.rounds)) / 2


def clip_factors(norms: Array, clip: float) -> Array:
    """What brings each norm to at most `clip`, with a margin for float32 rounding."""
    return np.asarray(clip / np.maximum(norms * (1 + 1e-5), clip))


def clip_and_add(gradients: Array, clip: float) -> Array:
    """The float64 sum of (rows, weights) gradients, each scaled to an L2 norm of at most `clip`."""
    norms = np.sqrt(np.einsum("rw,rw->r", gradients, gradients, dtype=np.float64))
    # Failing on a gradient that overflows would tell, without noise, of that one row.
    if not (finite := np.isfinite(norms)).all():
        gradients, norms = gradients[finite], norms[finite]
    return np.asarray(np.einsum("r,rw->w", clip_factors(norms, clip), gradients))
