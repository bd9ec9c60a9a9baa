"""Answers as one vector of integers, for secure aggregation.

Each value is rounded to a step: a power of two, 2**-44 of its declared range for at most a million
rows. So whole numbers stay exact, and a sum over n sites is off by at most n steps. A range for
more rows takes a second word for each value, and keeps the step.
"""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part
from flsuite.privacy.entropy import TAIL
from flsuite.settings import Settings
from flsuite.system.files import bits

HALF_RANGE = 2**44  # no word is larger in size, but for those of a part with a grid
_ONE_WORD_ROWS = 1_000_000
_TWO_WORD_ROWS = 2**63  # more than any site holds


class FixedPoint:
    def __init__(self, layout: Mapping[str, Part], max_rows: int, *, private: bool = False) -> None:
        """In a `private` run, a refusal would be an answer that no noise covers.

        So a count of rows that has no noise gets room for any number, and is not checked. Nor is a
        part with a grid, which holds only a share of the noise: its sum wraps around.
        """
        # The parts with `bits` come first. Only so many bits of their words need to travel.
        layout = dict(sorted(layout.items(), key=lambda item: not item[1].bits))
        self.narrow = sum(math.prod(part.shape) for part in layout.values() if part.bits)
        self._bits = max((part.bits or 0 for part in layout.values()), default=0)
        self.layout, self.max_rows = layout, max_rows
        self.limits: Arrays = {}  # of the parts that are checked
        self.steps: Arrays = {}
        self._words = dict.fromkeys(layout, 1)
        for name, part in layout.items():
            if part.grid or part.bits:
                self.steps[name] = np.asarray(part.grid or 1.0)
                continue
            if part.per_row is None:
                raise RefusalError(f"{name} declares no range, so it cannot be added securely")
            # frexp gives the exponent of the next power of two.
            exponent = np.frexp(_range(part, min(max_rows, _ONE_WORD_ROWS)))[1]
            self.steps[name] = np.ldexp(1 / HALF_RANGE, exponent)
            is_exact_count = np.array_equal(part.per_row, 1) and not part.noise
            if not (private and is_exact_count):
                self.limits[name] = _range(part, min(max_rows, _TWO_WORD_ROWS))
            if max_rows > _ONE_WORD_ROWS or name not in self.limits:
                self._words[name] = 2
        self._sizes = [self._words[name] * math.prod(part.shape) for name, part in layout.items()]
        self.size = sum(self._sizes)

    @classmethod
    def of(cls, layout: Mapping[str, Part], settings: Settings) -> Self:
        return cls(layout, settings.max_rows, private=settings.privacy.mechanism is not None)

    def encode(self, answer: Arrays) -> Array:
        """(size,) int64."""
        for name, limit in self.limits.items():
            if not (np.abs(answer[name]) <= limit).all():
                raise RefusalError(
                    f"{name} is outside the range of the secure sum: training has diverged, or the "
                    f"site has more than max_rows = {self.max_rows} rows"
                )
        words = [word.ravel() for name in self.layout for word in self._split(name, answer[name])]
        return np.concatenate(words, dtype=np.int64, casting="unsafe")

    def decode(self, total: Array) -> Arrays:
        """The float64 sum of the answers, from the sum of their vectors."""
        pieces, sums = np.split(np.rint(total), np.cumsum(self._sizes[:-1], dtype=int)), {}
        for (name, part), piece in zip(self.layout.items(), pieces, strict=True):
            low, *high = piece.reshape(self._words[name], *part.shape)
            if part.bits:
                low = (low + 2 ** (part.bits - 1)) % 2**part.bits - 2 ** (part.bits - 1)
            sums[name] = (low + high[0] * HALF_RANGE if high else low) * self.steps[name]
        return sums

    def pack(self, masked: Array) -> Array:
        """A masked vector as bytes. The low bits of a mask are a mask for the low bits."""
        wide = masked[self.narrow :].astype("<u8").view(np.uint8)
        return np.concatenate([bits.pack(masked[: self.narrow], self._bits), wide])

    def unpack(self, packed: Array) -> Array:
        """As uint64. It is a ValueError if they cannot be what `pack` gave."""
        cut = bits.packed_size(self.narrow, self._bits)
        if packed.dtype != np.uint8 or packed.ndim != 1 or len(packed) <= cut:
            raise ValueError("not a packed vector")
        narrow = bits.unpack(packed[:cut], self.narrow, self._bits).view("<u8")
        return np.concatenate([narrow, packed[cut:].view("<u8")])

    def trimmed(self, words: Array) -> Array:
        """A sum without the bits that did not travel, and so were not unmasked."""
        return np.concatenate([words[: self.narrow] % 2**self._bits, words[self.narrow :]])

    def _split(self, name: str, values: Array) -> list[Array]:
        if width := self.layout[name].bits:
            return [values % 2**width]
        if self.layout[name].grid:
            return [values]
        steps = np.rint(np.asarray(values, np.float64) / self.steps[name])
        if self._words[name] == 1:
            return [steps]
        return [np.fmod(steps, HALF_RANGE), np.fmod(np.trunc(steps / HALF_RANGE), HALF_RANGE)]


def _range(part: Part, rows: int) -> Array:
    return np.asarray(np.asarray(part.per_row, np.float64) * float(rows) + TAIL * part.noise)
