"""Stand-ins for some of PyTorch's layers, with the same parameters and the same function."""

import numpy as np
import torch
from torch import Tensor, nn

_SMALL_MAP = 16  # positions


class SeededDropout(nn.Module):
    """PyTorch's dropout draws on one generator for all threads, and sites are threads."""

    def __init__(self, chance: float, rng: np.random.Generator) -> None:
        super().__init__()
        self.chance, self.rng = chance, rng

    def forward(self, x: Tensor) -> Tensor:
        kept = torch.from_numpy(self.rng.random(tuple(x.shape), np.float32) >= self.chance)
        return x * kept.to(x.device) / (1 - self.chance)


class SmallMapConv(nn.Conv2d):
    """A depthwise convolution that works on a small map as one matrix for each channel.

    Small images shrink to maps that are smaller than the kernel, where the CPU's own routine is
    so slow that it takes most of MobileNet's time.
    """

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[2:]
        if height * width > _SMALL_MAP:
            return super().forward(x)
        points = torch.eye(height * width).to(x).view(-1, 1, height, width)
        taps = torch.eye(self.weight[0].numel()).to(x).view(-1, *self.weight.shape[1:])
        # Where each of the kernel's taps carries each point: (points, taps, new height, width).
        reach = nn.functional.conv2d(points, taps, None, self.stride, self.padding, self.dilation)
        matrices = torch.einsum("ct,pto->cpo", self.weight.flatten(1), reach.flatten(2))
        result = torch.einsum("bcp,cpo->bco", x.flatten(2), matrices)
        return result.view(x.shape[:2] + reach.shape[2:]).contiguous(
            memory_format=torch.channels_last
        )


class PointwiseConv(nn.Conv2d):
    """A 1 x 1 convolution as a matrix product, which spares rearranging the weights each step."""

    def forward(self, x: Tensor) -> Tensor:
        result = nn.functional.linear(x.permute(0, 2, 3, 1), self.weight.flatten(1), self.bias)
        return result.permute(0, 3, 1, 2)


def seed_dropout(network: nn.Module, rng: np.random.Generator) -> None:
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Dropout):
            network.set_submodule(name, SeededDropout(layer.p, rng))


def speed_up_convolutions(network: nn.Module) -> None:
    """Only the class of a layer changes, so the state dict stays that of torchvision."""
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d):
            continue
        if layer.groups == layer.in_channels == layer.out_channels and layer.bias is None:
            layer.__class__ = SmallMapConv
        elif layer.kernel_size == layer.stride == (1, 1) and layer.groups == 1:
            layer.__class__ = PointwiseConv
