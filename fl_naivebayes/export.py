"""Naive Bayes as ONNX."""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.exporting.graph import Value, side_by_side
from flsuite.store.saved_model import Model


def graph(model: Model, x: Value) -> Value:
    arrays, x = model.parameters, x.astype(np.float64)
    with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
        prior: Array = np.log(arrays["prior"])
    if "frequency" in arrays:
        return x @ np.log(arrays["frequency"]).T + prior
    if "low" in arrays:
        x = x.at_least(arrays["low"]).at_most(arrays["high"])
    squares = []
    for mean, variance in zip(arrays["mean"], arrays["variance"], strict=True):
        distance = x - mean  # multiplied out, a large offset would cancel all digits
        squares.append((distance * distance / variance).sum())
    spread: Array = np.log(2 * np.pi * arrays["variance"]).sum(axis=1)
    return (side_by_side(squares) + spread) * -0.5 + prior
