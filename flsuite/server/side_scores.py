"""The scores of another model than the run's own, on the same held-out rows."""

from collections.abc import Sequence

from flclassificationdata.scores import FINAL_BINS, Tally, scores
from flsuite.classifier import Question
from flsuite.protocol.checks import fault_in_tally
from flsuite.protocol.messages import Exchange, Request
from flsuite.store.records import Absence, RunRecord, Scores

_AT_ONCE = 200  # sites, since each tally is large


def scored_apart(
    exchange: Exchange, question: Question, sites: Sequence[str], record: RunRecord, what: str
) -> tuple[dict[str, Scores], Tally | None]:
    """By each site that the last round names, and over all. Those that fail are absent `what`."""
    assert record.data
    named, classes = record.rounds[-1].sites, len(record.data.classes)
    by_site = {}
    pooled: Tally | None = None
    for start in range(0, len(sites), _AT_ONCE):
        some = sites[start : start + _AT_ONCE]
        outcome = exchange.ask([Request(site, question, False, FINAL_BINS) for site in some], {})
        for site, reply in outcome.replies.items():
            if reply.tally is None:
                continue
            if fault := fault_in_tally(reply.tally, classes, FINAL_BINS):
                outcome.failures[site] = fault
                continue
            pooled = pooled + reply.tally if pooled else reply.tally
            if site in named:
                by_site[site] = Scores(**scores(reply.tally))
        record.absences += [
            Absence(round=question.round, site=site, reason=f"in {what}: {reason}", final=True)
            for site, reason in outcome.failures.items()
        ]
    return by_site, pooled
