"""Answers as one vector of integers, for secure aggregation.

Each value is rounded to a step: a power of two, 2**-44 of its declared range. So whole numbers
stay exact, and a sum over n sites is off by at most n steps.
"""

import math
from collections.abc import Mapping

import numpy as np

from flclassificationdata.rows import Array
from flsuite.classifier import Arrays, Part
from flsuite.privacy.entropy import TAIL
from flsuite.protocol import RefusalError

HALF_RANGE = 2**44  # no encoded value is larger in size


class FixedPoint:
    def __init__(self, layout: Mapping[str, Part], max_rows: int) -> None:
        self.layout, self.max_rows = layout, max_rows
        self.limits: Arrays = {}
        for name, part in layout.items():
            if part.per_row is None:
                raise RefusalError(f"{name} declares no range, so it cannot be added securely")
            limit = np.asarray(part.per_row, np.float64) * max_rows + TAIL * part.noise
            self.limits[name] = np.broadcast_to(limit, part.shape)
        # frexp gives the exponent of the next power of two.
        self.steps = {k: np.ldexp(1 / HALF_RANGE, np.frexp(v)[1]) for k, v in self.limits.items()}

    def encode(self, answer: Arrays) -> Array:
        """Whole numbers, as float64."""
        for name, limit in self.limits.items():
            if not (np.abs(answer[name]) <= limit).all():
                raise RefusalError(
                    f"{name} is outside the range of the secure sum: training has diverged, or the "
                    f"site has more than max_rows = {self.max_rows} rows"
                )
        return np.concatenate([np.rint(answer[k] / step).ravel() for k, step in self.steps.items()])

    def decode(self, total: Array) -> Arrays:
        ends = np.cumsum([math.prod(part.shape) for part in self.layout.values()])
        pieces = np.split(np.rint(total), ends[:-1])
        return {
            name: piece.reshape(step.shape) * step
            for (name, step), piece in zip(self.steps.items(), pieces, strict=True)
        }
