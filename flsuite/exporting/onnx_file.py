"""All that `predict` does between a row and its answer, as one ONNX model."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from flclassificationdata.features.columns import FLOAT32_MAX
from flclassificationdata.names import listed
from flsuite.exporting.graph import Graph, Value
from flsuite.exporting.inputs import input_of
from flsuite.learning.threshold import cut_of
from flsuite.prediction.batches import Horizontal
from flsuite.store.saved_model import Model

_NUMBERS = {
    "number": ("prediction", "the predicted number, in its own unit"),
    "count": ("prediction", "the expected count"),
    "survival": ("risk", "the logarithm of the hazard over that of the mean row"),
}


def as_onnx(
    saved: Horizontal, body: Callable[[Model, Value], Value], facts: dict[str, Any]
) -> tuple[bytes, list[str]]:
    """The file, and what its user must know. A row that `predict` would refuse gets NaN."""
    model, given, graph = saved.model, input_of(saved), Graph()
    x = given.features(graph.input(given.name, given.dtype, given.shape))
    is_unfit = ~(x.astype(np.float32).op("Abs") <= FLOAT32_MAX)
    is_unfit = is_unfit.astype(np.float32).sum() > 0
    result = body(model, x.unless(is_unfit, 0)).astype(np.float64)
    if saved.classes:
        said = _classes(result, is_unfit, saved.classes, cut_of(model.parameters))
    else:
        name, meaning = _NUMBERS[model.classifier.schema.outcome]
        graph.output(name, result.unless(is_unfit, np.nan), [1])
        said = [f"Output '{name}', float64 (rows, 1): {meaning}"]
    lines = [*given.described(), *said]
    metadata = {k: json.dumps(v, ensure_ascii=False) for k, v in (facts | given.facts).items()}
    proto = graph.model("\n".join(lines), metadata)
    content = proto.SerializeToString()
    onnx.checker.check_model(content, full_check=True)
    return content, lines


def _classes(logits: Value, is_unfit: Value, classes: list[str], cut: float) -> list[str]:
    chances = logits.op("Softmax", axis=1).unless(is_unfit, np.nan)
    logits.graph.output("probabilities", chances, [len(classes)])
    if cut:
        chosen = (logits.columns([1]) - logits.columns([0]) >= cut).astype(np.int64)
        chance = 1 / (1 + math.exp(abs(cut)))
        rule = f"the rare '{classes[cut < 0]}' from a probability of {chance:.3g}"
    else:
        chosen, rule = logits.op("ArgMax", gives=np.int64, axis=1), "the likeliest"
    logits.graph.output("class", chosen.unless(is_unfit, -1).reshape(), [])
    return [
        f"Output 'probabilities', float64 (rows, {len(classes)}): of {listed(classes)}, in turn",
        f"Output 'class', int64 (rows): the place from 0 of `predict`'s answer, which is {rule}",
    ]
