"""The training and scoring of many of an experiment's sites, worked out at once.

A node still serves each site by itself, with all its checks. It only finds the arithmetic done.
The CPU time of a batch is divided among its sites by their rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Rows, pool
from flsuite.classifier import Answer, Question, SiteContext
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.tally import Tally
from flsuite.privacy.plan import Plan
from flsuite.protocol.messages import Request, StepName
from flsuite.settings import POOLED
from flsuite.site.answering.training_rows import site_context, training_rows
from flsuite.system.processes.metering import CpuTimer

_MOST_SITES = 256
_MOST_VALUES = 2**23  # in the training rows of a batch, which is copied a few times


@dataclass(slots=True)
class Ready:
    """What is worked out for one site."""

    rows: Rows | None = None
    context: SiteContext | None = None
    answer: Answer | None = None
    train_cpu_s: float = 0
    tally: Tally | None = None
    eval_cpu_s: float | None = None
    inference_us: float | None = None


NOTHING = Ready()


class Batches:
    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self._plan, self._classifier, self._dataset = plan, plan.classifier, dataset
        self._settings = plan.classifier.settings
        self._rows = dataset.training_rows_by_site

    def suit(self, requests: Sequence[Request]) -> bool:
        """A site that keeps a ledger answers alone, and the pooled site is one by itself."""
        if self._settings.privacy.noisy_scores or not self._classifier.responds_together:
            return False
        if not requests or requests[0].step == StepName.TUNING:
            return False
        if (step := self._plan.find(requests[0]).step) is None:  # any sum is asked for first
            return True
        pooled = any(request.site == POOLED for request in requests)
        return step.responds_together and not (self._plan.binds_sites or step.remembers or pooled)

    def work_out(self, requests: Sequence[Request]) -> Iterator[Ready]:
        """For requests with one question, in their order. One batch is held at a time."""
        for batch in self._split(requests):
            ready, question = {request.site: Ready() for request in batch}, batch[0].question
            asked = {request.site: self._plan.find(request) for request in batch}
            self._train(question, {site: ready[site] for site, own in asked.items() if own.step})
            for bins in {own.bins for own in asked.values()} - {0}:
                scorers = {site: ready[site] for site, own in asked.items() if own.bins == bins}
                self._score(question, bins, scorers)
            yield from ready.values()

    def _split(self, requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
        start, values = 0, 0
        for end, request in enumerate(requests, 1):
            values += self._rows.get(request.site, 0) * self._dataset.schema.width
            if end in (start + _MOST_SITES, len(requests)) or values >= _MOST_VALUES:
                yield requests[start:end]
                start, values = end, 0

    def _train(self, question: Question, sites: dict[str, Ready]) -> None:
        settings, number = self._settings, question.round
        with CpuTimer() as training:
            held = {site: training_rows(settings, self._dataset, site, number) for site in sites}
            if not (held := {site: rows for site, rows in held.items() if len(rows)}):
                return
            contexts = [site_context(settings, site, number, {}) for site in held]
            answers = self._plan.steps[number].respond_together(
                question, [*held.values()], contexts
            )
        each = training.seconds / sum(map(len, held.values()))
        for (site, rows), context, answer in zip(held.items(), contexts, answers, strict=True):
            own = sites[site]
            own.rows, own.context, own.answer = rows, context, answer
            own.train_cpu_s = each * len(rows)

    def _score(self, question: Question, bins: int, sites: dict[str, Ready]) -> None:
        held = {site: rows for site in sites if len(rows := self._dataset.test(site))}
        if not held or self._classifier.sites_in(question.arrays):
            return
        rows, sizes = pool([*held.values()]), [len(own) for own in held.values()]
        with CpuTimer() as scoring:
            with CpuTimer() as inference:
                predictions = self._classifier.predict(question.arrays, rows.x)
            if np.isnan(predictions).any():  # each site finds out for itself whether it is the one
                return
            cut = cut_of(question.arrays)
            counts = self._classifier.outcome.tallies(predictions, rows.y, sizes, bins, cut)
        for site, size, tally in zip(held, sizes, counts, strict=True):
            own = sites[site]
            own.tally, own.eval_cpu_s = tally, scoring.seconds * size / len(rows)
            own.inference_us = inference.seconds / len(rows) * 1e6
