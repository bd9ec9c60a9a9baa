"""What a network holds beside its parameters, such as BatchNorm's running statistics."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.names import listed
from flclassificationdata.rows import Array

LARGEST_CHANGE = 256.0**2  # of a variance in one round, unless training has diverged


class Buffers:
    """Those of a new network's state dict. A mask that holds infinities is no statistic."""

    def __init__(self, network: nn.Module) -> None:
        kept = network.state_dict().keys()
        self.network = network
        self.names = [
            name
            for name, buffer in network.named_buffers()
            if name in kept and buffer.isfinite().all()
        ]

    @property
    def _tensors(self) -> list[Tensor]:
        """Looked up anew, since a layer may replace its buffer."""
        return [self.network.get_buffer(name) for name in self.names]

    def read(self) -> Array:
        """As one float64 vector, which holds counts and indices exactly."""
        return np.concatenate([b.detach().cpu().double().numpy().ravel() for b in self._tensors])

    def write(self, values: Array) -> None:
        sizes = [buffer.numel() for buffer in self._tensors]
        if values.shape != (sum(sizes),):
            raise RefusalError("the buffers do not fit the network")
        for buffer, piece in zip(self._tensors, torch.tensor(values).split(sizes), strict=True):
            whole = piece if buffer.is_floating_point() else piece.round()
            buffer.copy_(whole.view(buffer.shape))


def mark_staying(network: nn.Module, stays: Callable[[str, nn.Module], bool], who: str) -> None:
    """Fill each parameter and buffer that stays at a site with ones, and all others with zeros."""
    tensors = dict(network.named_parameters()) | dict(network.named_buffers())
    marks = {k: stays(k, network.get_submodule(k.rpartition(".")[0])) for k in tensors}
    if not any(marks.values()):
        raise InputError(f"{who} keeps nothing of this network, which has {listed(list(marks))}")
    for name, tensor in tensors.items():
        if tensor.isfinite().all():
            tensor.data.fill_(bool(marks[name]))


def has_batch_norm(network: nn.Module) -> bool:
    """Whether a layer normalises by the batch, in the mode that the network is in."""
    return any(
        isinstance(layer, _BatchNorm) and (layer.training or not layer.track_running_stats)
        for layer in network.modules()
    )


def refuse_batch_norm(network: nn.Module) -> None:
    if has_batch_norm(network.train()):
        raise RefusalError(
            "BatchNorm mixes rows, so no row's gradient can be clipped, and no noise covers its "
            "statistics: under privacy, use nn.GroupNorm or nn.LayerNorm in its place"
        )
