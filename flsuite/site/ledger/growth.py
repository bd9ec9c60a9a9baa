"""A lifetime budget over data that grow: what runs add up to."""

from collections.abc import Iterable
from math import fsum
from typing import NamedTuple


class Period(NamedTuple):
    """The rows that a run reads: `since` <= the day in the column `time` < `before`."""

    time: str
    since: str | None
    before: str | None

    def holds(self, day: str) -> bool:
        return (self.since or "") <= day and not (self.before and self.before <= day)


def most_on_one_row(costs: Iterable[tuple[float, Period | None]]) -> float:
    """A row has one day in each column, and pays for the runs whose periods hold that day.

    That is parallel composition over days (McSherry, 2009). It rests on the periods alone, so no
    refusal tells of a row. A run without a period is paid by all.
    """
    costs = list(costs)
    parts = [cost for cost, period in costs if period is None]
    for time in {period.time for _, period in costs if period}:
        dated = [(cost, period) for cost, period in costs if period and period.time == time]
        days = {period.since or "" for _, period in dated}  # the sum rises only on these
        parts.append(max(fsum(cost for cost, own in dated if own.holds(day)) for day in days))
    return fsum(parts)
