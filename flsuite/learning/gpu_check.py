"""A GPU is trusted only after it has agreed with the CPU on one batch of made-up rows."""

import logging
from copy import copy
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Rows, Schema, Sequences
from flsuite.learning.outcome_scale import OutcomeScale

_ROWS, _WORDS = 8, 12
_TOLERANCE = 0.05  # relative, in L2 norm: a GPU may round a convolution's inputs to 11 bits

_log = logging.getLogger("flwr")
_faults: dict[str, str | None] = {}  # by network, since the sites of a process share its GPU


def chosen_device(classifier: Any) -> str:
    """For a `NetworkClassifier`. `auto` stays on the CPU if the GPU fails, and says so."""
    asked = classifier.settings.device
    if asked == "cpu" or not torch.cuda.is_available():
        if asked == "cuda":
            raise InputError("device is 'cuda', but PyTorch finds no GPU")
        return "cpu"
    key = repr((classifier.options, classifier.schema, classifier.settings.privacy.record_level))
    if key not in _faults:
        _faults[key] = _fault(classifier)
        if _faults[key] and asked == "auto":
            _log.warning("the CPU is used, since %s", _faults[key])
    if _faults[key] and asked == "cuda":
        raise InputError(f"device is 'cuda', but {_faults[key]}")
    return "cpu" if _faults[key] else "cuda"


def _fault(classifier: Any) -> str | None:
    right, again = _results(classifier, "cpu"), _results(classifier, "cpu")
    try:
        found = _results(classifier, "cuda")
    except RuntimeError as error:
        return f"the GPU fails on a trial batch ({error.__cause__ or error})"
    for name, values in right.items():
        chance = 3 * (again[name] - values).norm()  # if the network draws even when it predicts
        if not (off := (found[name] - values).norm()) <= _TOLERANCE * values.norm() + chance:
            share = off / values.norm()
            return f"on a trial batch the GPU's {name} differ from the CPU's by {share:.0%}"
    return None


def _results(classifier: Any, device: str) -> dict[str, Tensor]:
    own, rng = copy(classifier), np.random.default_rng(0)
    own.device = device
    rows, count = _made_up(own.schema, rng), sum(p.numel() for p in own.network().parameters())
    network = _without_dropout(own.restore(rng.uniform(-0.1, 0.1, count).astype(np.float32)))
    inputs, labels = own.tensors(rows.x, np.arange(_ROWS)), torch.tensor(rows.y).to(device)
    logits = network(*inputs)
    own.loss(logits, labels).backward()
    gradients = [p.grad.flatten() for p in network.parameters() if p.grad is not None]
    results = {"logits": logits, "gradients": torch.cat(gradients)}
    if own.settings.privacy.record_level:
        results["gradients by row"] = own.row_gradients(network, inputs, labels)
    return {name: values.detach().cpu().double() for name, values in results.items()}


def _without_dropout(network: nn.Module) -> nn.Module:
    """The devices draw different numbers. cuDNN gives an RNN's gradient only while it trains."""
    for layer in network.eval().modules():
        if isinstance(layer, nn.RNNBase):
            layer.dropout = 0.0
        if isinstance(layer, nn.RNNBase | _BatchNorm):
            layer.train()
    return network


def _made_up(schema: Schema, rng: np.random.Generator) -> Rows:
    """No real row is used, so the outcome tells nothing of any."""
    labels = np.arange(_ROWS) % max(len(schema.classes), 2)
    if not schema.classes:
        labels = OutcomeScale.around(schema, 1.0, 1.0).labels(labels)
    if schema.form == "sequences":
        vectors = rng.normal(size=(_ROWS * _WORDS, schema.width)).astype(np.float32)
        offsets = np.arange(_ROWS + 1) * _WORDS
        return Rows(Sequences(np.arange(len(vectors), dtype=np.int32), offsets, vectors), labels)
    x = rng.random((_ROWS, schema.width), np.float32)
    if schema.shape and schema.high:  # pixels
        return Rows((256 * x).astype(np.uint8), labels)
    return Rows(sparse.csr_array(x) if schema.form == "sparse" else x, labels)
