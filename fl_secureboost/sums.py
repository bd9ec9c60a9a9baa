"""Histograms under encryption, with SecureBoost+'s packing (Chen et al., arXiv:2110.10927).

One ciphertext holds all of a row's gradients and Hessians, each in a slot that is wide enough for
its sum over all rows. A partner packs as many sums into one ciphertext as fit.
"""

from dataclasses import dataclass
from functools import reduce

import gmpy2
import numpy as np

from fl_secureboost import paillier
from fl_secureboost.bignums import Big
from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array
from flsuite.learning.newton_trees import PRECISION
from flsuite.system.processes.workers import Cores

# The least work that is worth a worker, in rows or ciphertexts.
_LEAST_ENCRYPTED, _LEAST_ADDED, _LEAST_PACKED = 1000, 500, 4


@dataclass(frozen=True)
class Packing:
    n: Big
    rows: int
    values: int  # in one row

    def __post_init__(self) -> None:
        if not self.sums_in_one:
            raise RefusalError(
                f"{self.values // 2} classes need {self.values * self.slot + 2} bits in one "
                "ciphertext: raise model.key_bits"
            )

    @property
    def slot(self) -> int:
        """Bits, with one for the sign."""
        return PRECISION + self.rows.bit_length() + 1

    @property
    def sums_in_one(self) -> int:
        return int((self.n.bit_length() - 2) // (self.values * self.slot))

    def encrypt(self, p: Big, q: Big, pairs: Array, cores: Cores) -> Array:
        weights = np.array([1 << (self.slot * k) for k in range(self.values)], object)
        messages = (pairs.astype(object) @ weights).tolist()
        tasks = ((p, q, messages[s]) for s in cores.slices(len(messages), _LEAST_ENCRYPTED))
        return np.concatenate(cores.map(paillier.encrypt, tasks))

    def add_into(self, ciphertexts: Array, cells: Array, size: int, cores: Cores) -> Array:
        """As `boosting.add_into`, but encrypted and packed."""
        slices, square = cores.slices(len(cells), _LEAST_ADDED), self.n * self.n
        shares = cores.map(
            paillier.add_into, ((self.n, ciphertexts[s], cells[s], size) for s in slices)
        )
        sums = [reduce(lambda a, b: a * b % square, own) for own in zip(*shares, strict=True)]
        groups = [sums[at : at + self.sums_in_one] for at in range(0, size, self.sums_in_one)]
        slices, bits = cores.slices(len(groups), _LEAST_PACKED), self.values * self.slot
        return np.concatenate(cores.map(paillier.pack, ((self.n, groups[s], bits) for s in slices)))

    def decrypt(self, p: Big, q: Big, packed: Array, size: int, cores: Cores) -> Array:
        """(size, values) int64."""
        tasks = ((p, q, packed[s]) for s in cores.slices(len(packed), _LEAST_PACKED))
        messages = [message for part in cores.map(paillier.decrypt, tasks) for message in part]
        # With half its range added, no slot is negative, so none borrows from the next.
        half = 1 << (self.slot - 1)
        offset = gmpy2.pack([half] * (self.sums_in_one * self.values), self.slot)
        slots = [int(slot) for each in messages for slot in gmpy2.unpack(each + offset, self.slot)]
        return (np.array(slots, np.int64) - half).reshape(-1, self.values)[:size]
