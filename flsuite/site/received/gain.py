"""Whether one model beats another on the same held-out rows."""

import numpy as np
from scipy.special import stdtrit

from flclassificationdata.rows import Array
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.site.received.models import DECIMALS, Gain

_RESAMPLES = 400
_FEW = 10  # rows of a class


def gain_of(
    outcome: Outcome,
    joined: Array,
    alone: Array,
    labels: Array,
    persons: Array | None,
    metric: str,
    cuts: tuple[float, float] = (0, 0),
) -> Gain:
    """From both models' log-probabilities and `cuts`, with a paired bootstrap by person.

    The interval covers the draw of the held-out rows, and not of the training rows or any noise.
    """
    sizes = np.unique(labels, return_counts=True)[1]
    bins = FINAL_BINS if metric == "auc" else 1

    def gain_on(rows: Array) -> float:
        models = zip((joined, alone), cuts, strict=True)
        tallies = [outcome.tally(own[rows], labels[rows], bins, cut) for own, cut in models]
        new, old = (outcome.value(own, metric) for own in outcome.scores_of_each(tallies))
        return np.nan if new is None or old is None else outcome.metrics[metric].gain(new, old)

    rows = np.arange(len(labels))
    units = np.unique(rows if persons is None else persons, return_inverse=True)[1]
    count, rng = units.max() + 1, np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    error = float(np.nanstd([gain_on(rows.repeat(draw[units])) for draw in draws]))
    # Few rows may agree by luck, so the error is at least what one of them is worth.
    if sizes.min() < _FEW or count < 2 * _FEW or not error:
        error = max(error, 1 / min(count, sizes.min() if metric in ("auc", "f1_macro") else count))
    gain = gain_on(rows)
    margin = float(stdtrit(max(count - 1, 1), 0.975)) * error
    unclear = abs(gain) <= margin or round(gain, DECIMALS) == 0
    return Gain(
        metric=metric,
        gain=gain,
        low=max(gain - margin, -1),
        high=min(gain + margin, 1),
        verdict="cannot tell" if unclear else "gains" if gain > 0 else "loses",
    )
