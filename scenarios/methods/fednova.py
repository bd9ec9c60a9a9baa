"""FedNova (Wang et al., 2020): a site that takes more steps does not pull harder. For SGD."""

import numpy as np

from flsuite.plugins import FedAvg, Part


class FedNova(FedAvg):
    def train(self, question, site, local):
        start = question.arrays["weights"]
        change = local.fit(start) - start
        # How often the gradients count in all. Without momentum, that is the number of steps.
        momentum = getattr(self.options, "local_momentum", 0)
        work = sum((1 - momentum**step) / (1 - momentum) for step in range(1, local.steps + 1))
        site.memory["work"] = np.array([work])
        return start + change / work

    def parts(self, shape):
        return {"work": Part((1,), per_row=100_000)}

    def to_server(self, question, site, gradient, rows):
        return {"work": rows * site.memory["work"]}

    def combine(self, total):
        return total["work"] / total["rows"] * super().combine(total)
