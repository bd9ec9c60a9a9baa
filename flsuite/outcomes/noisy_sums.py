"""The bounded sums that a private run tells of its errors in a number, and what follows from them.

Noise grows with the most that one row can add, and a public range is far wider than the usual
error. So each distance is cut into tiers, and a far one counts only if it rises above its noise.
"""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes.metrics import OF_NUMBERS, in_any_unit
from flsuite.outcomes.scores import Scores

_TIERS = (3.0, 10.0, np.inf)  # where each ends, in standard deviations of the outcome
# Of the budget, by tier: the errors' sizes and squares, and y less its centre with its square.
_SHARES = np.array([[0.08, 0.35, 0.04, 0.18], [0.02, 0.12, 0.01, 0.05], [0.01, 0.05, 0.01, 0.03]])
_WEIGHTS = np.sqrt(np.append(_SHARES, 1 - _SHARES.sum()))  # the last counts the rows
_POWERS = np.array([1, 2, 1, 2])
_SURE = 3.0  # standard deviations of the noise
_RESAMPLES = 2000
SIZE = len(_WEIGHTS)


@dataclass(frozen=True)
class Tiers:
    centre: float  # these two as the model has them
    spread: float
    width: float  # of the public range

    def summed(self, predicted: Array, y: Array) -> Array:
        """A row adds a vector of length at most 1, whatever the model and these numbers are."""
        with np.errstate(all="ignore"):
            distances = np.column_stack([predicted - y, y - self.centre]).repeat(2, axis=1)
            starts, lengths = self._spans
            parts = (np.abs(distances[:, None]) ** _POWERS - starts) / lengths
            parts = np.clip(np.nan_to_num(parts), 0, 1)
            parts[:, :, 2] *= np.where(y < self.centre, -1, 1)[:, None]
        return np.asarray(np.append(parts.sum(axis=0), len(y)) * _WEIGHTS)

    def scores(self, noisy: Array, noise: float) -> Scores:
        rows, means = self._means(noisy, noise)
        found = {key: float(own) for key, own in _figures(means).items()}
        return Scores.model_validate(found | {"rows": round(rows)})

    def intervals(self, noisy: Array, noise: float) -> dict[str, tuple[float, float]]:
        """95% intervals for the scores on new rows, from the noise and from the draw of the rows.

        A term between 0 and 1 varies at most as a coin does, so they are wide rather than narrow.
        """
        rows, means = self._means(noisy, noise)
        lengths, counts = self._spans[1], self._counts(noisy, noise)
        sums, noises = (
            own[:-1].reshape(_SHARES.shape) for own in (noisy / _WEIGHTS, noise / _WEIGHTS)
        )
        of_rows = np.abs(sums).clip(1, rows)
        errors = np.sqrt((counts * lengths**2 * (noises**2 + of_rows)).sum(axis=0)) / rows
        rng = np.random.default_rng(0)
        draws = means[:, None] + errors[:, None] * rng.normal(size=(len(means), _RESAMPLES))
        draws /= np.maximum(1 + rng.normal(size=_RESAMPLES) * noise / _WEIGHTS[-1] / rows, 0.1)
        draws[3] = np.maximum(draws[3], errors[3] / 10)  # or R² would have no lower end
        figures = _figures(draws)
        return {
            key: tuple(np.quantile(figures[key], [0.025, 0.975]).tolist()) for key in OF_NUMBERS
        }

    def note(self, noisy: Array, noise: float) -> str:
        reach = self._ends[self._counts(noisy, noise)[:, 1]].max()
        unseen = f" The noise hides how far any error goes beyond {in_any_unit(reach)}."
        return (
            "Scores are noisy: they come from sums of the held-out rows' errors, each with noise."
            + unseen * bool(reach < self.width)
        )

    @property
    def _ends(self) -> Array:
        return np.asarray(np.minimum(np.multiply(_TIERS, self.spread), self.width))

    @property
    def _spans(self) -> tuple[Array, Array]:
        """(tiers, 4) each: where a term's tier starts, and its length."""
        ends = np.append(0, self._ends)[:, None] ** _POWERS
        return ends[:-1], np.diff(ends, axis=0)

    def _counts(self, noisy: Array, noise: float) -> Array:
        """(tiers, 4): whether it counts. No row is in a tier unless it fills those before."""
        stands_out = noisy[:-1].reshape(_SHARES.shape)[:, 1::2] > _SURE * noise
        stands_out[0] = True
        return np.asarray(np.logical_and.accumulate(stands_out).repeat(2, axis=1))

    def _means(self, noisy: Array, noise: float) -> tuple[float, Array]:
        sums = noisy / _WEIGHTS
        rows, terms = max(float(sums[-1]), 1), sums[:-1].reshape(_SHARES.shape)
        # An error that noise has cancelled would pass for a perfect score.
        terms[0, [0, 1, 3]] = np.maximum(terms[0], noise / _WEIGHTS[:4] / 2)[[0, 1, 3]]
        counted = terms.clip(-rows, rows) * self._spans[1] * self._counts(noisy, noise)
        return rows, counted.sum(axis=0) / rows


def _figures(means: Array) -> dict[str, Array]:
    """From the four terms' means. The noisy offset may take at most half of the variance."""
    size, error, offset, square = means
    error, square = np.maximum(error, 0), np.maximum(square, np.finfo(np.float32).tiny)
    variance = np.maximum(square - offset**2, square / 2)
    return {
        "rmse": np.sqrt(error),
        "mae": np.maximum(size, 0),
        "r2": 1 - error / variance,
        "spread": np.sqrt(variance),
    }
