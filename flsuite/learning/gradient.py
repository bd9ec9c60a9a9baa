"""Any model that is trained by gradient steps, under any strategy."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import (
    PARTIAL,
    SITE,
    Answer,
    Classifier,
    Earlier,
    Part,
    Question,
    SiteContext,
    State,
    Total,
    without,
)
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.learning.local import Correction, Local
from flsuite.learning.outcome_scale import OutcomeScale
from flsuite.learning.private_steps import Adam, NoiseBoundMomentum
from flsuite.learning.strategies import strategy_of
from flsuite.learning.strategies.fedavg import FedAvg, defines
from flsuite.system.user_code import shown

_LARGEST_CHANGE = 64.0  # of one weight in one round; training that moves it further has diverged

Options = TypeVar("Options", bound=GradientSettings, covariant=True)


class GradientClassifier(Classifier[Options]):
    """The model is one flat float32 vector, `weights`. A site answers its weighted change."""

    # The one hook of local training, private or not: each step adds it to the gradient.
    correction: Correction | None = None
    # Set for a strategy that reads the gradients. Training whose steps are not plain SGD's adds
    # each step's corrected gradient to it, since the change of the weights does not tell them.
    gradients: Array | None = None
    _site: SiteContext | None = None  # on a site's copy, if the strategy has its own local step
    _steps = 0  # that the copy has taken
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
        strategy = strategy_of(settings, options, max(sites, 1))
        if "mu" in strategy.keys and mu * rate > 1:
            raise InputError(
                f"model.mu cannot be {mu:g}: at a learning rate of {rate:g}, more than "
                f"{1 / rate:g} pulls each step past the server's model"
            )
        return strategy

    @property
    def remembers(self) -> bool:
        return self.strategy.remembers or self.is_personal

    @cached_property
    def is_personal(self) -> bool:
        """One trainer has nobody to differ from."""
        return self.settings.mode == "federated" and bool(
            defines(self.strategy, "stays", "personal")
        )

    @property
    def spares_rows(self) -> bool:  # type: ignore[override]
        """A threshold would be chosen for the joint model."""
        return not self.is_personal

    @cached_property
    def staying(self) -> Arrays:
        """For each of the model's arrays, which of its values each site keeps to itself."""
        if defines(self.strategy, "stays"):
            raise InputError(f"{self._strategy_named} keeps layers, and only a network has any")
        return {}

    def at_home(self, model: Arrays, site: SiteContext) -> Arrays:
        """With the site's own values of what stays there."""
        own = without(model, PARTIAL)
        for name, mask in self.staying.items():
            if (kept := site.memory.get(f"staying {name}")) is not None:
                own[name] = model[name].copy()
                own[name][mask] = kept
        return own

    def personal(self, model: Arrays, site: SiteContext) -> Arrays:
        model = self.at_home(model, site)
        own = self.strategy.personal(model["weights"], site)
        return model | {"weights": self._checked(own, model["weights"], "personal")}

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

    # For `Local`, whose methods of the same names explain them.

    def local_batches(self, rows: Rows, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
        raise self._lacks("batches")

    def gradient(
        self, weights: Array, batch: tuple[Any, ...], rng: np.random.Generator
    ) -> tuple[Array, float]:
        raise self._lacks("gradient")

    def module(self, weights: Array, rng: np.random.Generator) -> Any:
        raise self._lacks("network")

    def loss(self, outputs: Any, labels: Any) -> Any:
        raise self._lacks("loss")

    def around_own_step(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return nullcontext()

    def weights_of(self, trained: Any) -> Any:
        """Of what a strategy's `train` gives."""
        return trained

    def _lacks(self, method: str) -> InputError:
        name = self.options.name
        return InputError(
            f"{self._strategy_named} calls local.{method}, which {name} does not have"
        )

    @property
    def _strategy_named(self) -> str:
        return f"strategy {shown(self.settings.strategy)!r}"

    def _checked(self, weights: Any, like: Array, hook: str) -> Array:
        if not isinstance(weights, np.ndarray) or weights.shape != like.shape:
            found = weights.shape if isinstance(weights, np.ndarray) else type(weights).__name__
            raise RefusalError(
                f"{hook} of {self._strategy_named} must give an array of shape {like.shape}, like "
                f"the weights, not {found}"
            )
        return weights.astype(np.float32)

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
        if self.options.steps and type(self).local_batches is GradientClassifier.local_batches:
            raise InputError(f"{self.options.name} does not count its steps: use model.epochs")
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
        further = self.strategy.parts(shape)
        for name in further.keys() & {*own, SITE, "buffers", "buffer_rows"}:
            raise InputError(f"{self._strategy_named} cannot call a part {name!r}: rename it")
        if self.strategy.separate:
            further = {name: replace(part, stacked=True) for name, part in further.items()}
        return own | further

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        own, shape = copy(self), question.arrays["weights"].shape  # sites share the original
        own.correction = correction = self.correction_at(question, site)
        sends_more = bool(self.strategy.parts(shape))

        def counted(weights: Array) -> Array:
            own._steps += 1
            return correction(weights) if correction else np.zeros_like(weights)

        if defines(self.strategy, "train"):
            own._site = site
        elif correction or sends_more:
            own.correction, own.gradients = counted, np.zeros(shape) if sends_more else None
        answer = own.answer(question, rows, site.rng)
        if own.correction is counted and len(rows) and not own._steps:
            raise RefusalError(
                f"{self._strategy_named} corrects the gradient, and the training of "
                f"{self.options.name} never calls `self.correction`"
            )
        own.correction = None  # it refers back to `own`, and that cycle would hold large arrays
        if not sends_more:
            return answer
        if (gradients := own.gradients) is None or not gradients.any():
            rate = self.learning_rate * self.decay(question.round)
            gradients = np.zeros(shape) - answer.arrays["change"] / (len(rows) * rate)
        more = self.strategy.to_server(question, site, gradients / max(own._steps, 1), len(rows))
        stack = (None,) * self.strategy.separate
        more = {name: np.asarray(array)[*stack, ...] for name, array in more.items()}
        return Answer(answer.arrays | more, answer.loss)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        weights, prepared = question.arrays["weights"], self.prepared(question.arrays, rows)
        rate = self.learning_rate * self.decay(question.round)
        loss: float | None
        if self._site is None:
            trained, loss = self.train(weights, prepared, rate, rng)
        else:
            # Sites in one process share the question, and a user's step may work in place.
            own = replace(question, arrays={k: a.copy() for k, a in question.arrays.items()})
            local = Local(self, prepared, rate, rng)
            with self.around_own_step(rng):
                trained = self.weights_of(self.strategy.train(own, self._site, local))
            trained = self._checked(trained, weights, "train")
            loss, self._steps = local.mean_loss, local.steps
        change = len(rows) * (trained - weights)
        return Answer({"change": change, "rows": np.array([len(rows)])}, loss)

    def update(self, state: State, question: Question, total: Total) -> State:
        seen = replace(total, arrays=total.each, each=None) if total.each else total
        change, memory = self.strategy.aggregate(question, seen, state.memory)
        self._checked(change, state.model["weights"], "the server's step")
        weights = state.model["weights"] + change
        model = without(state.model, PARTIAL) | {"weights": weights.astype(np.float32)}
        return State(model | ({PARTIAL: np.ones(1)} if self.staying else {}), memory)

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
