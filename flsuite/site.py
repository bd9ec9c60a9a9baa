"""A site's side of a run: it scores the model that it is sent, then answers the question."""

import math
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from flclassificationdata.dataset import Dataset
from flclassificationdata.prepare import prepare
from flclassificationdata.rows import Rows, pool
from flclassificationdata.scores import Tally, tally
from flclassificationdata.seeds import stream
from flsuite.answers import fault_in
from flsuite.audit.canaries import plant
from flsuite.classifier import Arrays, Part, Question, family
from flsuite.identity import code_version, run_name
from flsuite.metering import CpuTimer, peak_rss_mb
from flsuite.plan import Plan
from flsuite.privacy.ledger import Budget, Ledger
from flsuite.privacy.policy import Policy
from flsuite.protocol import POOLED, Greeting, Meters, RefusalError, Reply, Request, RunError
from flsuite.settings import Settings

_SPLIT_KEYS = {"name", "split", "test_fraction", "validation", "clients", "partition", "alpha"}


def load_dataset(settings: Settings, progress: Callable[[str], None] = lambda _: None) -> Dataset:
    """The run's data, in the form that its classifier reads."""
    kind = family(settings.model.name)
    dataset = prepare(settings.data, settings.seed, sequences=kind.sequences, progress=progress)
    return kind.refine(settings, dataset, progress) if kind.refine else dataset


def contributors(settings: Settings, dataset: Dataset) -> list[str]:
    """The sites whose training rows go into the model."""
    return [settings.site] if settings.site else dataset.trainers


class Node:
    """Serves the sites of one Flower node.

    A simulation may have fewer nodes than the data has sites, so node `index` of `count` stands
    in for every `count`-th site. The first node also stands in for the pooled site.
    """

    def __init__(
        self, settings: Settings, index: int, count: int, policy: Policy, results: Path
    ) -> None:
        self.settings, self.policy = settings, policy
        self.dataset = load_dataset(settings)
        self.classifier = family(settings.model.name).build(settings, self.dataset.schema)
        self.plan = Plan(self.classifier)
        self.sites = self.dataset.sites[index::count]
        if settings.mode == "central" and index == 0:
            self.sites = [*self.sites, POOLED]
        self._results = results
        self._check_policy()
        # One thread a site: results then do not depend on the cores, and CpuTimer sees all work.
        threadpool_limits(1)

    def greet(self) -> Greeting:
        return Greeting(
            code=code_version(self.settings.model.name),
            data_digest=self.dataset.digest,
            device=self.classifier.device,
            sites=self.sites,
        )

    def layout(self, question: Question) -> dict[str, Part]:
        return self.plan.steps[question.round].layout(question)

    def serve(self, request: Request) -> Reply:
        if request.site not in self.sites:
            raise RefusalError(f"this node does not serve {request.site}")
        if self._drops_out(request):
            raise RunError("dropped out, as faults.dropout asks")
        if request.bins and self.policy.lifetime:
            self._ledger(request.site).open()  # before any score on this split leaves the site
        meters = Meters()
        counts = self._score(request, meters) if request.bins else None
        answer = self._answer(request.site, request.question, meters) if request.train else None
        if request.question.round >= self.classifier.rounds:  # a high-water mark can wait
            meters.process, meters.process_peak_mb = os.getpid(), peak_rss_mb()
        return Reply(answer, counts, meters)

    def _drops_out(self, request: Request) -> bool:
        chance, number = self.settings.faults.dropout, request.question.round
        if not chance or not request.train or number < 1:
            return False
        return stream(self.settings.seed, "dropout", request.site, number).random() < chance

    def _check_policy(self) -> None:
        if self.policy.secagg and not self.settings.secagg:
            raise RefusalError("this site answers only under secure aggregation: set secagg = true")
        pools_rows = self.settings.mode == "central" or self.dataset.learned_from_rows
        unbounded = self.plan.epsilon is None or pools_rows
        if self.policy.lifetime and unbounded:
            raise RefusalError("this site has a lifetime budget, and this run does not keep to one")

    def _score(self, request: Request, meters: Meters) -> Tally:
        rows = self.dataset.test(request.site)
        with CpuTimer() as scoring:
            with CpuTimer() as inference:
                predictions = self.classifier.predict(request.question.arrays, rows.x)
            if np.isnan(predictions).any():
                raise RunError("the model predicts NaN")
            counts = tally(predictions, rows.y, request.bins)
        meters.eval_cpu_s = scoring.seconds
        meters.inference_us = inference.seconds / len(rows) * 1e6
        return counts

    def _answer(self, site: str, question: Question, meters: Meters) -> Arrays:
        rows = self._training_rows(site)
        private = self.settings.privacy.mechanism is not None

        def draw() -> Arrays:
            rng = stream(self.settings.seed, "answer", site, question.round)
            answer = self.plan.steps[question.round].answer(question, rows, rng)
            # Checked here too, since the server cannot check what is masked.
            if fault := fault_in(answer.arrays, self.layout(question)):
                raise RunError(fault)
            if not private and not self.settings.secagg:  # it has neither noise nor a mask
                meters.train_loss = answer.loss
            return answer.arrays

        with CpuTimer() as training:
            arrays = self._ledger(site).answer(question, draw) if self.plan.releases else draw()
        meters.train_cpu_s = training.seconds
        return arrays

    def _ledger(self, site: str) -> Ledger:
        epsilon = self.plan.epsilon
        split = self.settings.model_dump_json(include={"seed": True, "data": _SPLIT_KEYS})
        return Ledger(
            path=self.policy.ledger(self._results, site),
            run=f"{run_name(self.settings, self.dataset.digest)}/{site}",
            rounds=range(min(self.plan.steps), max(self.plan.steps) + 1),
            budget=Budget(math.inf if epsilon is None else epsilon, self.settings.privacy.delta),
            lifetime=self.policy.lifetime,
            split=f"{split} of the data {self.dataset.digest}",
        )

    def _training_rows(self, site: str) -> Rows:
        if site == POOLED:
            return pool([self._training_rows(name) for name in self.dataset.trainers])
        if self.settings.audit:
            return plant(self.dataset, site, self.settings.seed).training_rows()
        return self.dataset.train(site)
