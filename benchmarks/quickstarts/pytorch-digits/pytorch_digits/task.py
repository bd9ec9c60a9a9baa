"""The network and the data: scikit-learn's own copy of 1,797 handwritten digits."""

from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import TensorDataset


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(64, 32), nn.Linear(32, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.out(self.hidden(x).relu())


@cache
def load_data(partition_id: int, num_partitions: int) -> tuple[TensorDataset, TensorDataset]:
    x, y = map(torch.tensor, load_digits(return_X_y=True))
    order = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    rows = order[partition_id::num_partitions]
    train, test = rows.tensor_split([int(0.8 * len(rows))])
    return tuple(TensorDataset(x[part].float() / 16, y[part]) for part in (train, test))


def train(net: Net, loader, learning_rate: float) -> float:
    optimiser, total = torch.optim.SGD(net.parameters(), lr=learning_rate, momentum=0.9), 0.0
    for x, y in loader:
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimiser.step()
        total += loss.item()
    return total / len(loader)


@torch.no_grad()
def test(net: Net, data: TensorDataset) -> tuple[float, float]:
    x, y = data.tensors
    outputs = net(x)
    right = int((outputs.argmax(1) == y).sum())
    return nn.functional.cross_entropy(outputs, y).item(), right / len(y)
