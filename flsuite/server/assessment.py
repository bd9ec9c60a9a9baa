"""What the final scores say of a model: its curves, and any reason not to use it."""

import numpy as np

from flclassificationdata.rows import Array
from flclassificationdata.scores import THRESHOLDS, Tally
from flsuite.learning.threshold import Threshold
from flsuite.server.estimates import estimated_curves
from flsuite.store.quality import faults, positive_of
from flsuite.store.records import Curves, Level, RunRecord

_MOST_POINTS = 200  # of a curve, along each axis


def assess(
    record: RunRecord,
    tally: Tally | None,
    noisy: Array | None = None,
    threshold: Threshold | None = None,
) -> None:
    """Fill in the positive class, threshold, curves and warning of a run whose rounds are done."""
    data, scores = record.data, record.rounds[-1].scores
    assert data is not None
    assert scores is not None
    if (positive := positive_of(data, scores)) is not None:
        data.positive = data.classes[positive]
        if threshold:
            record.threshold = threshold.probability(positive)
            record.threshold_rows = threshold.rows
    if tally is not None and tally.levels.size:
        record.curves = _curves(tally, positive)
    if noisy is not None and positive is not None:
        record.curves = estimated_curves(noisy, positive, threshold.odds if threshold else 0)
    said = [record.warning, *data.warnings, *faults(scores, data.classes)]
    said += record.fit.warnings if record.fit else []
    record.warning = "; ".join(each.rstrip(".") for each in said if each) or None


def _curves(tally: Tally, positive: int | None) -> Curves:
    odds = tally.odds.sum(axis=0) if positive is None else tally.odds[positive]
    so_far = np.vstack([[0, 0], odds[:, ::-1].T.cumsum(axis=0)])
    steps = so_far * _MOST_POINTS // np.maximum(so_far[-1], 1)
    moved = np.r_[True, np.diff(steps, axis=0).any(axis=1)]
    levels = [
        Level(
            threshold=threshold,
            negatives=int(negatives),
            positives=int(positives),
            mean_probability=mass / (negatives + positives) if negatives + positives else None,
        )
        for threshold, negatives, positives, mass in zip(
            THRESHOLDS, *tally.levels[positive or 0], strict=True
        )
    ]
    return Curves(roc=list(map(tuple, so_far[moved].tolist())), levels=levels)
