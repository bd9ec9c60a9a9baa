"""The scores of another model than the run's own, on the same held-out rows."""

from collections.abc import Sequence

from flsuite.classifier import Question
from flsuite.outcomes.tally import FINAL_BINS, Tally, added
from flsuite.protocol.messages import Exchange, Request
from flsuite.store.records import Absence, RunRecord, Scores

_AT_ONCE = 200  # sites, since each tally is large


def scored_apart(
    exchange: Exchange, question: Question, sites: Sequence[str], record: RunRecord, what: str
) -> tuple[dict[str, Scores], Tally | None]:
    """By each site that the last round names, and over all. Those that fail are absent `what`."""
    assert record.data
    named, kind = record.rounds[-1].sites, record.data.outcome
    by_site = {}
    pooled: Tally | None = None
    for start in range(0, len(sites), _AT_ONCE):
        some = sites[start : start + _AT_ONCE]
        outcome = exchange.ask([Request(site, question, False, FINAL_BINS) for site in some], {})
        for site, reply in outcome.replies.items():
            if reply.tally is None:
                continue
            if fault := kind.fault_in(reply.tally, FINAL_BINS):
                outcome.failures[site] = fault
                continue
            pooled = added([pooled, reply.tally]) if pooled else reply.tally
            if site in named:
                by_site[site] = kind.scores(reply.tally)
        record.absences += [
            Absence(round=question.round, site=site, reason=f"in {what}: {reason}", final=True)
            for site, reason in outcome.failures.items()
        ]
    return by_site, pooled
