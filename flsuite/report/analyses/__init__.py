"""A study of `[[analyses]]`, as its statistician sees it. It is one run, and has no scores."""

from flsuite.store.records import RunRecord
from flsuite.store.results import Results


def record_of(results: Results) -> RunRecord | None:
    """None for a study of models. Of several, as plain `flwr run` leaves them, the latest."""
    records = (entry.record for entry in results.entries if entry.record.analyses_only)
    return max(records, key=lambda record: record.started, default=None)
