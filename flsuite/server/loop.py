"""The round loop, for every classifier, mode and engine."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array
from flsuite.classifier import Part, Question, State, Step, Total
from flsuite.learning.threshold import spares, validates
from flsuite.outcomes.tally import CURVE_BINS, FINAL_BINS
from flsuite.privacy.plan import Plan
from flsuite.protocol.checks import add_up
from flsuite.protocol.messages import Exchange, QuorumError, Replies, Request
from flsuite.protocol.roster import least_sites
from flsuite.server import cohorts
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.history import History
from flsuite.server.intake import Intake
from flsuite.settings import Settings
from flsuite.system.processes.metering import CpuTimer

_MOST_VALUES = 250_000_000  # of 8 bytes each: a message is a protocol buffer, of at most 2 GiB


@dataclass(frozen=True)
class Federation:
    """Central and local training are this same loop, with one trainer."""

    plan: Plan
    exchange: Exchange
    trainers: Sequence[str]
    scorers: Sequence[str]
    history: History
    on_wait: Callable[[Collection[str]], None] = lambda gone: None

    def federate(
        self, checkpoint: Checkpoint, first: State, finish: Callable[[State], State]
    ) -> State:
        """Ask each question that is still open, then `finish` the model and have it scored."""
        classifier, history = self.plan.classifier, self.history
        self._check_size("the model", first.model.values())
        done, state = checkpoint.restore(history) or (-math.inf, first)
        outcome = Replies()
        for number in filter(lambda number: done < number <= classifier.rounds, self.plan.steps):
            if classifier.finished(state):
                break
            advanced, outcome = self._round(number, state)
            state = advanced or state
            # A run that has achieved nothing starts afresh, unless the sites cannot.
            if advanced or history.rounds or self.plan.binds_sites:
                checkpoint.save(number, state, history)
        if history.unanswered or not history.rounds:
            raise self._too_few(self._all_skipped(), outcome)
        state = self._validated(finish(state))
        if (coefficients := classifier.coefficients(state.model)) is not None:
            history.rounds[-1].coefficients = coefficients.tolist()
        score = self._score_noisily if self._settings.privacy.noisy_scores else self._score_exactly
        score(
            Question(classifier.rounds + 1, state.model), classifier.rounds > 1 or bool(first.model)
        )
        return state

    def _round(self, number: int, state: State) -> tuple[State | None, Replies]:
        """One exchange, and the state after it: none if the round is skipped.

        A question carries the model of the round before, so sites score that model on arrival and
        it need not travel twice. With cohorts, a panel scores it instead.
        """
        start, step, history = time.perf_counter(), self.plan.steps[number], self.history
        question, settings = step.question(state, number), self._settings
        if settings.deployed:
            self._check_size("an answer", step.layout(question).values())
        due = history.unscored and history.rounds[-1].round % settings.evaluate_every == 0
        scorers = self.scorers if due and not settings.privacy.noisy_scores else []
        if scorers and settings.cohort:
            model, panel = Question(number, state.model), cohorts.panel(settings, scorers)
            for batch, scored in enumerate(self._scorings(model, panel, CURVE_BINS)):
                history.add_scores(scored, more=batch > 0)
            scorers = []

        if is_survey := number < 1:
            outcome, total = self._insist(
                step, partial(self._survey, step, question, self.trainers)
            )
        else:
            outcome, total = self._insist(step, partial(self._train, step, question, scorers))
        with CpuTimer() as aggregation:
            advanced = None if total is None else step.update(state, question, total)
        cpu_s, wall_s = aggregation.seconds + outcome.server_cpu_s, time.perf_counter() - start
        history.add_exchange(number, outcome, cpu_s, wall_s, skipped=advanced is None)

        if advanced is None:
            if not self._may_skip(step, outcome):
                raise self._too_few(f"round {number} needs {self._needed}", outcome)
        elif not all(np.isfinite(array).all() for array in advanced.model.values()):
            raise RunError(f"round {number} gave a model that holds NaN or infinity")
        elif not is_survey:
            history.finish_round(number, self.plan.classifier.coefficients(advanced.model))
        return advanced, outcome

    def _validated(self, state: State) -> State:
        """If too few sites count their validation rows, the threshold stays the classes' shares."""
        if not (spares(state.model) and validates(self.plan.classifier)):
            return state
        start, number = time.perf_counter(), self.plan.classifier.rounds + 1
        step = self.plan.steps[number]
        question = step.question(state, number)
        outcome, total = self._insist(step, partial(self._survey, step, question, self.trainers))
        costs, wall_s = replace(outcome, failures={}), time.perf_counter() - start
        self.history.add_exchange(number, costs, outcome.server_cpu_s, wall_s, skipped=True)
        return state if total is None else step.update(state, question, total)

    def _insist(
        self, step: Step, ask: Callable[[], tuple[Replies, Total | None]]
    ) -> tuple[Replies, Total | None]:
        """Real sites that a sum cannot do without are waited for, and all are asked again.

        That costs no budget, since each site repeats the answer in its ledger.
        """
        last_call = time.monotonic() + self._settings.deadline
        while True:
            outcome, total = ask()
            if total or self._may_skip(step, outcome) or not self._returns(outcome, last_call):
                return outcome, total

    def _returns(self, outcome: Replies, last_call: float) -> bool:
        """Whether a site that is gone has come back in time."""
        waits = self.plan.releases or self._settings.secagg == "pairwise"
        if not (waits and self._settings.data.remote and outcome.gone):
            return False
        self.on_wait(outcome.gone)
        try:
            return self.exchange.await_return(outcome.gone, last_call - time.monotonic())
        finally:
            self.on_wait(())

    def _check_size(self, what: str, parts: Iterable[Array | Part]) -> None:
        """Before the question is asked, for which the sites would spend their budget."""
        values = sum(math.prod(part.shape) for part in parts)
        if self._settings.deployed and values > _MOST_VALUES:
            raise RunError(
                f"{what} has {values:,} values, and a deployment carries at most {_MOST_VALUES:,}"
            )

    def _train(
        self, step: Step, question: Question, scorers: Sequence[str]
    ) -> tuple[Replies, Total | None]:
        """The sum of the round's answers, if they make a quorum. A Poisson sample needs none."""
        settings, layout = self._settings, step.layout(question)
        drawn = cohorts.cohort(settings, self.trainers, question.round)
        outcome, answered = self._ask(_requests(question, drawn, scorers, CURVE_BINS), step, layout)
        self.history.add_scores(outcome)
        if settings.cohort:
            self.history.add_cohort(len(drawn), answered)
        if outcome.total is None or (answered < self._quorum and not settings.poisson_cohorts):
            return outcome, None
        return outcome, Total.of(outcome.total, layout, answered)

    def _survey(
        self, step: Step, question: Question, sites: Sequence[str]
    ) -> tuple[Replies, Total | None]:
        """Likewise, of all these sites. They are asked a cohort at a time."""
        layout, whole, total, count = step.layout(question), Replies(), None, 0
        for group in cohorts.surveyed(self._settings, sites):
            outcome, answered = self._ask(_requests(question, group, [], 0), step, layout)
            if (sums := outcome.total) is not None:
                total, count = add_up([total, sums], layout) if total else sums, count + answered
            whole.replies |= outcome.replies
            whole.failures |= outcome.failures
            whole.gone |= outcome.gone
            whole.traffic |= outcome.traffic
            whole.server_cpu_s += outcome.server_cpu_s
        if total is None or count < self._settings.quorum_of(len(sites)):
            return whole, None
        return whole, Total.of(total, layout, count)

    def _score_noisily(self, last: Question, travelled: bool) -> None:
        """One more sum. Only the sites that train have masks."""
        step = self.plan.steps[last.round]
        sites = self.trainers if self._settings.secagg else self.scorers
        outcome, total = self._insist(step, partial(self._survey, step, last, sites))
        self.history.close(last.round, outcome, counts_as_traffic=not travelled)
        if total is None:
            raise self._too_few(f"the final scoring needs {self._needed}", outcome)
        self.history.add_noisy_scores(total)

    def _score_exactly(self, last: Question, travelled: bool) -> None:
        """A model that has not `travelled` in any round has this exchange count as its traffic."""
        asked, last_call = len(self.scorers), time.monotonic() + self._settings.deadline
        needed = asked // 2 + 1 if self._settings.cohort else self._settings.quorum_of(asked)
        while True:
            missed = Replies()
            for batch, outcome in enumerate(self._scorings(last, self.scorers, FINAL_BINS)):
                self.history.close(
                    last.round, outcome, counts_as_traffic=not travelled, more=batch > 0
                )
                missed.failures |= outcome.failures
                missed.gone |= outcome.gone
            if asked - len(missed.failures) >= min(needed, asked):
                return
            if not self._returns(missed, last_call):
                raise self._too_few(f"the final scoring needs {needed}", missed)

    def _scorings(self, model: Question, sites: Sequence[str], bins: int) -> Iterator[Replies]:
        for batch in cohorts.in_batches(self._settings, sites):
            yield self._ask(_requests(model, [], batch, bins), self.plan.classifier, {})[0]

    def _ask(
        self, requests: Sequence[Request], step: Step, layout: Mapping[str, Part]
    ) -> tuple[Replies, int]:
        """One exchange, and how many sound answers its `total` holds."""
        outcome = self.exchange.ask(requests, layout) if requests else Replies()
        intake = Intake(self.plan, step, layout)
        intake.take(requests, outcome)
        return outcome, intake.answered

    def _too_few(self, need: str, outcome: Replies) -> QuorumError:
        if self.history.nameless:
            reasons = Counter(outcome.failures.values()).most_common()
            outcome = Replies(failures={f"{n:,} of them": reason for reason, n in reasons})
        return QuorumError(need, outcome)

    def _may_skip(self, step: Step, outcome: Replies) -> bool:
        """Under pairwise masks one lost site loses a round, so a step that repeats may miss one.

        With too few sites left, every further round would be lost too, and its budget with it.
        """
        settings = self._settings
        pairwise = settings.secagg == "pairwise" and settings.model.takes_gradient_steps(settings)
        numbers = [number for number, own in self.plan.steps.items() if own is step]
        if not all(1 <= number <= self.plan.classifier.rounds for number in numbers):
            return False
        if settings.skips_rounds and (settings.faults.dropout or not self.plan.releases):
            return True
        left = len(self.trainers) - len(outcome.failures)
        enough = settings.faults.dropout or left >= least_sites(settings, len(self.trainers))
        return bool(pairwise and (len(numbers) > 1 or settings.skips_rounds) and enough)

    @property
    def _needed(self) -> str:
        if self._settings.secagg != "pairwise":
            return str(self._quorum)
        return f"at least {self._quorum} and, under pairwise masks, all that it first asked"

    def _all_skipped(self) -> str:
        need = f"no round had {'an answer' if self.history.rounds else self._needed}"
        if not self.plan.releases:
            return need
        return f"{need}, and its budget is spent: only another seed can ask again"

    @property
    def _settings(self) -> Settings:
        return self.plan.classifier.settings

    @property
    def _quorum(self) -> int:
        return self._settings.quorum_of(len(self.trainers))


def _requests(
    question: Question, trainers: Sequence[str], scorers: Sequence[str], bins: int
) -> list[Request]:
    training, scoring = set(trainers), set(scorers)
    return [
        Request(site, question, train=site in training, bins=bins if site in scoring else 0)
        for site in dict.fromkeys([*trainers, *scorers])
    ]
