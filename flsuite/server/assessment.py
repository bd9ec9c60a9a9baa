"""What the final scores say of a model: its curves, and any reason not to use it."""

from flclassificationdata.rows import Array
from flsuite.learning.threshold import Threshold
from flsuite.outcomes.noisy_counts import estimated_curves
from flsuite.outcomes.tally import Tally
from flsuite.store.records import RunRecord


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
    if (positive := data.outcome.positive_in(scores)) is not None:
        data.positive = data.classes[positive]
        if threshold:
            record.threshold = threshold.probability(positive)
            record.threshold_rows = threshold.rows
    if tally is not None:
        record.curves = data.outcome.curves(tally, scores)
    if noisy is not None and positive is not None:
        record.curves = estimated_curves(noisy, positive, threshold.odds if threshold else 0)
    said = [*map(str, record.findings), *record.other_warnings]
    record.warning = "; ".join(each.rstrip(".") for each in said) or None
