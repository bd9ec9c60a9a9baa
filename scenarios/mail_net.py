"""A small network of one's own, for `mail_corrections.py`."""

from torch import nn


def Net(shape: tuple[int, ...], classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(shape[0], 64), nn.ReLU(), nn.Linear(64, classes))
