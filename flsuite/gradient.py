"""Federated averaging (McMahan et al., 2017), for any model trained by gradient steps."""

import math
from abc import abstractmethod
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Arrays, Classifier, Part, Question, State, Total
from flsuite.settings import ModelSettings

STRATEGIES = ("fedavg", "fedavgm", "fault-tolerant")

_LARGEST_CHANGE = 64.0  # of one weight in one round; training that moves it further has diverged


class GradientSettings(ModelSettings):
    learning_rate: float = Field(0.01, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: int = Field(32, ge=1)
    epochs: int = Field(1, ge=1)  # at each site, in each round
    momentum: float = Field(0.9, ge=0, lt=1)  # at the server, with `fedavgm`
    server_rate: float = Field(1.0, gt=0)  # likewise


Options = TypeVar("Options", bound=GradientSettings, covariant=True)


class GradientClassifier(Classifier[Options]):
    """The model is one flat float32 vector, `weights`. A site answers its weighted change."""

    @abstractmethod
    def initial_weights(self, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """The weights after one round on the rows, and the mean loss on the way."""

    @abstractmethod
    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        """The sum of the rows' loss gradients, each scaled to a length of at most `clip`."""

    @property
    def learning_rate(self) -> float:
        return self.options.learning_rate

    def prepared(self, model: Arrays, rows: Rows) -> Rows:
        """The rows as `train` and `clipped_sum` read them. No row may depend on another."""
        return rows

    def start(self, rng: np.random.Generator) -> State:
        return State({"weights": self.initial_weights(rng)})

    def layout(self, question: Question) -> dict[str, Part]:
        shape = question.arrays["weights"].shape
        return {"change": Part(shape, per_row=_LARGEST_CHANGE), "rows": Part((1,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        weights = question.arrays["weights"]
        rate = self.learning_rate * self.decay(question.round)
        trained, loss = self.train(weights, self.prepared(question.arrays, rows), rate, rng)
        change = len(rows) * (trained - weights)
        return Answer({"change": change, "rows": np.array([len(rows)])}, loss)

    def update(self, state: State, question: Question, total: Total) -> State:
        change, memory = total["change"] / total["rows"], {}
        if self.settings.strategy == "fedavgm":  # Hsu, Qi and Brown, 2019
            velocity = self.options.momentum * state.memory.get("velocity", 0) + change
            change, memory = self.options.server_rate * velocity, {"velocity": velocity}
        weights = state.model["weights"] + change
        return State(state.model | {"weights": weights.astype(np.float32)}, memory)

    def decay(self, number: int) -> float:
        """The share of the learning rate that a round uses."""
        if self.options.schedule == "constant":
            return 1.0
        return (1 + math.cos(math.pi * (number - 1) / self.rounds)) / 2


def clip_factors(lengths: Array, clip: float) -> Array:
    """What brings each length to at most `clip`, with a margin for float32 rounding."""
    return np.asarray(clip / np.maximum(lengths * (1 + 1e-5), clip))


def clip_and_add(gradients: Array, clip: float) -> Array:
    """The float64 sum of (rows, weights) gradients, each scaled to a length of at most `clip`."""
    lengths = np.sqrt(np.einsum("rw,rw->r", gradients, gradients, dtype=np.float64))
    # Failing on a gradient that overflows would tell, without noise, of that one row.
    if not (finite := np.isfinite(lengths)).all():
        gradients, lengths = gradients[finite], lengths[finite]
    return np.asarray(np.einsum("r,rw->w", clip_factors(lengths, clip), gradients))
