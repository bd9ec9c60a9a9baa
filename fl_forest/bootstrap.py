"""How often each tree draws a row: Poisson(1), as in online bagging (Oza and Russell, 2001).

The draw follows from the row's person or features, not from its site or position. So every round
finds the same sample again, the sites' samples together are that of the pooled rows, and no person
is both in and out of a bag. The label has no part in it, so equal rows keep their class shares.
"""

import numpy as np
from scipy.special import pdtr

from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flsuite.learning.row_hashes import row_hashes

# The distribution's 256 quantiles: one byte of a hash picks one.
_DRAWS = pdtr(np.arange(8), 1).searchsorted((np.arange(256) + 0.5) / 256).astype(np.uint32)
MOST_DRAWS = int(_DRAWS[-1])


class Bootstrap:
    def __init__(self, seed: int, trees: int, x: Array, persons: Array | None = None) -> None:
        """For (rows, width) float32 features."""
        rng = stream(seed, "bootstrap")
        keys = rng.integers(2**64, size=1 + x.shape[1] + trees, dtype=np.uint64) | np.uint64(1)
        for_rows, self._by_tree = np.split(keys, [1 + x.shape[1]])
        self._hashes = row_hashes(x, for_rows, persons)

    def draws(self, trees: slice) -> Array:
        """(trees, rows) uint32."""
        top_bytes = (self._by_tree[trees, None] * self._hashes) >> np.uint64(56)
        return np.asarray(_DRAWS.take(top_bytes.view(np.int64)))
