"""A site's side of a run: it serves each step that its own plan has, and no other."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

from flclassificationdata.errors import RefusalError, RunError
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Arrays, Rows
from flclassificationdata.seeds import stream
from flsuite.classifier import Answer, Question, Step
from flsuite.data.summary import holding, withheld
from flsuite.learning.column_survey import filled
from flsuite.learning.threshold import is_validation, spares, sparing_none
from flsuite.privacy.plan import Plan, Planned
from flsuite.privacy.total import check_values
from flsuite.protocol.checks import fault_in
from flsuite.protocol.messages import Greeting, Meters, Reply, Request, StepName
from flsuite.resolve import rules
from flsuite.settings import POOLED, Settings
from flsuite.site.answering.batches import NOTHING, Ready
from flsuite.site.answering.scoring import exact_tally
from flsuite.site.answering.training_rows import rows_for, site_context
from flsuite.site.answering.tuning import Tuner
from flsuite.site.answering.usage import Footprint
from flsuite.site.approval.clearance import Clearance, cleared
from flsuite.site.approval.least_counts import count_obstacles
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.units import compare_units
from flsuite.site.ledger.account import Account
from flsuite.site.own_data import experiment_rows
from flsuite.site.received.promotion import keep
from flsuite.system.processes.metering import CpuTimer
from flsuite.system.processes.threads import limit_libraries_to_one

_log = logging.getLogger("flwr")


@dataclass(frozen=True)
class MaskedSum:
    """The sum that an answer goes into. Under SecAgg+ a site cannot know who is in it."""

    sites: int = 0
    roster: str = ""  # a digest of the study, and of those sites and their keys
    entered_whole: bool = False  # in an experiment's ledger, in place of each site's answer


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
        self.sites = self.dataset.held[index::count]
        if settings.mode == "central" and index == 0:
            self.sites = [*self.sites, POOLED]
        self._scratch: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._served = set(self.sites)
        self._footprint = Footprint(policy)
        # One thread a site: results then do not depend on the cores, and CpuTimer sees all work.
        if sibling is None:
            limit_libraries_to_one()

    def greet(self) -> Greeting:
        digest, device = self.account.shared_digest, self.plan.method.device
        greeting = Greeting.of(
            self.settings.model.name, self.sites, data_digest=digest, device=device
        )
        if self.policy.path and self.settings.privacy.noisy_scores:
            mark = self.account.mark if self.clearance else None
            greeting.holding = withheld(self.settings, self.dataset, self.sites[0], mark or None)
        elif self.policy.path:
            greeting.holding = holding(self.settings, self.dataset, self.sites[0], sent=True)
            greeting.dropped = self.dataset.dropped
        return greeting

    def serve(
        self, request: Request, masked: MaskedSum | None = None, ready: Ready = NOTHING
    ) -> Reply:
        """Only the site's own masking code, which has checked the roster, gives `masked`.

        What is `ready` has been worked out for many sites at once, and is not computed again.
        """
        planned = self._checked(request, masked)
        if self.plan.releases and not ready.answer:
            check_values(request.question, self.settings.privacy)
        if planned.name == StepName.TUNING:
            return self._tuner.serve(self._with_own_model(request), planned.bins)
        if self.clearance and planned.name == StepName.UNITS:
            compare_units(self.clearance, request)
        if self.clearance and planned.name == StepName.HAND_OUT:
            keep(self.clearance, self._with_own_model(request))
        meters, counts, answer = Meters(), ready.tally, None
        if planned.bins and counts is None and len(rows := self.dataset.test(request.site)):
            model, classifier = self._with_own_model(request).question.arrays, self.plan.classifier
            counts = exact_tally(classifier, model, request.site, rows, planned.bins, meters)
        if ready.answer and (self.plan.releases or not masked):  # zeros, or the server checks it
            answer, meters.train_loss = ready.answer.arrays, self._told_loss(ready.answer)
        elif planned.step:
            answer = self._answer(request, planned.step, meters, masked, ready)
        if self.policy.path or planned.number >= self.plan.method.rounds:
            self._footprint.fill(meters)  # where sites share a process, its peak can wait
        return Reply(answer, counts, meters)

    def _checked(self, request: Request, masked: MaskedSum | None) -> Planned:
        if request.site not in self._served:
            raise RefusalError(f"this node does not serve {request.site}")
        if self.policy.path and request.digest not in (None, self.account.mark):
            raise RunError("its data has changed since the run began")  # and its app restarted
        planned, secagg = self.plan.find(request), self.settings.secagg
        if planned.step and secagg and masked is None:
            masks = "pairwise masks" if secagg == "pairwise" else "secure aggregation"
            raise RefusalError(f"this run is answered only under {masks}")
        if (chance := self.settings.faults.dropout) and planned.name == StepName.TRAINING:
            lot = stream(self.settings.seed, "dropout", request.site, planned.number)
            if lot.random() < chance:
                raise RunError("dropped out, as faults.dropout asks")
        return planned

    def _with_own_model(self, request: Request) -> Request:
        """For a step that uses the model, where the strategy gives each site its own."""
        site, question = request.site, request.question
        if not self.plan.classifier.is_personal or request.step == StepName.START_SCORING:
            return request
        memory = self.account.ledger(site, request.edition).recall(question.round)
        context = site_context(self.settings, site, question.round, memory)
        model = self.plan.classifier.personal(question.arrays, context)
        return replace(request, question=replace(question, arrays=model))

    @cached_property
    def _tuner(self) -> Tuner:
        reading = self.clearance.examined.reading if self.clearance else None
        return Tuner(self.account, reading)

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

    @cached_property
    def _unsplit(self) -> Dataset:
        return self.dataset.with_all_rows() if self.plan.fitting else self.dataset

    def _rows(self, dataset: Dataset, request: Request) -> Rows:
        """An analysis reads the same rows many times, unless noise has each question draw some."""
        if request.step != StepName.ANALYSIS or self.settings.protects_persons:
            return rows_for(self.settings, dataset, request)
        if "rows" not in (scratch := self._scratch[request.site]):
            scratch["rows"] = rows_for(self.settings, dataset, request)
        return cast(Rows, scratch["rows"])

    def _told_loss(self, answer: Answer) -> float | None:
        """It would show what noise or masks hide."""
        return None if self.settings.privacy.mechanism or self.settings.secagg else answer.loss

    def _answer(
        self, request: Request, step: Step, meters: Meters, masked: MaskedSum | None, ready: Ready
    ) -> Arrays:
        """With noise, it is in the ledger before it is returned."""
        site, question = request.site, request.question
        if self.clearance and not self.settings.privacy.mechanism:
            question = self._as_policy_allows(request)
        dataset = self._unsplit if request.step == StepName.ANALYSIS else self.dataset
        rows = self._rows(dataset, request) if ready.rows is None else ready.rows
        if not (len(rows) or self.settings.privacy.record_level or not self.plan.fitting):
            raise RunError("it has no row to train on: see data.fraction")
        ledger, allowance = None, self.approval.allowance if self.approval else None
        enters = self.plan.releases and ready.rows is None and not (masked and masked.entered_whole)
        if enters or step.remembers:
            ledger = self.account.ledger(site, request.edition, allowance)
        memory = ledger.recall(question.round) if ledger and step.remembers else {}

        def draw() -> Arrays:
            if (answer := ready.answer) is None:
                terms = masked.sites if masked else 0, ready.stands_for
                context = site_context(self.settings, site, question.round, memory, *terms)
                if site == POOLED:
                    context = replace(context, pooled=dataset.training_rows_by_site)
                elif ready.rows is not None:
                    context = replace(context, holds=ready.stands_for)
                if request.step == StepName.ANALYSIS:
                    own, scratch = self.policy.own_results, self._scratch[site]
                    context = replace(context, tells_own=own, scratch=scratch)
                answer = step.respond(question, rows, context)
            meters.train_loss = self._told_loss(answer)
            return answer.arrays

        def sound(arrays: Arrays) -> Arrays:
            """Checked here too, since the server cannot check what is masked."""
            if fault := fault_in(arrays, step.layout(question)):
                raise RunError(fault)
            return arrays

        with CpuTimer() as training:
            if ledger and enters:
                kept = memory if step.remembers else None
                # Stored before it is checked: a fault tells of the noisy value, so it must stay.
                arrays = sound(ledger.answer(question, draw, kept, masked.roster if masked else ""))
            else:
                arrays = sound(draw())
                if ledger and step.remembers:
                    ledger.remember(question.round, memory)
        meters.train_cpu_s = training.seconds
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
    plan = Plan.of(settings, dataset)
    policy.check(settings, dataset, plan.epsilon)
    return Account(settings, plan, dataset, dataset.digest, policy, results)
