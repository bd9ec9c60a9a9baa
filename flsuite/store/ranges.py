"""The ranges of a table's training rows, so that `predict` can tell a value far outside them."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from flclassificationdata.rows import Array, Arrays

Ranges: TypeAlias = dict[str, tuple[float, float]]  # the low and the high end, by feature name
_DEVIATIONS = 3.0  # either side of a mean, which stand for a range
_LEAST_SPLITS = 8  # different thresholds on a feature, before they stand for its range


def coarse_ranges(names: Sequence[str], x: Array) -> Ranges:
    """Of (rows, features) values, where NaN is none.

    The ends are rounded outwards to the first digit of the width: 18 to 87 becomes 10 to 90.
    """
    ranges = {}
    lows, highs = np.fmin.reduce(x).tolist(), np.fmax.reduce(x).tolist()
    for name, low, high in zip(names, lows, highs, strict=True):
        if low <= high:
            step = 10.0 ** math.floor(math.log10(high - low or abs(high) or 1))
            ranges[name] = (math.ceil(low / step - 1) * step, math.floor(high / step + 1) * step)
    return ranges


def implied_ranges(names: Sequence[str], model: Arrays) -> Ranges:
    """For a model that stores no ranges: what its parameters tell of them."""
    if "least" in model:
        low, high = model["least"], model["most"]
    elif "low" in model:
        low, high = model["low"], model["high"]
    elif "scale" in model:
        low, high = (model["centre"] + sign * _DEVIATIONS * model["scale"] for sign in (-1, 1))
    elif "variance" in model:
        seen = model["prior"] > 0
        mean, reach = model["mean"][seen], _DEVIATIONS * np.sqrt(model["variance"][seen])
        low, high = (mean - reach).min(axis=0), (mean + reach).max(axis=0)
    elif "jump" in model:
        return _ranges_of_splits(names, model)
    else:
        return {}
    return dict(zip(names, zip(low.tolist(), high.tolist(), strict=True), strict=True))


def _ranges_of_splits(names: Sequence[str], trees: Arrays) -> Ranges:
    inner = trees["jump"] > 0
    features, thresholds = trees["feature"][inner], trees["threshold"][inner]
    cuts = {names[k]: np.unique(thresholds[features == k]) for k in np.unique(features)}
    return {
        name: (float(own[0]), float(own[-1]))
        for name, own in cuts.items()
        if len(own) >= _LEAST_SPLITS
    }
