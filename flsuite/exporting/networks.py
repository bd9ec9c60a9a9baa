"""A PyTorch network as part of a graph, or as weights. The light install imports this too."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from flclassificationdata.errors import InputError
from flsuite.exporting.graph import OPSET, Value

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Weights:
    network: "nn.Module"
    made_by: str  # the Python that gives a module for them
    takes: str  # how its input is made, for the user
    facts: dict[str, Any]  # and the numbers for that


def traced(network: "nn.Module", title: str, example: "Tensor", x: Value) -> Value:
    """The network's float32 output for x, of which `example` is a few rows."""
    import torch

    if not find_spec("onnxscript"):  # as where PyTorch was added to a light install by hand
        raise InputError("a network's ONNX file needs onnxscript: pip install onnxscript")
    logger = logging.getLogger("torch")
    level = logger.level
    try:
        logger.setLevel(logging.CRITICAL)  # PyTorch has much to say of its own workings
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                network.cpu().eval(),
                (example,),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim("rows")},),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise _refusal(title, _cause(error)) from error
    finally:
        logger.setLevel(level)
    assert program is not None
    graph = program.model_proto.graph
    if not graph.input[0].type.tensor_type.shape.dim[0].dim_param:
        raise _refusal(title, "what it does depends on the number of rows")
    for node in graph.node:
        del node.metadata_props[:]  # these have paths and lines of code
    return x.graph.through(graph, x)


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]:.300}"


def _refusal(title: str, cause: str) -> InputError:
    return InputError(f"PyTorch cannot write {title} as ONNX ({cause}). A .pt file still works")
