"""Krum and Multi-Krum (Blanchard et al., 2017): the changes closest to their neighbours."""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.classifier import Total
from flsuite.learning.strategies.robust import Robust


class Krum(Robust):
    keys = ("byzantine", "selected")

    def combine(self, total: Total) -> Array:
        changes = total["change"]
        honest = len(changes) - self.hostile(len(changes))
        products = changes @ changes.T
        distances = products.diagonal() + products.diagonal()[:, None] - 2 * products  # squared
        scores = np.sort(distances, axis=1)[:, 1 : max(honest - 1, 2)].sum(axis=1)
        chosen = np.argsort(scores, kind="stable")[: min(self.options.selected, honest)]
        return np.asarray(changes[chosen].mean(axis=0))
