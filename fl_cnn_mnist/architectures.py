"""torchvision's networks, built from given arrays so that no global random state is drawn on."""

import copy
import math
from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.models import get_model
from torchvision.models.mobilenetv3 import InvertedResidual
from torchvision.models.resnet import BasicBlock

from flclassificationdata.rows import Array, Arrays

LAST_LAYER = {"resnet18": "fc", "mobilenet-v3-small": "classifier.3"}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def torchvision_name(name: str) -> str:
    return name.replace("-", "_")


@cache
def _pattern(name: str, classes: int) -> nn.Module:
    with torch.device("meta"):
        network: nn.Module = get_model(torchvision_name(name), num_classes=classes)
    return network


def skeleton(name: str, classes: int | None) -> nn.Module:
    """A network whose tensors have shapes but no values. Without classes, only its backbone."""
    network = copy.deepcopy(_pattern(name, classes or 1))
    if classes is None:
        network.set_submodule(LAST_LAYER[name], nn.Identity())
    return network


def filled(network: nn.Module, state: Mapping[str, Array]) -> nn.Module:
    """The skeleton, with a copy of the arrays as its state."""
    network.load_state_dict({k: torch.tensor(array) for k, array in state.items()}, assign=True)
    return network


def random_state(network: nn.Module, rng: np.random.Generator) -> Arrays:
    """He's initialisation by fan-in, which keeps signals in range even in a frozen network.

    Residual branches start at zero (Goyal et al., 2017), so that the sites drift apart less.
    """
    state: Arrays = {}
    for key, tensor in network.state_dict().items():
        shape = tuple(tensor.shape)
        if not tensor.is_floating_point():
            state[key] = np.zeros(shape, np.int64)
        elif len(shape) > 1:
            std = math.sqrt(2 / math.prod(shape[1:]))
            state[key] = std * rng.standard_normal(shape, np.float32)
        else:
            state[key] = np.full(shape, key.endswith(("weight", "running_var")), np.float32)
    for name, block in network.named_modules():
        if isinstance(block, BasicBlock):
            state[f"{name}.bn2.weight"][:] = 0
        elif isinstance(block, InvertedResidual) and block.use_res_connect:
            state[f"{name}.block.{len(block.block) - 1}.1.weight"][:] = 0
    return state


def as_input(pixels: Array, size: int) -> Tensor:
    """(rows, 3, size, size) images as ImageNet networks take them, from pixels of 0 to 255.

    They are (rows, 1 or 3, height, width), or square grey images as rows.
    """
    given = torch.tensor(pixels, dtype=torch.float32) / 255
    if given.ndim == 2:
        side = math.isqrt(pixels.shape[1])
        given = given.view(-1, 1, side, side)
    shrinks = size < max(given.shape[2:])
    given = nn.functional.interpolate(given, (size, size), mode="bilinear", antialias=shrinks)
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD]).view(2, 3, 1, 1)
    images: Tensor = (given - mean) / std
    return images
