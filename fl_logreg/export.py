"""Linear models as ONNX."""

import numpy as np

from flsuite.exporting.graph import Value
from flsuite.exporting.layers import both_logits, linear, scaled
from flsuite.store.saved_model import Model


def graph(model: Model, x: Value) -> Value:
    schema, arrays = model.classifier.schema, model.parameters
    if "slopes" in arrays:  # as `InOwnUnits`
        return both_logits(x.astype(np.float64) @ arrays["slopes"][:, None] + arrays["intercept"])
    if schema.outcome == "survival":
        return scaled(schema, arrays, x) @ arrays["weights"][:-1].reshape(-1, 1)
    return linear(schema, arrays, x)
