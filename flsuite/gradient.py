"""Federated averaging (McMahan et al., 2017), for any model trained by gradient steps."""

import math
from abc import abstractmethod
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field

from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Arrays, Classifier, Part, Question, State
from flsuite.settings import ModelSettings


class GradientSettings(ModelSettings):
    learning_rate: float = Field(0.01, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    batch_size: int = Field(32, ge=1)
    epochs: int = Field(1, ge=1)  # at each site, in each round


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

    def start(self, rng: np.random.Generator) -> State:
        return State({"weights": self.initial_weights(rng)})

    def layout(self, question: Question) -> dict[str, Part]:
        return {"change": Part(question.arrays["weights"].shape), "rows": Part((1,))}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        weights = question.arrays["weights"]
        trained, loss = self.train(weights, rows, self.rate(question.round), rng)
        change = len(rows) * (trained - weights)
        return Answer({"change": change, "rows": np.array([len(rows)])}, loss)

    def update(self, state: State, question: Question, total: Arrays) -> State:
        weights = state.model["weights"] + total["change"] / total["rows"]
        return State({"weights": weights.astype(np.float32)})

    def rate(self, number: int) -> float:
        """The learning rate of a round."""
        if self.options.schedule == "constant":
            return self.options.learning_rate
        return self.options.learning_rate * (1 + math.cos(math.pi * (number - 1) / self.rounds)) / 2
