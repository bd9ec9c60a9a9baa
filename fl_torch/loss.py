"""`model.loss`: the user's loss, held to its contract."""

from functools import cache

import torch
from torch import Tensor

from flclassificationdata.errors import InputError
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
def check_loss(code: Code, outputs: int) -> None:
    """Try it on made-up rows, so that most faults show before any site is asked."""
    logits = torch.full((outputs + 2, outputs), 0.5, requires_grad=True)
    if not mean_own_loss(code, logits, made_up_labels(len(logits), outputs)).requires_grad:
        raise InputError(f"{code.title} must compute its losses from the outputs, with PyTorch")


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
