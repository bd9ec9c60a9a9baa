"""Whether one model beats another on the same held-out rows."""

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.scores import Scores
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.outcomes.verdicts import gain_on_rows, rows_to_tell, telling_rows, verdict
from flsuite.site.received.models import Gain

_RESAMPLES = 400


def gain_of(
    outcome: Outcome,
    joined: Array,
    alone: Array,
    labels: Array,
    persons: Array | None,
    metric: str,
    cuts: tuple[float, float] = (0, 0),
) -> Gain:
    """From both models' predictions and `cuts`, with a paired bootstrap by person.

    The interval covers the draw of the held-out rows, and not of the training rows or any noise.
    """
    measure, bins = outcome.metrics[metric], FINAL_BINS if metric == "auc" else 1

    def scores_on(rows: Array) -> list[Scores]:
        models = zip((joined, alone), cuts, strict=True)
        tallies = [outcome.tally(own[rows], labels[rows], bins, cut) for own, cut in models]
        return outcome.scores_of_each(tallies)

    def gain_on(rows: Array) -> float:
        new, old = (outcome.value(own, metric) for own in scores_on(rows))
        return np.nan if new is None or old is None else measure.gain(new, old)

    rows = np.arange(len(labels))
    units = np.unique(rows if persons is None else persons, return_inverse=True)[1]
    count, rng = int(units.max()) + 1, np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
    )
    error = float(np.nanstd([gain_on(rows.repeat(draw[units])) for draw in draws]))
    score = outcome.value(own := scores_on(rows)[1], metric) or 0
    telling = min(count, telling_rows(own, measure))
    gain = gain_on_rows(measure, gain_on(rows), error, count, telling, score)
    return Gain(
        metric=metric,
        gain=gain.mean,
        low=gain.ends[0],
        high=gain.ends[1],
        verdict=verdict(gain),
        rows_to_tell=rows_to_tell(gain, len(rows), score),
    )
