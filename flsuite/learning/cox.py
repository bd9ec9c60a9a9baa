"""Cox's partial likelihood of one stratum, with Efron's method for ties.

A stratum never spans two sites, so its risk sets stay at their site. Sums by event time would
differ from each other by single patients.
"""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.learning.losses import Loss

_LEAST_MARGIN = -600.0  # below the stratum's largest, so that no risk set weighs 0


class Cox(Loss):
    """`y` is (rows, 2): the time, and 1 for an event. The rows are one whole stratum.

    Of d events at one time, Efron takes the share k/d of all d out of the risk set of the k-th.
    """

    def __init__(self, margins: Array, y: Array) -> None:
        self._margins = np.maximum(margins[:, 0] - margins.max(initial=-np.inf), _LEAST_MARGIN)
        self._risks = np.exp(self._margins)
        times, self._slots = np.unique(y[:, 0], return_inverse=True)
        events = np.flatnonzero(y[:, 1])
        self._events = events[np.argsort(self._slots[events], kind="stable")]
        self._at, self._count = self._slots[self._events], len(times)
        self._ties = np.bincount(self._at, minlength=len(times))[self._at]
        self._shares = (np.arange(len(events)) - np.searchsorted(self._at, self._at)) / self._ties
        self.times = times[self._at]  # of the events, in the order that `by_event` arguments have
        self._totals = self._at_risk(self._risks[:, None])
        self._expected = self._accumulated(np.ones_like(self._totals))
        self.gradient = self._expected - y[:, 1:]

    @property
    def value(self) -> float:
        return float(np.log(self._totals).sum() - self._margins[self._events].sum())

    @property
    def curvature(self) -> Array:
        """At least the diagonal of the second derivatives, which are not a diagonal matrix."""
        return self._expected

    @staticmethod
    def bounds(margin: float) -> tuple[float, float, float]:
        """On average over a stratum's rows. 32 is the logarithm of more than any has."""
        return 32 + 2 * margin, 2, 1

    def hessian(self, z: Array, by_event: Array | None = None) -> Array:
        """The covariance of `z` in each event's risk set, summed with these weights."""
        weights = np.ones_like(self._totals) if by_event is None else by_event[:, None]
        means = self._means(z)
        return np.asarray((z * self._accumulated(weights)).T @ z - (means * weights).T @ means)

    def schoenfeld(self, z: Array) -> Array:
        """(events, terms): how each event's row differs from the mean of its risk set."""
        return np.asarray(z[self._events] - self._means(z))

    def row_gradients(self, z: Array) -> Array:
        """(rows, terms): each row's part in the gradient, for a sandwich (Lin and Wei, 1989)."""
        means = self._means(z)
        parts = z * self.gradient - self._accumulated(means)
        parts[self._events] += self._by_time(self._at, means)[self._at] / self._ties[:, None]
        return np.asarray(parts)

    def _means(self, z: Array) -> Array:
        return np.asarray(self._at_risk(z * self._risks[:, None]) / self._totals)

    def _at_risk(self, values: Array) -> Array:
        """(events, any): the rows' values, summed over each event's risk set."""
        later = self._by_time(self._slots, values)[::-1].cumsum(axis=0)[::-1]
        tied = self._by_time(self._at, values[self._events])
        return np.asarray(later[self._at] - self._shares[:, None] * tied[self._at])

    def _accumulated(self, values: Array) -> Array:
        """(rows, any): the events' values, each times the row's share of that risk set."""
        steps = values / self._totals
        sums = self._by_time(self._at, steps).cumsum(axis=0)[self._slots]
        sums[self._events] -= self._by_time(self._at, steps * self._shares[:, None])[self._at]
        return np.asarray(sums * self._risks[:, None])

    def _by_time(self, slots: Array, values: Array) -> Array:
        sums = [np.bincount(slots, column, self._count) for column in values.T]
        return np.array(sums, np.float64).reshape(values.shape[1], self._count).T
