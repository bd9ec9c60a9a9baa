"""Path attribution (Saabas): each split adds the change in the vote to the feature it tests."""

import numpy as np

from fl_forest.trees import tree_blocks
from flclassificationdata.rows import Array, Features
from flsuite.learning.bins import as_float32
from flsuite.prediction.contributions import Contrast, Contributions
from flsuite.store.saved_model import Model

IN_STEPS = OF_PROBABILITY = True


def contributions(model: Model, x: Features, contrast: Contrast) -> Contributions:
    """To the probability of each row's class, from the mean vote of the roots."""
    trees, (rows, width), values = model.parameters, x.shape, as_float32(x).ravel()
    roots, jump, classes = trees["roots"], trees["jump"], trees["value"].shape[1]
    parts = np.zeros(rows * width)
    for block in tree_blocks(len(roots), rows):
        at = roots[block].astype(np.intp).repeat(rows)
        starts = np.tile(np.arange(rows) * width, len(roots[block]))
        towards = np.tile(contrast.towards, len(roots[block]))
        vote = trees["value"].take(at * classes + towards).astype(np.float64)
        while len(going := np.flatnonzero(jump.take(at) > 0)):
            if len(going) < len(at):
                at, starts, towards, vote = (own.take(going) for own in (at, starts, towards, vote))
            cells = starts + trees["feature"].take(at)
            at += jump.take(at) + (values.take(cells) > trees["threshold"].take(at))
            before, vote = vote, trees["value"].take(at * classes + towards).astype(np.float64)
            np.add.at(parts, cells, vote - before)
    base = trees["value"][roots].mean(axis=0, dtype=np.float64)[contrast.towards]
    return Contributions(base, parts.reshape(rows, width) / len(roots))


def centre(model: Model) -> Array:
    """Each feature's median threshold."""
    trees = model.parameters
    feature, threshold = (trees[name][trees["jump"] > 0] for name in ("feature", "threshold"))
    own = (threshold[feature == k] for k in range(model.classifier.schema.width))
    return np.array([np.median(some) if len(some) else 0 for some in own])
