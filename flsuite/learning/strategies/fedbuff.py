"""FedBuff (Nguyen et al., 2022): the server steps whenever a buffer of updates has arrived.

`server/buffering.py` keeps track of who trains from which model, and weighs updates by their age.
"""

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Total
from flsuite.learning.strategies.fedavg import FedAvg


class FedBuff(FedAvg):
    """As in the paper, each update counts once, whatever the site's rows."""

    keys = ("server_rate",)
    separate = True

    def combine(self, total: Total) -> Array:
        return np.asarray(total["change"].mean(axis=0))

    def optimise(self, change: Array, memory: Arrays) -> tuple[Array, Arrays]:
        return self.options.server_rate * change, {}


def staleness_weight(steps: int) -> float:
    """Of an update whose model the server has changed so many times since."""
    return float((1 + steps) ** -0.5)
