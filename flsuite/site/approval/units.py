"""A real site compares its units with the other sites', and stops the run if they plainly differ.

The server may have made the pooled sizes up, to learn from a refusal where the site's rows lie. So
a refusal follows only from what the site has sent already, and takes the approval with it. Without
noise a site also compares only once, since masks would have hidden whose answer is whose.
"""

import logging
from collections.abc import Iterator

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.features.columns import Column
from flclassificationdata.own.checks import is_as_is
from flclassificationdata.own.checks.sites import may_be_childrens_ages
from flclassificationdata.own.site.misfits import Misfits
from flclassificationdata.storage.files import private_folder
from flsuite.classifier import Question
from flsuite.learning.preliminaries import POOLED_SIZES, open_columns
from flsuite.learning.sizes import Apart, apart_by_counts, apart_by_marks
from flsuite.protocol.messages import Request
from flsuite.protocol.roster import digest_of
from flsuite.site.answering.training_rows import training_rows
from flsuite.site.approval import records
from flsuite.site.approval.clearance import Clearance
from flsuite.site.approval.records import Stop, terms_of

STOPPED = (
    "its units differ from the other sites', so the run stops before any fit. Its steward sees "
    "the column, and the line that settles it, with `flsuite deploy review`"
)
COMPARED = "compared"

_log = logging.getLogger("flwr")


def compare_units(clearance: Clearance, request: Request) -> None:
    """Its pooled sizes are the sum of the answers to the run's first survey."""
    found, state = clearance.examined, clearance.policy.state
    assert found.account
    first, survey = next(iter(found.account.plan.steps.items()))
    question, pooled = Question(first, {}), request.question.arrays.get(POOLED_SIZES, np.zeros(0))
    name, part = next(iter(survey.layout(question).items()))
    if pooled.shape != part.shape or pooled.dtype.kind != "f" or not np.isfinite(pooled).all():
        raise RefusalError("the pooled sizes do not fit the study")
    rows = training_rows(found.settings, found.account.dataset, request.site, first)
    exact = survey.without_noise().answer(question, rows, np.random.default_rng(0)).arrays[name]
    if not part.noise:
        rows_digest = found.account.dataset.rows_digest
        key = [clearance.approval.approved, terms_of(found.settings), rows_digest]
        if (done := private_folder(state / COMPARED) / digest_of(key)[:32]).exists():
            return
        _stop_at(list(_stops(clearance, list(map(apart_by_marks, exact, pooled)))), clearance)
        done.touch()
        return

    sites = len(found.account.dataset.trainers)
    ledger = found.account.ledger(request.site, request.edition)
    # A share of the noise does not cover an answer, so nothing that is sent may follow from it.
    if part.grid is None and (sent := ledger.answered(first)):
        noise = part.noise_of_sum(sites - 1)
        pairs = zip(sent[name], pooled, strict=True)
        apart = [apart_by_counts(own, whole, part.noise, noise) for own, whole in pairs]
        _stop_at(list(_stops(clearance, apart)), clearance)
    noise = part.noise_of_sum(sites)
    apart = [
        apart_by_counts(own, whole, 0, noise) for own, whole in zip(exact, pooled, strict=True)
    ]
    for stop in _stops(clearance, apart):
        _log.error(
            "A refusal would tell more than the noise covers, so the run goes on unless you give "
            "`flsuite deploy revoke` for %s. %s",
            clearance.approval.id,
            stop.text,
        )


def _stops(clearance: Clearance, found: list[Apart | None]) -> Iterator[Stop]:
    settings = clearance.examined.settings
    reading = clearance.examined.reading.model_copy(update={"form": None})
    for column, apart in zip(open_columns(settings).values(), found, strict=True):
        mend = reading.mend(column.name)
        if apart is None or mend.as_is or is_as_is(column.name, settings.data.as_is):
            continue
        if not may_be_childrens_ages(column.name, max(apart.own, apart.others)):
            misfits = Misfits(reading)
            misfits.add(column.name, _sentences(column, apart, mend.times), times=0.0)
            yield Stop(column=column.name, mend=mend, text=misfits.listed()[0])


def _sentences(column: Column, apart: Apart, times: float) -> str:
    own, others, factor = (
        f"{float(f'{size:.2g}'):g}"
        for size in (apart.own, apart.others, times * apart.others / apart.own)
    )
    return (
        f"The column '{column.name}' is about {own} here, and about {others} at other sites. If "
        "the sites do differ so, write as-is = true instead of the factor below. If it is another "
        "site that has the wrong unit, approve again once that one has mended it. Otherwise put "
        f"the true factor in place of the 0: the sizes suggest roughly {factor}."
    )


def _stop_at(stops: list[Stop], clearance: Clearance) -> None:
    if stops:
        records.reopen(clearance.policy.state, clearance.approval, stops)
        for stop in stops:
            _log.error("%s", stop.text)
        raise RefusalError(STOPPED)
