"""Training the whole network. Besides `weights`, the model holds the state of its BatchNorms."""

from copy import copy

import numpy as np
import torch
from torch import Tensor, nn

from fl_cnn_mnist.architectures import LAST_LAYER, as_input, filled, skeleton
from fl_cnn_mnist.encoder import as_pictures, stored_weights
from fl_cnn_mnist.layers import seed_dropout, speed_up_convolutions
from fl_cnn_mnist.settings import CnnSettings
from flclassificationdata.errors import RefusalError
from flclassificationdata.features.images import black_and_white
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Answer, Part, Question, State, Total
from flsuite.learning.networks import NetworkClassifier, flatten

# Each of the model's arrays joins one buffer of all BatchNorm layers.
_BUFFERS = {"means": "running_mean", "variances": "running_var", "batches": "num_batches_tracked"}
_LARGEST_SIGNAL = 256.0  # of a channel's mean or standard deviation, unless training has diverged
# PyTorch's default. At MobileNet's own 0.01, the statistics would trail the weights by rounds.
_MOMENTUM = 0.1


class WholeNetwork(NetworkClassifier[CnnSettings]):
    kernels_kept = 1024  # one step of MobileNet takes over 200

    def network(self) -> nn.Module:
        network = skeleton(self.options.name, len(self.schema.classes))
        speed_up_convolutions(network)
        for layer in _norms(network):
            layer.momentum = _MOMENTUM
        like = network.state_dict()
        zeros = {key: torch.zeros(t.shape, dtype=t.dtype) for key, t in like.items()}
        network.load_state_dict(zeros, assign=True)
        return network

    def inputs(self, x: Features, index: Array) -> list[Array]:
        pictures = as_pictures(x[index], self.schema.shape, black_and_white(self.schema))
        images = as_input(pictures, self.options.size)
        return [images.contiguous(memory_format=torch.channels_last).numpy()]

    def batches(self, x: Features, size: int, rng: np.random.Generator | None) -> list[Array]:
        """The rows left over join the last batch: BatchNorm cannot train on a single row."""
        order = np.arange(len(x)) if rng is None else rng.permutation(len(x))
        return np.split(order, range(size, len(x) - size + 1, size))

    def initial_weights(self, rng: np.random.Generator) -> Array:
        return self.start(rng).model["weights"]

    def start(self, rng: np.random.Generator) -> State:
        network, last = self.network(), LAST_LAYER[self.options.name]
        classes, width = network.get_parameter(f"{last}.weight").shape
        head = {
            f"{last}.weight": rng.uniform(-1, 1, (classes, width)).astype(np.float32) / width**0.5,
            f"{last}.bias": np.zeros(classes, np.float32),
        }
        filled(network, stored_weights(self.options, self.settings.seed).arrays | head)
        return State({"weights": flatten(network)} | self.statistics(network))

    def load(self, model: Arrays) -> nn.Module:
        network = super().load(model)
        for name, buffers in _buffers(network).items():
            pieces = torch.tensor(model[name]).split([buffer.numel() for buffer in buffers])
            for buffer, piece in zip(buffers, pieces, strict=True):
                buffer.copy_(piece.view_as(buffer))
        return network

    def layout(self, question: Question) -> dict[str, Part]:
        most_batches = self.options.steps or self.options.epochs * self.settings.max_rows
        limits = {
            "means": _LARGEST_SIGNAL,
            "variances": _LARGEST_SIGNAL**2,
            "batches": most_batches,
        }
        parts = {name: Part(question.arrays[name].shape, limit) for name, limit in limits.items()}
        return super().layout(question) | parts

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        if len(rows) < 2:
            raise RefusalError("BatchNorm cannot train on a single row")
        own = copy(self)
        own._in_training = network = self.load(question.arrays)
        answer = super(WholeNetwork, own).answer(question, rows, rng)
        found = self.statistics(network)
        found["batches"] -= question.arrays["batches"]  # this round's alone, which have a bound
        weighted = {name: len(rows) * array for name, array in found.items()}
        return Answer(weighted | answer.arrays, answer.loss)

    def seed(self, network: nn.Module, rng: np.random.Generator) -> None:
        seed_dropout(network, rng)

    def statistics(self, network: nn.Module) -> Arrays:
        return {
            name: nn.utils.parameters_to_vector(buffers).cpu().numpy()
            for name, buffers in _buffers(network).items()
        }

    def averaged(self, model: Arrays, question: Question, total: Total) -> Arrays:
        mean = {name: total[name] / total["rows"] for name in _BUFFERS}
        return {
            "means": mean["means"].astype(np.float32),
            "variances": mean["variances"].astype(np.float32),
            "batches": model["batches"] + np.rint(mean["batches"]).astype(np.int64),
        }


def _norms(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


def _buffers(network: nn.Module) -> dict[str, list[Tensor]]:
    norms = _norms(network)
    return {name: [norm.get_buffer(key) for norm in norms] for name, key in _BUFFERS.items()}
