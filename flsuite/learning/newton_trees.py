"""The gain and leaves of gradient-boosted trees (Chen and Guestrin, 2016).

Gradients and Hessians are fixed-point integers, so their sums are exact in any order, encrypted,
masked or plain. Two classes need one output. With more, a leaf has a value for each class.
"""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.learning.losses import log_loss

PRECISION = 20  # fractional bits of a gradient


def prior_margins(counts: Array) -> Array:
    """(outputs,): the log class priors, from the rows of each class."""
    logs = np.log(counts + 0.5)
    margins: Array = logs[1:] - logs[0] if len(counts) == 2 else logs
    return margins


def gradient_pairs(margins: Array, labels: Array) -> Array:
    """(rows, 2 outputs) int64: gradients of the log loss, then Hessians. All lie within ±1."""
    loss = log_loss(margins.shape[1])(margins, labels)
    pairs = np.hstack([loss.gradient, loss.curvature])
    return np.asarray(np.rint(pairs * 2**PRECISION), np.int64)


def structure_score(gradients: Array, hessians: Array, l2: float, axis: int = -1) -> Array:
    """Twice the loss reduction of a leaf with these sums, whose outputs lie along `axis`.

    A split gains its children's scores less their parent's.
    """
    return np.asarray((gradients**2 / (hessians + l2)).sum(axis=axis))
