"""The work that an experiment's sites can share, since one process holds all their rows.

A node still serves each site by itself. It only finds some of the work done.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Rows, pool
from flsuite.classifier import Answer, Question, Step
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.tally import Tally
from flsuite.privacy.noisy_steps import NoisySums
from flsuite.privacy.plan import Plan
from flsuite.protocol.messages import Request, StepName
from flsuite.settings import POOLED
from flsuite.site.answering.training_rows import site_context, training_rows
from flsuite.system.files.sqlite import Journal

_MOST_SITES = 256
_MOST_VALUES = 2**23  # in the training rows of a batch, which is copied a few times


@dataclass(slots=True)
class Ready:
    """What is worked out for one site."""

    stands_for: int = 1  # as in `SiteContext`
    rows: Rows | None = None  # of all sites that it stands for
    answer: Answer | None = None
    tally: Tally | None = None


NOTHING = Ready()


class Batches:
    def __init__(self, plan: Plan, dataset: Dataset) -> None:
        self._plan, self._dataset, self._settings = plan, dataset, plan.settings
        self._rows = dataset.training_rows_by_site
        self._is_small = dataset.training_rows * dataset.schema.width <= _MOST_VALUES
        # A batch copies these rows, so they can serve again. Only noise has a round pick others.
        kept = lru_cache(None if self._is_small else 0)
        self._training = kept(partial(training_rows, self._settings, dataset, number=1))
        self._held_out = kept(dataset.test)

    def suit(self, requests: Sequence[Request]) -> bool:
        """Whether the sites can share any work. Any sum is asked for first."""
        if len(requests) < 2 or requests[0].step in (StepName.TUNING, StepName.ANALYSIS):
            return False
        shares_noise = self._settings.privacy.shared and not self._settings.privacy.repeatable
        return self.together(requests) or (shares_noise and self._step(requests) is not None)

    def together(self, requests: Sequence[Request]) -> bool:
        """Whether one thread does best. Threads share out much arithmetic better."""
        if not self._plan.classifier.responds_together or requests[0].site == POOLED:
            return False
        if (step := self._step(requests)) is None or self._in_lockstep(step):
            return True
        return self._settings.privacy.record_level and self._is_small

    def stand_ins(self, requests: Sequence[Request]) -> list[Ready]:
        """The first of the sites that answer stands for them all.

        Repeatable noise is each site's own, as on every other engine.
        """
        if self._settings.privacy.repeatable or not self._plan.releases:
            return [Ready() for _ in requests]
        answering = [own.site for own in requests if self._plan.find(own).step]
        return [Ready(len(answering) * ([own.site] == answering[:1])) for own in requests]

    def work_out(self, requests: Sequence[Request]) -> Iterator[Ready]:
        """In the order of the requests. One batch is held at a time."""
        step, stand_ins = self._step(requests), deque(self.stand_ins(requests))
        question = requests[0].question
        if isinstance(step, NoisySums) and self._may_pool(requests[0]) and not step.remembers:
            stand_ins = deque(self._pooled(step, requests))
        for batch in self._split(requests):
            ready = {request.site: stand_ins.popleft() for request in batch}
            asked = {request.site: self._plan.find(request) for request in batch}
            with suppress(Exception):  # each site then does the work, and tells of its own error
                if step and self._in_lockstep(step):
                    self._train(step, question, {s: ready[s] for s in asked if asked[s].step})
                for bins in {own.bins for own in asked.values()} - {0}:
                    self._score(
                        question, bins, {s: ready[s] for s in asked if asked[s].bins == bins}
                    )
            yield from ready.values()

    def _step(self, requests: Sequence[Request]) -> Step | None:
        return self._plan.find(requests[0]).step

    def _may_pool(self, request: Request) -> bool:
        """No site's ledger has a pooled answer. The journal keeps it from being shown twice."""
        settings = self._settings
        if settings.privacy.repeatable or settings.faults.dropout or settings.protects_persons:
            return False
        return request.step == StepName.TRAINING and Journal.shared is not None

    def _pooled(self, step: NoisySums, requests: Sequence[Request]) -> list[Ready]:
        """A sum over rows is the same whoever holds them. So the first site answers for all."""
        held = {r.site: self._training(r.site) for r in requests if r.step == StepName.TRAINING}
        parts = step.layout(requests[0].question).items()
        zeros = Answer({k: np.zeros(p.shape, np.int64 if p.grid else np.float32) for k, p in parts})
        others = (Ready(answer=zeros if own.site in held else None) for own in requests[1:])
        return [Ready(len(held), rows=pool([*held.values()])), *others]

    def _in_lockstep(self, step: Step) -> bool:
        return step.responds_together and not (self._plan.binds_sites or step.remembers)

    def _split(self, requests: Sequence[Request]) -> Iterator[Sequence[Request]]:
        start, values = 0, 0
        for end, request in enumerate(requests, 1):
            values += self._rows.get(request.site, 0) * self._dataset.schema.width
            if end in (start + _MOST_SITES, len(requests)) or values >= _MOST_VALUES:
                yield requests[start:end]
                start, values = end, 0

    def _train(self, step: Step, question: Question, sites: dict[str, Ready]) -> None:
        if held := {site: rows for site in sites if len(rows := self._training(site))}:
            contexts = [site_context(self._settings, site, question.round, {}) for site in held]
            answers = step.respond_together(question, [*held.values()], contexts)
            for site, answer in zip(held, answers, strict=True):
                sites[site].answer = answer

    def _score(self, question: Question, bins: int, sites: dict[str, Ready]) -> None:
        held = {site: rows for site in sites if len(rows := self._held_out(site))}
        model = question.arrays
        if not held or self._settings.own_metric or self._plan.classifier.sites_in(model):
            return
        rows, sizes = pool([*held.values()]), [len(own) for own in held.values()]
        predictions = self._plan.classifier.predict(model, rows.x)
        if np.isnan(predictions).any():  # each site finds out for itself whether it is the one
            return
        counts = self._plan.classifier.outcome.tallies(
            predictions, rows.y, sizes, bins, cut_of(model)
        )
        for site, tally in zip(held, counts, strict=True):
            sites[site].tally = tally
