"""The outcome that `data.outcome` names."""

from collections.abc import Sequence

from flsuite.outcomes.classes import Classes
from flsuite.outcomes.numbers import Count, Number
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.survival import Survival

_MEASURED = {"number": Number(), "count": Count(), "survival": Survival()}


def outcome_of(kind: str | None, classes: Sequence[str], positive: str | None = None) -> Outcome:
    return _MEASURED.get(kind or "") or Classes(tuple(classes), positive)
