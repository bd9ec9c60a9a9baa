"""The user's module, held to its contract and to the run's seed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fl_torch.loss import mean_own_loss
from fl_torch.seeding import seeded
from flclassificationdata.errors import InputError, RefusalError
from flsuite.learning.buffers import refuse_batch_norm
from flsuite.learning.networks import mean_loss
from flsuite.system.user_code import Code, CodeError


class Own(nn.Module):
    """Its parameters are the module's trainable ones: the others never travel, and get no noise."""

    def __init__(
        self,
        code: Code,
        shape: tuple[int, ...],
        classes: int,
        seed: int,
        ids: torch.dtype | None = None,  # from `type_of_ids`
    ) -> None:
        super().__init__()
        self.code, self.classes, self.ids = code, classes, ids
        self.rng = np.random.default_rng(0)  # seeds each pass
        self.own_loss: Code | None = None
        self.rows_seed = 0  # of each row's pass, where rows must not depend on each other
        with seeded(seed):
            make = code.bound()
        with seeded(seed), code.blamed():
            self.module = make(shape, classes)
            if not isinstance(self.module, nn.Module):
                kind = type(self.module).__name__
                raise InputError(f"{code.title} must give a torch.nn.Module, not {kind}")
            if any(map(is_lazy, self.module.state_dict(keep_vars=True).values())):
                self.module.eval()(torch.zeros(2, *shape, dtype=ids))

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        return (each for each in super().parameters(recurse) if each.requires_grad)

    def forward(self, x: Tensor) -> Tensor:
        with seeded(int(self.rng.integers(2**32)), x.device), self.code.blamed():
            logits = self.module(x.to(self.ids) if self.ids else x)
        if self.classes == 1 and isinstance(logits, Tensor) and logits.shape == (len(x),):
            logits = logits[:, None]
        if not isinstance(logits, Tensor) or logits.shape != (len(x), self.classes):
            found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            wanted = "logits" if self.classes > 1 else "one output for a number or a count,"
            raise InputError(
                f"{self.code.title} must give {wanted} of shape {len(x), self.classes} for a batch "
                f"of shape {tuple(x.shape)}, not {found}"
            )
        return logits

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.own_loss is None:
            return mean_loss(outputs, labels)
        # The generator is only read, so that a loss changes no batch and no dropout.
        with seeded(self.rng.bit_generator.state["state"]["state"] % 2**32, outputs.device):
            return mean_own_loss(self.own_loss, outputs, labels)


class RowByRow(nn.Module):
    """Predicts each row by itself, with the same draws, so that no row changes another's logits."""

    def __init__(self, network: Own) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        logits = []
        for row in x:
            self.network.rng = np.random.default_rng(self.network.rows_seed)
            logits.append(self.network(row[None]))
        return torch.cat(logits)


@cache
def type_of_ids(code: Code, shape: tuple[int, ...], classes: int) -> torch.dtype | None:
    """What to give a network that reads whole numbers only, as an Embedding does. Else None."""
    for kind in (torch.float32, torch.int64):
        try:
            network = Own(code, shape, classes, 0, kind).eval()
            with torch.no_grad(), seeded(0):
                for weights in network.parameters():  # a layer of zeros would hide all input
                    weights.add_(0.1 * torch.randn_like(weights))
            one = _logits_at(network, shape, 1)
        except CodeError:
            continue
        with suppress(CodeError):  # it may refuse a fraction, or know only two tokens
            ignores_fractions = _logits_at(network, shape, 1.75).equal(one)
            if not ignores_fractions or _logits_at(network, shape, 2).equal(one):
                return None
        return kind
    return None


def _logits_at(network: Own, shape: tuple[int, ...], value: float) -> Tensor:
    with torch.no_grad(), seeded(0), network.code.blamed():
        return torch.as_tensor(network.module(torch.full((2, *shape), value, dtype=network.ids)))


@cache
def check(code: Code, shape: tuple[int, ...], classes: int, private: bool) -> None:
    """Try a training step on made-up rows, so that most faults show before any site is asked."""
    network = Own(code, shape, classes, 0, type_of_ids(code, shape, classes)).train()
    if {each.dtype for each in network.parameters()} != {torch.float32}:
        raise InputError(f"{code.title} must have parameters to train, all of type float32")
    if private:
        refuse_batch_norm(network)
    before = {name: buffer.clone() for name, buffer in network.named_buffers()}
    x = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))
    logits = network(x.ceil() if network.ids else x)
    with code.blamed():
        logits.sum().backward()
    if logits.min() >= 0 and torch.allclose(logits.sum(dim=1), torch.ones(3)):
        raise InputError(f"{code.title} must give logits, not probabilities: drop its softmax")
    for name, buffer in network.named_buffers() if private else ():
        if name not in before or not buffer.equal(before[name]):
            raise RefusalError(
                f"{code.title} changes its buffer {name.removeprefix('module.')} as it trains, "
                "and no noise would cover that: it cannot go with privacy"
            )
