"""The Skellam mechanism (Agarwal, Kairouz and Liu, 2021), with each site adding only its share.

It protects one row, added or removed, in the sum over sites. A share protects nothing by itself, so
it is drawn only for a sum under pairwise masks.
"""

import math
from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.noisy_steps import NoisySums

# The noise's standard deviation in steps of the grid. More steps round less, and take more draws.
_FEWEST_STEPS, _MOST_STEPS = 2**10, 2**22
_ROUNDING_SHARE = 1 / 64  # of the sensitivity
# Beside a Gaussian, a Skellam variance v has at most 1 + 2.5 / v times the Rényi divergence,
# as the L1 norm of a vector of whole numbers is at most its squared L2 norm.
_MARGIN = 1 + 4 / _FEWEST_STEPS**2


class SharedNoise(NoisySums):
    def layout(self, question: Question) -> dict[str, Part]:
        return {name: self._on_grid(part) for name, part in super().layout(question).items()}

    def _on_grid(self, part: Part) -> Part:
        """Rounding moves each value of two neighbouring answers apart by at most one step.

        So the sensitivity grows by the grid times the root of the size, and the noise with it.
        """
        assert part.sensitivity
        rounding = part.noise / part.sensitivity * math.sqrt(math.prod(part.shape))  # in steps
        if 2 * rounding > _MOST_STEPS:
            raise InputError("privacy.epsilon is too small for shared noise on so large a model")
        steps = min(max(rounding / _ROUNDING_SHARE, _FEWEST_STEPS), _MOST_STEPS)
        grid = part.noise / (steps - rounding)
        return replace(part, noise=steps * grid, grid=grid, colluders=self.privacy.colluders)

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        if site.peers <= self.privacy.colluders:
            raise RefusalError(
                f"shared noise needs a masked sum of more than {self.privacy.colluders} sites"
            )
        return super().respond(question, rows, site)

    def noised(self, exact: Array, part: Part, entropy: Entropy, site: SiteContext) -> Array:
        """Whole steps of the grid, as int64. Several shares have the distribution of one draw."""
        assert part.grid
        steps = np.rint(np.divide(exact, part.grid, dtype=np.float64)).astype(np.int64)
        if site.stands_for:
            share = _MARGIN * (part.noise / part.grid) ** 2 / (site.peers - part.colluders)
            steps += entropy.skellam(site.stands_for * share, part.shape)
        return np.asarray(steps)
