"""How a server steps along noisy gradients.

The rules were fixed on validation rows of `enron`, `breast-cancer`, `maternal`, `credit` and
`digits`, and on no test row.
"""

import math
from dataclasses import dataclass

import numpy as np

from flclassificationdata.rows import Array, Arrays


@dataclass(frozen=True)
class NoisyGradient:
    values: Array  # the mean of the rows' clipped gradients
    noise: float  # the standard deviation of the noise in each value


@dataclass(frozen=True)
class Adam:
    """For networks, with a cosine schedule (Kingma and Ba, 2015)."""

    clip: float
    sampling_rate: float
    rate: float

    def step(
        self, gradient: NoisyGradient, memory: Arrays, number: int, steps: int, rate: float | None
    ) -> Array:
        """The change of the weights in step `number` of `steps`. A `rate` overrides the rule's."""
        taken = memory["taken"] = memory.get("taken", np.zeros(1)) + 1
        memory["mean"] = 0.9 * memory.get("mean", 0) + 0.1 * gradient.values
        memory["square"] = 0.99 * memory.get("square", 0) + 0.01 * gradient.values**2
        mean, square = memory["mean"] / (1 - 0.9**taken), memory["square"] / (1 - 0.99**taken)
        decay = (1 + math.cos(math.pi * (number - 1) / steps)) / 2
        return np.asarray(-(rate or self.rate) * decay * mean / (np.sqrt(square) + 1e-12))


@dataclass(frozen=True)
class NoiseBoundMomentum:
    """For linear models: the longest steps whose noise, over the run, moves a logit by about one.

    So the rate grows with the rows and with epsilon, up to the largest that is stable.
    """

    clip: float
    row_norm: float  # the L2 norm of a typical row
    largest_rate: float
    scales: Array  # by weight: what its gradient was multiplied by before the clip
    sampling_rate: float = 1.0
    momentum: float = 0.7
    logit_noise: float = 1.0

    def step(
        self, gradient: NoisyGradient, memory: Arrays, number: int, steps: int, rate: float | None
    ) -> Array:
        # What a rate of 1 would leave in the difference of two logits.
        drift = gradient.noise * math.sqrt(2 * steps) * self.row_norm / (1 - self.momentum)
        rate = rate or self.logit_noise / max(drift, self.logit_noise / self.largest_rate)
        memory["velocity"] = self.momentum * memory.get("velocity", 0) + gradient.values
        return np.asarray(-rate * self.scales * memory["velocity"])
