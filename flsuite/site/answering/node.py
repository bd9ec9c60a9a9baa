"""A site's side of a run: it scores the model that it is sent, then answers the question."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from flclassificationdata.errors import RefusalError, RunError
from flclassificationdata.rows import Arrays, Rows
from flclassificationdata.seeds import stream
from flsuite.classifier import Part, Question, family
from flsuite.data.summary import holding, withheld
from flsuite.learning.column_survey import filled
from flsuite.learning.preliminaries import POOLED_SIZES, without_sizes
from flsuite.learning.threshold import is_validation, spares, sparing_none
from flsuite.privacy.plan import Plan
from flsuite.privacy.total import check_values
from flsuite.protocol.checks import fault_in
from flsuite.protocol.messages import Greeting, Meters, Reply, Request
from flsuite.resolve import rules
from flsuite.settings import POOLED, Settings
from flsuite.site.answering.batches import NOTHING, Ready
from flsuite.site.answering.scoring import exact_tally, rows_for_noisy_scores
from flsuite.site.answering.training_rows import site_context, training_rows
from flsuite.site.answering.tuning import Tuner
from flsuite.site.answering.usage import Footprint
from flsuite.site.approval.clearance import Clearance, cleared
from flsuite.site.approval.least_counts import count_obstacles
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.units import compare_units
from flsuite.site.ledger.account import Account
from flsuite.site.own_data import experiment_rows
from flsuite.store.identity import code_version
from flsuite.system.processes.metering import CpuTimer

_log = logging.getLogger("flwr")


@dataclass(frozen=True)
class MaskedSum:
    """The sum under pairwise masks that an answer goes into."""

    sites: int
    roster: str  # a digest of the study, and of those sites and their keys


class Node:
    """Serves the sites of one Flower node.

    A simulation may have fewer nodes than the data has sites, so node `index` of `count` stands
    in for every `count`-th site. The first node also stands in for the pooled site. A deployed
    node is the one site that its configuration names.
    """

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
        self.clearance = clearance_for(settings, policy)
        self.approval = self.clearance.approval if self.clearance else None
        if self.clearance:
            assert self.clearance.examined.account
            self.account = self.clearance.examined.account
        else:
            self.account = _of_experiment(settings, policy, results, sibling)
        self.dataset, self.plan = self.account.dataset, self.account.plan
        self.classifier = self.plan.classifier
        self.sites = self.dataset.held[index::count]
        if settings.mode == "central" and index == 0:
            self.sites = [*self.sites, POOLED]
        self._served, self._results = set(self.sites), results
        self._footprint = Footprint(policy)
        # One thread a site: results then do not depend on the cores, and CpuTimer sees all work.
        if sibling is None:
            threadpool_limits(1)

    def greet(self) -> Greeting:
        greeting = Greeting(
            code=code_version(self.settings.model.name),
            data_digest=self.account.shared_digest,
            device=self.classifier.device,
            sites=self.sites,
        )
        if self.policy.path and self.settings.privacy.noisy_scores:
            mark = self.account.mark if self.clearance else None
            greeting.holding = withheld(self.settings, self.dataset, self.sites[0], mark or None)
        elif self.policy.path:
            greeting.holding = holding(self.settings, self.dataset, self.sites[0], sent=True)
            greeting.dropped = self.dataset.dropped
        return greeting

    def layout(self, question: Question) -> dict[str, Part]:
        return self.plan.steps[question.round].layout(question)

    def serve(
        self, request: Request, masked: MaskedSum | None = None, ready: Ready = NOTHING
    ) -> Reply:
        """Only the site's own masking code, which has checked the roster, gives `masked`.

        What is `ready` has been worked out for many sites at once, and is not computed again.
        """
        self._check(request, masked)
        if self.clearance and request.train and POOLED_SIZES in request.question.arrays:
            sizes, first = request.question.arrays[POOLED_SIZES], min(self.plan.steps)
            compare_units(self.clearance, sizes, self._rows(request.site, first), request.edition)
            request = replace(request, question=without_sizes(request.question))
        if self.clearance and request.train and not self.settings.privacy.mechanism:
            request = replace(request, question=self._as_policy_allows(request))
        if self.settings.personalise and request.question.round == self.classifier.rounds + 2:
            return self._tuner.serve(request)
        if self._drops_out(request):
            raise RunError("dropped out, as faults.dropout asks")
        meters = Meters(eval_cpu_s=ready.eval_cpu_s, inference_us=ready.inference_us)
        counts, answer = ready.tally, None
        if request.bins and counts is None and len(rows := self.dataset.test(request.site)):
            counts = exact_tally(self.classifier, request, rows, meters)
        if request.train:
            answer = self._answer(request, meters, masked, ready)
        if self.policy.path or request.question.round >= self.classifier.rounds:
            self._footprint.fill(meters)  # where sites share a process, its peak can wait
        return Reply(answer, counts, meters)

    def _check(self, request: Request, masked: MaskedSum | None) -> None:
        settings, number = self.settings, request.question.round
        if request.site not in self._served:
            raise RefusalError(f"this node does not serve {request.site}")
        if self.policy.path and request.digest not in (None, self.account.mark):
            raise RunError("its data has changed since the run began")  # and its app restarted
        if request.train and settings.secagg == "pairwise" and masked is None:
            raise RefusalError("this run is answered only under pairwise masks")
        if request.train and number not in self.plan.steps:
            raise RefusalError(f"the run has no round {number}")
        tunes = settings.personalise and number == self.classifier.rounds + 2
        if request.bins and settings.privacy.noisy_scores and not tunes:
            raise RefusalError("this run gives scores only with noise, once, for its final model")
        if self.plan.releases:
            check_values(request.question, settings.privacy)

    @cached_property
    def _tuner(self) -> Tuner:
        reading = self.clearance.examined.reading if self.clearance else None
        return Tuner(self.settings, self.dataset, self.policy, self._results, reading)

    def _as_policy_allows(self, request: Request) -> Question:
        """The least counts hold for the rows as a question has them read, and spared.

        This reads exact counts, so a private run does without it: its ledger would show the change.
        """
        question, blank = request.question, request.question.arrays.get("blank")
        obstacles = partial(count_obstacles, self.settings, self.dataset, self.policy, blank=blank)
        if blank is not None and blank.size and (found := obstacles()):
            _log.error("The run takes 0 for an empty cell, as another site needs. %s", found[0])
            raise RefusalError(
                "taking 0 for an empty cell would show a few of its persons. Its log names the "
                "column: keep its 0 a number with data.as_is, or ask for privacy.epsilon"
            )
        if not spares(question.arrays):
            return question
        rows = self.dataset.train(request.site)
        rows = replace(rows, x=filled(self.dataset.schema, question.arrays, rows.x))
        spared = is_validation(self.settings, rows)
        return sparing_none(question) if obstacles(spared) else question

    def _drops_out(self, request: Request) -> bool:
        chance, number = self.settings.faults.dropout, request.question.round
        if not (chance and request.train and 1 <= number <= self.classifier.rounds):
            return False
        return stream(self.settings.seed, "dropout", request.site, number).random() < chance

    def _rows(self, site: str, number: int) -> Rows:
        if number > self.classifier.rounds and self.settings.privacy.noisy_scores:
            return rows_for_noisy_scores(self.dataset, site)
        return training_rows(self.settings, self.dataset, site, number)

    def _answer(
        self, request: Request, meters: Meters, masked: MaskedSum | None, ready: Ready
    ) -> Arrays:
        site, question = request.site, request.question
        rows, step = ready.rows or self._rows(site, question.round), self.plan.steps[question.round]
        if not (len(rows) or self.settings.privacy.record_level):
            raise RunError("it has no row to train on: see data.fraction")
        ledger, allowance = None, self.approval.allowance if self.approval else None
        if self.plan.binds_sites:
            ledger = self.account.ledger(site, request.edition, allowance)
        memory = ledger.recall(question.round) if ledger and step.remembers else {}

        def draw() -> Arrays:
            context = ready.context or site_context(
                self.settings, site, question.round, memory, masked.sites if masked else 0
            )
            if site == POOLED:
                context = replace(context, pooled=self.dataset.training_rows_by_site)
            answer = ready.answer or step.respond(question, rows, context)
            if not (self.settings.privacy.mechanism or self.settings.secagg):  # they would hide it
                meters.train_loss = answer.loss
            return answer.arrays

        def sound(arrays: Arrays) -> Arrays:
            """Checked here too, since the server cannot check what is masked."""
            if fault := fault_in(arrays, self.layout(question)):
                raise RunError(fault)
            return arrays

        with CpuTimer() as training:
            if ledger and self.plan.releases:
                kept = memory if step.remembers else None
                # Stored before it is checked: a fault tells of the noisy value, so it must stay.
                arrays = sound(ledger.answer(question, draw, kept, masked.roster if masked else ""))
            else:
                arrays = sound(draw())
                if ledger and step.remembers:
                    ledger.remember(question.round, memory)
        meters.train_cpu_s = training.seconds + ready.train_cpu_s
        return arrays


def clearance_for(settings: Settings, policy: Policy) -> Clearance | None:
    """A real site's. The rows of an experiment or a rehearsal are with whoever runs it."""
    if not settings.data.remote:
        return None
    if policy.path is None:
        raise RefusalError("data.remote needs `site` and `path` in each node's configuration")
    clearance = cleared(settings, policy)
    clearance.note_reading()
    return clearance


def _of_experiment(
    settings: Settings, policy: Policy, results: Path, sibling: Node | None
) -> Account:
    if sibling and not (policy.path or sibling.policy.path):
        dataset = sibling.dataset
    else:
        dataset = experiment_rows(settings, policy, results)
        rules.check(settings, settings.data.sites or dataset.sites)  # whatever the server says
    plan = Plan(family(settings.model.name).build(settings, dataset.schema, dataset.trainers))
    policy.check(settings, dataset, plan.epsilon)
    return Account(settings, plan, dataset, dataset.digest, policy, results)
