"""A site's side of a run: it scores the model that it is sent, then answers the question."""

import math
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from flclassificationdata.dataset import Dataset
from flclassificationdata.rows import Rows, pool
from flclassificationdata.scores import Tally, tally
from flclassificationdata.seeds import stream
from flsuite.answers import fault_in
from flsuite.audit.canaries import plant
from flsuite.classifier import Arrays, Part, Question, family
from flsuite.footprint import Footprint
from flsuite.holdings import at_site
from flsuite.identity import code_version, run_name
from flsuite.metering import CpuTimer
from flsuite.overview import holding
from flsuite.plan import Plan
from flsuite.privacy.ledger import Budget, Ledger
from flsuite.privacy.policy import Policy
from flsuite.protocol import POOLED, Greeting, Meters, RefusalError, Reply, Request, RunError
from flsuite.settings import Settings

# The `data` keys that cannot change which rows are held out.
_AFTER_THE_SPLIT = {"sites", "fraction", "features", "buckets", "dimensions", "vectors"}


class Node:
    """Serves the sites of one Flower node.

    A simulation may have fewer nodes than the data has sites, so node `index` of `count` stands
    in for every `count`-th site. The first node also stands in for the pooled site. A deployed
    node is the one site that its configuration names.
    """

    dataset: Dataset
    _shared_digest: str

    def __init__(
        self,
        settings: Settings,
        index: int,
        count: int,
        policy: Policy,
        results: Path,
        sibling: "Node | None" = None,
    ) -> None:
        """A `sibling` serves the same run in this process. An experiment's nodes share its data."""
        self.settings, self.policy = settings, policy
        if sibling and not (policy.path or sibling.policy.path):
            self.dataset, self._shared_digest = sibling.dataset, sibling._shared_digest
        else:
            self.dataset, self._shared_digest = at_site(settings, policy)
        self.classifier = family(settings.model.name).build(settings, self.dataset.schema)
        self.plan = Plan(self.classifier)
        self.sites = self.dataset.held[index::count]
        if settings.mode == "central" and index == 0:
            self.sites = [*self.sites, POOLED]
        self._results = results
        policy.check(settings, self.dataset, self.plan.epsilon)
        self._footprint = Footprint(policy)
        # One thread a site: results then do not depend on the cores, and CpuTimer sees all work.
        threadpool_limits(1)

    def greet(self) -> Greeting:
        greeting = Greeting(
            code=code_version(self.settings.model.name),
            data_digest=self._shared_digest,
            device=self.classifier.device,
            sites=self.sites,
        )
        if self.policy.path:
            greeting.holding = holding(self.settings, self.dataset, self.sites[0], sent=True)
            greeting.dropped = self.dataset.dropped
        return greeting

    def layout(self, question: Question) -> dict[str, Part]:
        return self.plan.steps[question.round].layout(question)

    def serve(self, request: Request) -> Reply:
        if request.site not in self.sites:
            raise RefusalError(f"this node does not serve {request.site}")
        if request.digest not in (None, self.dataset.digest):  # its app has been restarted
            raise RunError("its data has changed since the run began")
        if self._drops_out(request):
            raise RunError("dropped out, as faults.dropout asks")
        if request.bins and self.policy.lifetime:
            self._ledger(request.site).open()  # before any score on this split leaves the site
        meters = Meters()
        counts = self._score(request, meters) if request.bins else None
        answer = self._answer(request.site, request.question, meters) if request.train else None
        if self.policy.path or request.question.round >= self.classifier.rounds:
            self._footprint.fill(meters)  # where sites share a process, its peak can wait
        return Reply(answer, counts, meters)

    def _drops_out(self, request: Request) -> bool:
        chance, number = self.settings.faults.dropout, request.question.round
        if not chance or not request.train or number < 1:
            return False
        return stream(self.settings.seed, "dropout", request.site, number).random() < chance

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
        split = self.settings.data.model_dump_json(exclude=_AFTER_THE_SPLIT, exclude_defaults=True)
        data = f"{self.dataset.digest} {self._shared_digest}"
        run = run_name(self.settings, data, read_files=not self.policy.path)
        rows = self.dataset.digest
        if self.dataset.rows_digest:  # a real site, whose name seeds its split too
            rows = f"{self.dataset.rows_digest} at {site}"
        return Ledger(
            path=self.policy.ledger(self._results, site),
            run=f"{run}/{site}",
            rounds=range(min(self.plan.steps), max(self.plan.steps) + 1),
            budget=Budget(math.inf if epsilon is None else epsilon, self.settings.privacy.delta),
            lifetime=self.policy.lifetime,
            split=f"seed {self.settings.seed} and {split} of the data {rows}",
        )

    def _training_rows(self, site: str) -> Rows:
        if site == POOLED:
            return pool([self._training_rows(name) for name in self.dataset.trainers])
        if self.settings.audit:
            return plant(self.dataset, site, self.settings.seed).training_rows()
        return self.dataset.train(site)
