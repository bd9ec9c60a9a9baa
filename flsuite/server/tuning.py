"""`personalise`: after the final scoring, each site tunes the model and scores its own copy."""

from collections.abc import Sequence

from flsuite.classifier import Question
from flsuite.protocol.messages import Exchange
from flsuite.server.side_scores import scored_apart
from flsuite.store.records import RunRecord


def have_tuned(
    exchange: Exchange, question: Question, sites: Sequence[str], record: RunRecord
) -> None:
    """The run's own scores stay those of the joint model, which is saved and has the epsilon."""
    last = record.rounds[-1]
    by_site, pooled = scored_apart(exchange, question, sites, record, "tuning")
    last.tuned = record.data.outcome.scores(pooled) if pooled and record.data else None
    for site, tuned in by_site.items():
        last.sites[site].tuned = tuned
