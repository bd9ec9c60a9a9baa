"""How many sites and classes a table or plot has room for, and which it shows of more."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from flsuite.report.statistics.arms import Item

MOST_SITES = 100
MOST_CLASSES = 10  # side by side in a table, or in a legend


def largest(sizes: ArrayLike, count: int) -> list[int]:
    """The positions of the `count` largest sizes, in their own order."""
    return sorted(np.argsort(-np.asarray(sizes), kind="stable")[:count].tolist())


def extremes(items: Sequence[Item], value: Callable[[Item], float | None], most: int) -> list[Item]:
    """All items or, of too many, those of the lowest and the highest values. None is the lowest."""
    if len(items) <= most:
        return list(items)
    order = sorted(items, key=lambda item: -math.inf if (found := value(item)) is None else found)
    return order[: most // 2] + order[-most // 2 :]
