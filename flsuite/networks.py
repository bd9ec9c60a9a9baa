"""Training and prediction for PyTorch networks."""

import ctypes
import os
import platform
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.adam import adam

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Features, Rows, Schema
from flsuite.classifier import Arrays
from flsuite.gradient import GradientClassifier, Options, clip_and_add
from flsuite.protocol import RefusalError
from flsuite.settings import Settings

_PREDICTION_BATCH = 64
_PER_ROW_BATCH = 16


class NetworkClassifier(GradientClassifier[Options]):
    """A network trained with Adam, which starts afresh each round so that sites keep no state."""

    # oneDNN keeps a compiled kernel for each layer and batch shape. Where batches come in all
    # shapes, its default of 1,024 holds 400 MB of them.
    kernels_kept = 64

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(self.kernels_kept))

    @abstractmethod
    def network(self) -> nn.Module:
        """A new network that maps `inputs` to (rows, classes) logits."""

    @abstractmethod
    def inputs(self, x: Features, index: Array) -> Sequence[Array]:
        """The network's arguments for some rows."""

    def row_gradients(self, network: nn.Module, inputs: list[Tensor], labels: Tensor) -> Tensor:
        """(rows, weights): the gradient of each row's own loss."""
        raise RefusalError("this network gives no gradient for a single row")

    def batches(self, x: Features, size: int, rng: np.random.Generator | None) -> list[Array]:
        """Row numbers for one pass over the rows: in random order if there is a generator."""
        order = np.arange(x.shape[0]) if rng is None else rng.permutation(x.shape[0])
        return np.split(order, range(size, len(order), size))

    @cached_property
    def device(self) -> str:
        if self.settings.device == "cpu":
            return "cpu"
        if torch.cuda.is_available():
            return "cuda"
        if self.settings.device == "cuda":
            raise InputError("device is 'cuda', but PyTorch finds no GPU")
        return "cpu"

    def train(
        self, weights: Array, rows: Rows, rate: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        network = self.restore(weights)
        loss = self.fit(network, rows, rate, rng)
        return flatten(network), loss

    def fit(self, network: nn.Module, rows: Rows, rate: float, rng: np.random.Generator) -> float:
        """Train the network in place for one round. Gives the mean loss on the way."""
        with one_thread():
            network.train()
            optimiser = Adam(list(network.parameters()), rate)
            labels = torch.tensor(rows.y, device=self.device)
            total = torch.zeros((), device=self.device)
            for _ in range(self.options.epochs):
                for index in self.batches(rows.x, self.options.batch_size, rng):
                    logits = network(*self.tensors(rows.x, index))
                    loss = nn.functional.cross_entropy(logits, labels[index])
                    optimiser.step(torch.autograd.grad(loss, optimiser.parameters))
                    total += loss.detach() * len(index)
            return total.item() / (len(rows) * self.options.epochs)

    def clipped_sum(self, weights: Array, rows: Rows, clip: float) -> Array:
        total = np.zeros(len(weights))
        with one_thread():
            network = self.restore(weights).train()
            if any(isinstance(m, _BatchNorm) and m.training for m in network.modules()):
                raise RefusalError("BatchNorm mixes rows, so no row's gradient can be clipped")
            labels = torch.tensor(rows.y, device=self.device)
            for index in self.batches(rows.x, _PER_ROW_BATCH, None) if len(rows) else ():
                gradients = self.row_gradients(network, self.tensors(rows.x, index), labels[index])
                total += clip_and_add(gradients.cpu().numpy(), clip)
        return total

    def predict(self, model: Arrays, x: Features) -> Array:
        result = np.empty((x.shape[0], len(self.schema.classes)))
        with one_thread(), torch.no_grad():
            network = self.load(model).eval()
            for index in self.batches(x, _PREDICTION_BATCH, None):
                logits = network(*self.tensors(x, index))
                result[index] = logits.double().log_softmax(dim=1).cpu().numpy()
        return result

    def load(self, model: Arrays) -> nn.Module:
        """The network of a model, which may hold more than weights."""
        return self.restore(model["weights"])

    def restore(self, weights: Array) -> nn.Module:
        """The network with the given weights, on this site's device."""
        network = self.network()
        nn.utils.vector_to_parameters(torch.tensor(weights), network.parameters())
        return network.to(self.device)

    def tensors(self, x: Features, index: Array) -> list[Tensor]:
        return [torch.from_numpy(array).to(self.device) for array in self.inputs(x, index)]


class Adam:
    """PyTorch's fused Adam step. `torch.optim.Adam` would import the compiler: 2 s a process."""

    def __init__(self, parameters: list[nn.Parameter], rate: float) -> None:
        self.parameters: list[Tensor] = list(parameters)
        self._rate = rate
        self._means = [torch.zeros_like(p) for p in parameters]
        self._squares = [torch.zeros_like(p) for p in parameters]
        self._steps = [torch.zeros((), device=p.device) for p in parameters]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],
            self._means,
            self._squares,
            [],
            self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


def flatten(network: nn.Module) -> Array:
    return nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()


@contextmanager
def one_thread() -> Iterator[None]:
    """Compute in the calling thread, with denormal numbers flushed to zero.

    Gradients that fade over hundreds of steps become denormal, which is slow on many CPUs.
    """
    _keep_freed_memory()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each batch's buffers: faulting them in again costs a fifth more."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
