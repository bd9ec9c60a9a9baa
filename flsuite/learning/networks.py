"""Training and prediction for PyTorch networks."""

import ctypes
import os
import platform
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy, deepcopy
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Total
from flsuite.learning.buffers import (
    LARGEST_CHANGE,
    Buffers,
    has_batch_norm,
    mark_staying,
    refuse_batch_norm,
)
from flsuite.learning.gpu_check import chosen_device
from flsuite.learning.gradient import GradientClassifier, Options, clip_and_add
from flsuite.learning.outcome_scale import LARGEST_LOG, OutcomeScale, ScaledLoss, outputs_of
from flsuite.learning.strategies.fedavg import defines
from flsuite.settings import Settings

_PREDICTION_BATCH = 64


class NetworkClassifier(GradientClassifier[Options]):
    """A network whose optimiser starts afresh each round, so that sites keep no state.

    Beside `weights`, the model holds the network's `buffers`, if it has any and privacy is off.
    """

    # oneDNN keeps a compiled kernel for each layer and batch shape. Where batches come in all
    # shapes, its default of 1,024 holds 400 MB of them.
    kernels_kept = 64
    _in_training: nn.Module | None = None  # on a site's copy: the network that has the buffers

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(self.kernels_kept))
        if settings.rounds:  # not in a saved model
            import_module("torch._dynamo")  # or the first optimiser would, on the round's clock

    @abstractmethod
    def network(self) -> nn.Module:
        """A new network that maps `inputs` to (rows, classes) logits, or to (rows, 1) margins."""

    @abstractmethod
    def inputs(self, x: Features, index: Array) -> Sequence[Array]:
        """The network's arguments for some rows."""

    def optimiser(self, network: nn.Module, rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(network.parameters(), rate, fused=True)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return mean_loss(outputs, labels)

    def rows_at_once(self, weights: int) -> int:
        """How many rows `row_gradients` is given."""
        return 16

    def row_gradients(self, network: nn.Module, inputs: list[Tensor], labels: Tensor) -> Tensor:
        """(rows, weights): the gradient of each row's own loss."""
        raise RefusalError("this network gives no gradient for a single row")

    def batches(self, x: Features, size: int, rng: np.random.Generator | None) -> list[Array]:
        """Row numbers for one pass over the rows: in random order if there is a generator."""
        order = np.arange(x.shape[0]) if rng is None else rng.permutation(x.shape[0])
        return np.split(order, range(size, len(order), size))

    @cached_property
    def device(self) -> str:
        return chosen_device(self)

    def start(self, rng: np.random.Generator) -> State:
        state, buffers = super().start(rng), Buffers(self.network())
        if self.settings.privacy.mechanism:
            refuse_batch_norm(buffers.network)
        elif buffers.names:
            return replace(state, model=state.model | {"buffers": buffers.read()})
        return state

    def layout(self, question: Question) -> dict[str, Part]:
        parts = super().layout(question)
        if self._has_buffers(question):
            parts["buffers"] = Part(question.arrays["buffers"].shape, LARGEST_CHANGE)
            parts["buffer_rows"] = Part((1,), per_row=1)  # a strategy may keep `rows` apart
        return parts

    def statistics(self, network: nn.Module) -> Arrays:
        """What the model holds of the network beside its weights."""
        buffers = Buffers(network)
        return {"buffers": buffers.read()} if buffers.names else {}

    def layers(self, network: nn.Module) -> nn.Module:
        """The module in which a strategy knows the parameters by name."""
        return network

    def seed(self, network: nn.Module, rng: np.random.Generator) -> None:
        """Have it take its random draws, such as dropout's, from the generator."""

    @cached_property
    def staying(self) -> Arrays:
        if not (self.is_personal and defines(self.strategy, "stays")):
            return {}
        network = self.network()
        mark_staying(self.layers(network), self.strategy.stays, self._strategy_named)
        marks = {"weights": flatten(network)} | self.statistics(network)
        return {name: values == 1 for name, values in marks.items()}

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        if not (self._has_buffers(question) or self.staying):
            return super().respond(question, rows, site)
        own, question = copy(self), replace(question, arrays=self.at_home(question.arrays, site))
        network = own._in_training = self.load(question.arrays)
        answer = super(NetworkClassifier, own).respond(question, rows, site)
        sent, trained = dict(answer.arrays), self.statistics(network)
        if self._has_buffers(question):
            change = len(rows) * (trained["buffers"] - question.arrays["buffers"])
            sent |= {"buffers": change.astype(np.float32), "buffer_rows": np.array([len(rows)])}
        trained["weights"] = question.arrays["weights"] + sent["change"] / len(rows)
        for name, mask in self.staying.items():
            site.memory[f"staying {name}"] = trained[name][mask]
            part = "change" if name == "weights" else name
            sent[part] = np.where(mask, 0, sent[part])
        return replace(answer, arrays=sent)

    def update(self, state: State, question: Question, total: Total) -> State:
        """Buffers are plain means. A server's momentum could take a variance below zero."""
        new = super().update(state, question, total)
        model = new.model | self.averaged(state.model, question, total)
        kept = {k: np.where(mask, state.model[k], model[k]) for k, mask in self.staying.items()}
        return replace(new, model=model | kept)

    def averaged(self, model: Arrays, question: Question, total: Total) -> Arrays:
        """The next round's `statistics`."""
        if not self._has_buffers(question):
            return {}
        return {"buffers": model["buffers"] + total["buffers"] / total["buffer_rows"]}

    def _has_buffers(self, question: Question) -> bool:
        """A site does not take the server's word for it under privacy: no noise covers them."""
        return "buffers" in question.arrays and not self.settings.privacy.mechanism

    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        network = self.restore(weights)
        loss = self.fit(network, rows, rate, rng)
        return flatten(network), loss

    def fit(self, network: nn.Module, rows: Rows, rate: float, rng: np.random.Generator) -> float:
        """Train the network in place for one round. Gives the mean loss on the way."""
        with one_thread():
            self.seed(network.train(), rng)
            optimiser = self.optimiser(network, rate)
            total, seen = torch.zeros((), device=self.device), 0
            for *inputs, labels in self._batches(rows, rng, has_batch_norm(network)):
                loss = self.loss(network(*inputs), labels)
                optimiser.zero_grad()
                (loss + self._correction_term(network)).backward()
                self._note_gradient(network)
                optimiser.step()
                total += loss.detach() * len(labels)
                seen += len(labels)
        return total.item() / seen + self.loss_left_out(rows)

    def loss_left_out(self, rows: Rows) -> float:
        """The constant that `loss` lacks."""
        if self.schema.classes:
            return 0.0
        return ScaledLoss(np.zeros((len(rows), 1)), rows.y).value / len(rows)

    def _batches(
        self, rows: Rows, rng: np.random.Generator, normalises: bool
    ) -> Iterator[tuple[Tensor, ...]]:
        def one_pass() -> list[Array]:
            batches = self.batches(rows.x, self.options.batch_size, rng)
            if normalises and len(batches[-1]) == 1:  # BatchNorm cannot train on one row
                return [*batches[:-2], np.concatenate(batches[-2:])]
            return batches

        labels = torch.tensor(rows.y, device=self.device)
        return (
            (*self.tensors(rows.x, own), labels[own]) for own in self.options.round_of(one_pass)
        )

    def local_batches(self, rows: Rows, rng: np.random.Generator) -> Iterator[tuple[Any, ...]]:
        return self._batches(rows, rng, has_batch_norm(self.network().train()))

    def gradient(
        self, weights: Array, batch: tuple[Any, ...], rng: np.random.Generator
    ) -> tuple[Array, float]:
        self._in_training = network = self.restore(weights).train()
        self.seed(network, rng)
        loss = self.loss(network(*batch[:-1]), batch[-1])
        parts = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        return torch.cat([part.reshape(-1) for part in parts]).detach().cpu().numpy(), loss.item()

    def module(self, weights: Array, rng: np.random.Generator) -> nn.Module:
        network = deepcopy(self.restore(weights)).train()
        self.seed(network, rng)
        return network

    def around_own_step(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        return one_thread()

    def weights_of(self, trained: Any) -> Any:
        if not isinstance(trained, nn.Module):
            return trained
        if self._in_training is not None:  # which gives the buffers
            self._in_training.load_state_dict(trained.state_dict())
        return flatten(trained)

    def _correction_term(self, network: nn.Module) -> Tensor | float:
        """A term of the loss whose gradient is the correction."""
        if self.correction is None:
            return 0.0
        gradient = torch.tensor(self.correction(flatten(network)), dtype=torch.float32)
        return _as_vector(network) @ gradient.to(self.device)

    def _note_gradient(self, network: nn.Module) -> None:
        if self.gradients is not None:
            parts = [
                torch.zeros_like(p) if p.grad is None else p.grad for p in network.parameters()
            ]
            self.gradients += torch.cat([part.reshape(-1) for part in parts]).cpu().numpy()

    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        total = np.zeros(len(weights))
        with one_thread():
            network = self.restore(weights).train()
            refuse_batch_norm(network)
            labels = torch.tensor(rows.y, device=self.device)
            size = self.rows_at_once(len(weights))
            for index in self.batches(rows.x, size, None) if len(rows) else ():
                gradients = self.row_gradients(network, self.tensors(rows.x, index), labels[index])
                total += clip_and_add(gradients.cpu().numpy(), clip)
        return total

    def predict(self, model: Arrays, x: Features) -> Array:
        result, classes = np.empty((x.shape[0], outputs_of(self.schema))), self.schema.classes
        with one_thread(), torch.no_grad():
            network = self.predictor(model)
            for index in self.batches(x, _PREDICTION_BATCH, None):
                logits = network(*self.tensors(x, index)).double()
                result[index] = (logits.log_softmax(dim=1) if classes else logits).cpu().numpy()
        return result if classes else OutcomeScale.of(self.schema, model).predicted(result)

    def predictor(self, model: Arrays) -> nn.Module:
        return self.load(model).eval()

    def load(self, model: Arrays) -> nn.Module:
        """The network of a model, which may hold more than weights."""
        network = self.restore(model["weights"])
        if "buffers" in model:
            Buffers(network).write(model["buffers"])
        return network

    def restore(self, weights: Array) -> nn.Module:
        """The network with the given weights, on this site's device."""
        network = self.network() if self._in_training is None else self._in_training
        sizes = [part.numel() for part in network.parameters()]
        if weights.shape != (sum(sizes),):
            raise RefusalError("the weights do not fit the network")
        pieces = torch.tensor(weights).split(sizes)
        for part, piece in zip(network.parameters(), pieces, strict=True):
            part.data.copy_(piece.view(part.shape))  # which keeps a layout such as channels-last
        return network.to(self.device)

    def tensors(self, x: Features, index: Array) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in self.inputs(x, index)]


def mean_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """The cross-entropy of classes, or `ScaledLoss` less its value at a margin of 0."""
    if labels.dim() == 1:
        return nn.functional.cross_entropy(outputs, labels)
    margins, (steps, bend, weight) = outputs[:, 0].double(), labels.unbind(dim=1)
    is_count = bend > 0  # `vmap` cannot follow a branch on it
    bend = torch.where(is_count, bend, 1)
    logs = bend * margins
    capped = logs.clamp(max=LARGEST_LOG)  # beyond, the loss goes on in a straight line
    of_count = (capped.expm1() * (1 + logs - capped) - capped) / bend**2
    return (weight * (torch.where(is_count, of_count, margins**2 / 2) - steps * margins)).mean()


def flatten(network: nn.Module) -> Array:
    return _as_vector(network).detach().cpu().numpy()


def _as_vector(network: nn.Module) -> Tensor:
    return torch.cat([part.reshape(-1) for part in network.parameters()])


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute in the calling thread, with denormal numbers flushed to zero.

    Gradients that fade over hundreds of steps become denormal, which is slow on many CPUs.
    """
    _keep_freed_memory()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each batch's buffers: faulting them in again costs a fifth more."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
