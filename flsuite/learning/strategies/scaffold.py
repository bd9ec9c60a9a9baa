"""SCAFFOLD (Karimireddy et al., 2020), with the control variates of its option II.

A site's control is its mean gradient in its last round, and the server's is the mean of those.
Their difference, added to each gradient, keeps a site from drifting towards its own optimum.
"""

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Question, SiteContext, State, Total
from flsuite.learning.strategies.fedavg import Correction, FedAvg

_LARGEST_GRADIENT = 1024.0  # of one weight, unless training has diverged


class Scaffold(FedAvg):
    remembers = True

    def to_sites(self, state: State) -> Arrays:
        control = state.memory.get("control", np.zeros_like(state.model["weights"]))
        return {"control": control.astype(np.float32)}

    def correction(self, question: Question, site: SiteContext) -> Correction:
        drift = question.arrays["control"] - site.memory.get("control", 0)
        return lambda weights: drift

    def parts(self, shape: tuple[int, ...]) -> dict[str, Part]:
        return {"control": Part(shape, _LARGEST_GRADIENT), "sites": Part((1,), per_row=1)}

    def to_server(
        self, question: Question, site: SiteContext, gradient: Array, rows: int
    ) -> Arrays:
        own = site.memory.get("control", 0) - question.arrays["control"] + gradient
        site.memory["control"] = own.astype(np.float32)
        return {"control": rows * site.memory["control"], "sites": np.ones(1, np.int64)}

    def noted(self, total: Total, memory: Arrays) -> Arrays:
        """The paper adds up differences of controls, and one lost answer would bias that for good.

        This is the same if all sites answer, and the same in expectation if a random few do.
        """
        share, mean = total["sites"] / self.sites, total["control"] / total["rows"]
        return {"control": (1 - share) * memory.get("control", 0) + share * mean}
