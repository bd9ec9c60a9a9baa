"""How many sites and classes a table or plot has room for, and which it shows of more."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

MOST_SITES = 100
MOST_CLASSES = 10  # side by side in a table, or in a legend


def largest(sizes: ArrayLike, count: int) -> list[int]:
    """The positions of the `count` largest sizes, in their own order."""
    return sorted(np.argsort(-np.asarray(sizes), kind="stable")[:count].tolist())


def sites_shown(values: Sequence[float | None], most: int = MOST_SITES) -> list[int]:
    """The positions of all sites or, of too many, those of the lowest and the highest values.

    Sites without a value count as the lowest.
    """
    if len(values) <= most:
        return list(range(len(values)))
    order = sorted(range(len(values)), key=lambda k: (values[k] is not None, values[k] or 0))
    return order[: most // 2] + order[-most // 2 :]


def sites_note(count: int, ranked_by: str) -> str:
    """What `sites_shown` leaves out of that many sites, if anything."""
    if count <= MOST_SITES:
        return ""
    return (
        f"Of {count:,} sites, the {MOST_SITES // 2} lowest and the {MOST_SITES // 2} highest "
        f"by {ranked_by} are shown."
    )
