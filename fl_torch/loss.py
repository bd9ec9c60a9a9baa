"""`model.loss`: the user's loss, held to its contract."""

from functools import cache

import torch
from torch import Tensor, nn

from fl_torch.seeding import seeded
from flclassificationdata.errors import InputError, RefusalError
from flsuite.system.user_code import Code


def mean_own_loss(code: Code, outputs: Tensor, labels: Tensor) -> Tensor:
    function = code.bound()
    with code.blamed():
        losses = function(*_as_given(outputs, labels))
    if not isinstance(losses, Tensor) or losses.shape not in ((len(labels),), (len(labels), 1)):
        found = tuple(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
        raise InputError(
            f"{code.title} must give a loss for each row, of shape {(len(labels),)}, not {found}. "
            'PyTorch\'s own losses do with reduction="none"'
        )
    return losses.mean()


@cache
def check_loss(code: Code, outputs: int, private: bool) -> None:
    """Try it on made-up rows, so that most faults show before any site is asked."""
    rows = outputs + 2
    logits = torch.linspace(-1, 1, rows * outputs).view(rows, outputs).requires_grad_()

    def gradient(at: Tensor) -> Tensor:
        with seeded(0):
            loss = mean_own_loss(code, at, made_up_labels(rows, outputs))
        if not loss.requires_grad:
            raise InputError(f"{code.title} must compute its losses from the outputs, with PyTorch")
        return torch.autograd.grad(loss, at, materialize_grads=True)[0].nan_to_num()

    before, first = _state(code), gradient(logits)
    gradient(-5 * logits)
    if private and not (gradient(logits).equal(first) and _state(code) == before):
        raise RefusalError(
            f"{code.title} remembers the rows that it has seen, so one row could change the "
            "gradients of all others: it cannot go with privacy"
        )


def _state(code: Code) -> dict[str, object]:
    """Of a loss that is a module, where a change need not show at once."""
    loss = code.load()
    buffers = dict(loss.named_buffers()) if isinstance(loss, nn.Module) else {}
    return {name: buffer.tolist() for name, buffer in buffers.items()}


def made_up_labels(rows: int, outputs: int) -> Tensor:
    return torch.zeros(rows, dtype=torch.int64) if outputs > 1 else torch.zeros(rows, 3).double()


def _as_given(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """From `ScaledLoss`'s labels: a number in standard units, and a count over the mean count."""
    if labels.dim() == 1:
        return outputs, labels
    margins, (steps, bend, _) = outputs[:, 0], labels.float().unbind(dim=1)
    is_count = bend > 0  # `vmap` cannot follow a branch on it
    ratios = (1 + bend * steps).clamp(min=0)
    return torch.where(is_count, bend * margins, margins), torch.where(is_count, ratios, steps)
