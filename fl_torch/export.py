"""The user's network as ONNX, or as the state dict of their own module."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from fl_torch.model import OwnNetwork
from fl_torch.module import Own
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Arrays, Schema
from flsuite.exporting.graph import Value
from flsuite.exporting.layers import predicted, scaled
from flsuite.exporting.networks import Weights, traced
from flsuite.learning.column_survey import filled
from flsuite.learning.standardise import standardised
from flsuite.store.saved_model import Model
from flsuite.store.trained import columns_of


def graph(model: Model, x: Value) -> Value:
    own, arrays, network = cast(OwnNetwork, model.classifier), model.parameters, _network(model)
    if own.schema.form == "sparse" or "centre" in arrays:
        x = scaled(own.schema, arrays, x).astype(np.float32)
    if own.span:
        x = (x - own.span[0]) / (own.span[1] - own.span[0])
    x = x.reshape(*own.shape).astype(np.int64 if own.ids == torch.int64 else np.float32)
    example = torch.rand(5, *own.shape, generator=torch.Generator().manual_seed(0))
    example = example.round().to(own.ids) if own.ids else example
    _check_rows_apart(network, example)
    outputs = traced(network.module, own.code.title, example, x).op("Flatten")
    return predicted(own.schema, arrays, outputs)


def state(model: Model) -> Weights:
    own = cast(OwnNetwork, model.classifier)
    params = "".join(f", {key}={value!r}" for key, value in own.code.bound().keywords.items())
    made_by = f"{own.code.name}({own.shape}, {own.outputs}{params}) of {own.code.path.name}"
    takes, facts = _input(model, own)
    kind = "int64" if own.ids == torch.int64 else "float32"
    shape = ", ".join(map(str, ["rows", *own.shape]))
    return Weights(_network(model).module, made_by, f"{kind} ({shape}), {takes}", facts)


def _network(model: Model) -> Own:
    return cast(Own, cast(OwnNetwork, model.classifier).load(model.parameters)).cpu().eval()


def _check_rows_apart(network: Own, example: Tensor) -> None:
    """A file that mixes rows would answer otherwise than `predict`, which has its own batches."""
    with torch.no_grad():
        some, together = network(example[:2]), network(example)
    if not torch.allclose(some, together[:2], rtol=1e-3, atol=1e-4, equal_nan=True):
        raise InputError(
            f"{network.code.title} cannot be written as ONNX: even after eval(), its answer for a "
            "row depends on chance or on the other rows. A .pt file still works"
        )


def _input(model: Model, own: OwnNetwork) -> tuple[str, dict[str, Any]]:
    arrays = model.parameters
    if own.span:
        return "images as (pixel - black) / (white - black)", {}
    made = "the rows that `mail_input` of `flsuite.exporting.mail` gives"
    if "idf" in arrays:
        return f"{made}, times `idf`, and then of length 1", {"idf": arrays["idf"].tolist()}
    if "centre" not in arrays:
        return made if model.encoder.reads == "mail" else "the numbers as they are", {}
    scaling = {name: arrays[name].tolist() for name in ("centre", "scale")}
    scaling |= {name: arrays[name].tolist() for name in ("least", "most") if name in arrays}
    clipped = "clip(x, least, most)" if "least" in arrays else "x"
    formula = f"NOT the raw values but ({clipped} - centre) / scale, where x is"
    if model.encoder.reads == "mail":
        return f"{formula} {made}", scaling
    return (
        f"{formula} the `features`: numbers, and 1 or 0 for each category and gap flag. The "
        "features of an empty cell are those in `if_empty`, which are scaled already"
    ), {"features": own.schema.columns, "if_empty": _if_empty(model, own.schema, arrays)} | scaling


def _if_empty(model: Model, schema: Schema, arrays: Arrays) -> list[float | None]:
    """What the network is given for a row of empty cells. None where it takes no gap."""
    parts = [np.zeros((1, len(column.feature_names))) for column in columns_of(model.encoder)]
    for column, part in zip(columns_of(model.encoder), parts, strict=True):
        column.write(np.full(1, np.nan), part)
    (row,) = standardised(arrays, filled(schema, arrays, np.hstack(parts))).tolist()
    return [None if np.isnan(value) else value for value in row]
