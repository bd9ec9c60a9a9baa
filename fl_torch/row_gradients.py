"""Each row's own gradient or outputs. The network sees one row at a time, so none can mix them."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from fl_torch.loss import made_up_labels
from fl_torch.module import Own, RowByRow
from flsuite.system.user_code import CodeError


def at_once(network: Own, x: Tensor, labels: Tensor, seed: int) -> Tensor:
    """(rows, weights). All rows get the same random draws: none may depend on its position."""
    weights = {name: p.detach() for name, p in network.named_parameters() if p.requires_grad}

    def loss(weights: dict[str, Tensor], row: Tensor, label: Tensor) -> Tensor:
        logits = functional_call(network, weights, (row[None],))
        return network.loss(logits, label[None])

    network.rng = np.random.default_rng(seed)
    gradients = vmap(grad(loss), (None, 0, 0), randomness="same")(weights, x, labels)
    return torch.cat([gradients[name].reshape(len(x), -1) for name in weights], dim=1)


def one_by_one(network: Own, x: Tensor, labels: Tensor, seed: int) -> Tensor:
    """The same, for what `vmap` cannot follow: recurrent layers, or a branch on a value."""
    weights, rows = list(network.parameters()), []
    for row, label in zip(x, labels, strict=True):
        network.rng = np.random.default_rng(seed)
        loss = network.loss(network(row[None]), label[None])
        parts = torch.autograd.grad(loss, weights, materialize_grads=True)
        rows.append(torch.cat([part.flatten() for part in parts]))
    return torch.stack(rows).detach()  # in torch 2.9 the zeros of unused weights require grad


def goes_at_once(network: Own, shape: tuple[int, ...], device: str) -> bool:
    x, labels = torch.zeros(2, *shape).to(device), made_up_labels(2, network.classes).to(device)
    return _follows(partial(at_once, network.to(device).train(), x, labels, 0))


def apart(network: Own, shape: tuple[int, ...], device: str) -> nn.Module:
    """What `RowByRow` gives, and far faster where `vmap` can follow the network."""
    mapped = _Mapped(network)
    return (
        mapped
        if _follows(partial(mapped, torch.zeros(2, *shape).to(device)))
        else RowByRow(network)
    )


class _Mapped(RowByRow):
    def forward(self, x: Tensor) -> Tensor:
        self.network.rng = np.random.default_rng(self.network.rows_seed)
        return torch.as_tensor(vmap(self.network, randomness="same")(x[:, None])[:, 0])


def _follows(attempt: Callable[[], Tensor]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            attempt()
    except (CodeError, RuntimeError):
        return False
    return True
