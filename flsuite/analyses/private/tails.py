"""How far out the largest of some sizes lie, and so where to cut them without moving their sum.

Noise hides the last few dozen rows of a tail. So its trend is carried on as a power law, which
reaches further than a normal, an exponential or a log-normal tail does.
"""

import math

import numpy as np

from flclassificationdata.rows import Array
from flsuite.analyses.private.sums import blur, counted

_EDGES = 2.0 ** (np.arange(-16, 49) / 2)
BINS = len(_EDGES) - 1
_STANDS_OUT = 4.0  # standard deviations of the noise
_STANDS_ALONE = 5.5  # likewise, after an empty bin: a false alarm there would widen all intervals
_TREND = 4.0  # it is read between the rows that stand out, and so many times as many
_SLOWEST = 1.2  # of the powers: at 1, a tail has no mean
# What the cuts may take from a sum, beside its whole error and beside its noise. A fifth of the
# error leaves a 95% interval 94.5%.
_OF_ERROR, _OF_NOISE = 0.2, 0.5


def histogram(sizes: Array) -> Array:
    """(lines, BINS), of (lines, rows) sizes whose usual value is near 1. NaN counts nowhere."""
    places = np.searchsorted(_EDGES[1:-1], sizes, side="right")
    return counted(np.where(np.isnan(sizes), -1, places), BINS)


def rows_for_trend(noise: float) -> float:
    """With fewer, a histogram with this noise shows no tail apart from its bulk."""
    return 2 * _TREND * _STANDS_OUT * blur(noise)


class Tail:
    def __init__(self, counts: Array, noise: float) -> None:
        self.least = _STANDS_OUT * blur(noise)
        filled = counts >= min(self.least, counts.max())
        is_sure = counts >= min(_STANDS_ALONE * blur(noise), counts.max())
        last = np.flatnonzero(is_sure | (filled & np.r_[False, filled[:-1]]))[-1]
        self.is_on_scale = bool(last < BINS - 1 and counts.max() >= self.least)
        # Further bins would add more noise than rows.
        self._counts = np.where(np.arange(BINS) <= last + 2, counts, 0)
        beyond = np.r_[np.cumsum(self._counts[::-1])[::-1], 0]
        self._beyond = np.maximum.accumulate(np.maximum(beyond, self.least / 16)[::-1])[::-1]
        self._start = self._seen(self.least)
        rise = math.log(self._start / self._seen(_TREND * self.least))
        self._power = max(math.log(_TREND) / max(rise, 0.01), _SLOWEST)

    def passed_by(self, rows: float) -> float:
        """The size that so many rows exceed."""
        if rows >= self.least:
            return self._seen(rows)
        return float(self._start * (self.least / rows) ** (1 / self._power))

    def cut(self, noise: float, variance: float) -> float:
        """The least size at which cutting is harmless, even if all cuts pull one way.

        The sum has `noise` times the cut as its noise, and this `variance` from sampling.
        """
        cuts = self._start * 2 ** np.arange(0, 12, 1 / 16)
        lost = self.least * (self._start / cuts) ** self._power * cuts / (self._power - 1)
        errors = np.sqrt(variance + (noise * cuts) ** 2)
        harmless = lost <= np.minimum(_OF_ERROR * errors, _OF_NOISE * noise * cuts)
        return float(cuts[harmless.argmax() if harmless.any() else -1])

    def squares_between(self, low: float, high: float) -> float:
        """What the squared sizes lose, if they are cut at `low` in place of `high`."""
        sizes = np.geomspace(low, high, 33)
        rows = self.least * (self._start / sizes) ** self._power
        return float((rows[1:] + rows[:-1]) / 2 @ np.diff(sizes**2))

    @property
    def squares(self) -> float:
        """Roughly the sum of the squared sizes."""
        kept = np.where(self._counts >= self.least, self._counts, 0)
        return float(kept @ (_EDGES[1:] * _EDGES[:-1]))

    def _seen(self, rows: float) -> float:
        last = np.flatnonzero(self._beyond >= min(rows, self._beyond[0]))[-1]
        if last == BINS or self._beyond[last] < rows:
            return float(_EDGES[last])
        here, then = np.log(self._beyond[last : last + 2])
        return float(_EDGES[last] * 2 ** ((here - math.log(rows)) / (here - then) / 2))
