"""The CNNs as ONNX, from the pixels on, or as state dicts for torchvision's own networks."""

from typing import cast

import numpy as np
import torch
from torch import nn

from fl_cnn_mnist.architectures import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    LAST_LAYER,
    filled,
    skeleton,
    torchvision_name,
)
from fl_cnn_mnist.encoder import Backbone
from fl_cnn_mnist.exact import SHARPNESS
from fl_cnn_mnist.settings import CnnSettings
from fl_cnn_mnist.whole import WholeNetwork
from flclassificationdata.errors import InputError
from flclassificationdata.features.images import black_and_white
from flclassificationdata.readers.images.digit_form import SIDE
from flclassificationdata.rows import Array, Arrays, Range
from flsuite.exporting.graph import Value
from flsuite.exporting.layers import linear, unit_rows
from flsuite.exporting.networks import Weights, traced
from flsuite.store.saved_model import Model


def graph(model: Model, x: Value) -> Value:
    options, arrays = cast(CnnSettings, model.classifier.options), model.parameters
    if isinstance(backbone := model.encoder, Backbone):
        network = filled(skeleton(options.name, None), backbone.arrays)
    else:
        network = _whole(model)
    example = torch.zeros(2, 3, options.size, options.size)
    x = traced(network, options.name, example, _as_input(x, *_pictures(model), options.size))
    if not options.frozen:
        return x
    if "slopes" in arrays:
        scores = unit_rows(x.astype(np.float64)) @ arrays["slopes"] + arrays["intercepts"]
        return scores * SHARPNESS
    return linear(model.classifier.schema, arrays, x)


def state(model: Model) -> Weights:
    options, (shape, span) = cast(CnnSettings, model.classifier.options), _pictures(model)
    size, classes = options.size, len(model.classifier.schema.classes)
    ends = "" if span else ", by each image's own least and greatest value"
    takes = (
        f"float32 (rows, 3, {size}, {size}). Take (pixel - black) / (white - black){ends}, resize "
        f'it by interpolate(x, {size}, mode="bilinear", antialias={size < max(shape[1:])}), and '
        "then take (x - mean) / std for each of three channels"
    )
    made_by = f"torchvision.models.{torchvision_name(options.name)}(num_classes={classes})"
    return Weights(_whole(model), made_by, takes, {"mean": IMAGENET_MEAN, "std": IMAGENET_STD})


def _whole(model: Model) -> nn.Module:
    """With torchvision's own layers, in place of those that train faster."""
    name, classes = model.classifier.options.name, len(model.classifier.schema.classes)
    if isinstance(model.encoder, Backbone):
        arrays = model.encoder.arrays | _last_layer(LAST_LAYER[name], model.parameters, classes)
    else:
        network = cast(WholeNetwork, model.classifier).load(model.parameters)
        arrays = {key: tensor.cpu().numpy() for key, tensor in network.state_dict().items()}
    return filled(skeleton(name, classes), arrays)


def _last_layer(name: str, head: Arrays, classes: int) -> Arrays:
    """A frozen network's head, with the scaling of its features multiplied in."""
    if head.keys() & {"slopes", "least"}:
        step = "gives the features a length of 1" if "slopes" in head else "clips the features"
        raise InputError(
            f"this model's head {step}, for which torchvision's network has no layer: "
            "export to .onnx"
        )
    matrix = head["weights"].reshape(-1, classes).astype(np.float64)
    slopes = matrix[:-1].T / head["scale"]
    layer = {"weight": slopes, "bias": matrix[-1] - slopes @ head["centre"]}
    return {f"{name}.{key}": array.astype(np.float32) for key, array in layer.items()}


def _pictures(model: Model) -> tuple[tuple[int, ...], Range | None]:
    """The shape of the images, and the values in their rows that stand for black and white."""
    schema, encoder = model.classifier.schema, model.encoder
    if not isinstance(encoder, Backbone) and schema.shape:
        return schema.shape, black_and_white(schema)
    if isinstance(encoder, Backbone) and (images := encoder.images):
        return images.shape, (0, 255) if images.white else images.span
    return (1, SIDE, SIDE), (0, 255)


def _as_input(x: Value, shape: tuple[int, ...], span: Range | None, size: int) -> Value:
    """As `as_pictures` and then `as_input`."""
    if span:
        x = (x - span[0]) / (span[1] - span[0])
    else:
        within_rows = np.array([1], np.int64)
        x = x - x.op("ReduceMin", within_rows)
        x = x / x.op("ReduceMax", within_rows).at_least(np.finfo(np.float32).tiny)
    down, across = (_resizing(side, size, shrinks=size < max(shape[1:])) for side in shape[1:])
    x = x.graph.constant(down) @ x.reshape(*shape) @ across.T
    return (x - np.reshape(IMAGENET_MEAN, (3, 1, 1))) / np.reshape(IMAGENET_STD, (3, 1, 1))


def _resizing(side: int, size: int, *, shrinks: bool) -> Array:
    """(size, side): PyTorch's own weights. ONNX's `Resize` treats the borders otherwise."""
    points = torch.eye(side)[None, None]
    resized = nn.functional.interpolate(points, (size, side), mode="bilinear", antialias=shrinks)
    return np.asarray(resized[0, 0].numpy())
