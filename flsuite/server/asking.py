"""How the server has one step answered: in batches, by enough sites, and again after a wait."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array
from flsuite.classifier import Part, Question, Step, Total
from flsuite.privacy.plan import Plan, Planned
from flsuite.protocol.checks import add_up
from flsuite.protocol.messages import Exchange, QuorumError, Replies, Request, StepName
from flsuite.protocol.roster import least_sites
from flsuite.server import cohorts
from flsuite.server.intake import Intake
from flsuite.server.questions import Questions
from flsuite.settings import Settings

_MOST_VALUES = 250_000_000  # of 8 bytes each: a message is a protocol buffer, of at most 2 GiB


@dataclass(frozen=True)
class Sites:
    plan: Plan
    exchange: Exchange
    trainers: Sequence[str]
    scorers: Sequence[str]
    nameless: bool = False  # whether an error may not name them
    on_wait: Callable[[Collection[str]], None] = lambda gone: None
    questions: Questions | None = None

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @property
    def quorum(self) -> int:
        return self.settings.quorum_of(len(self.trainers))

    def _ask(
        self, requests: Sequence[Request], layout: Mapping[str, Part], step: Step | None = None
    ) -> tuple[Replies, int]:
        """One exchange, and how many sound answers its `total` holds."""
        outcome = Replies()
        if requests:
            if layout and self.questions:
                self.questions.note(requests[0].question.round, layout)
            outcome = self.exchange.ask(requests, layout)
        intake = Intake(self.plan, step, layout)
        intake.take(requests, outcome)
        return outcome, intake.answered

    def each(self, planned: Planned, question: Question, sites: Sequence[str]) -> Iterator[Replies]:
        """A step that has no sum, a batch of sites at a time."""
        for batch in cohorts.in_batches(self.settings, sites):
            yield self._ask([Request(site, planned.name, question) for site in batch], {})[0]

    def enough(
        self,
        planned: Planned,
        question: Question,
        sites: Sequence[str],
        take: Callable[[Replies, bool], None],
    ) -> None:
        """Likewise, until enough of them reply. `take` is told if a batch adds to an earlier."""
        asked, last_call = len(sites), time.monotonic() + self.settings.deadline
        needed = asked // 2 + 1 if self.settings.cohort else self.settings.quorum_of(asked)
        while True:
            missed = Replies()
            for batch, outcome in enumerate(self.each(planned, question, sites)):
                take(outcome, batch > 0)
                missed.failures |= outcome.failures
                missed.gone |= outcome.gone
            if asked - len(missed.failures) >= min(needed, asked):
                return
            if not self._returns(missed, last_call):
                raise self.too_few(f"{_called(planned)} needs {needed}", missed)

    def summed(
        self,
        planned: Planned,
        question: Question,
        sites: Sequence[str],
        scorers: Sequence[str] = (),
    ) -> tuple[Replies, Total | None, int]:
        """The sum over these sites, if they make a quorum, and how many it holds.

        Real sites that it cannot do without are waited for, and all are asked again. That costs no
        budget, since each site repeats the answer in its ledger.
        """
        assert planned.step
        settings, layout = self.settings, planned.step.layout(question)
        if settings.deployed:
            self.check_size("an answer", layout.values())
        if planned.name == StepName.TRAINING:  # a Poisson sample needs no quorum
            groups, needed = [sites], 0 if settings.poisson_cohorts else self.quorum
        elif planned.name == StepName.ANALYSIS:  # its table is of all rows
            groups, needed = [sites], len(sites)
        else:
            groups, needed = cohorts.surveyed(settings, sites), settings.quorum_of(len(sites))
        last_call = time.monotonic() + settings.deadline
        while True:
            whole, count = Replies(), 0
            for group in groups:
                requests = _requests(planned.name, question, group, scorers)
                outcome, answered = self._ask(requests, layout, planned.step)
                count += answered if outcome.total is not None else 0
                join(whole, outcome, layout)
            if whole.total is not None and count >= needed:
                return whole, Total.of(whole.total, layout, count), count
            if self.may_skip(planned, whole) or not self._returns(whole, last_call):
                return whole, None, answered

    def once(
        self, planned: Planned, question: Question, sites: Sequence[str]
    ) -> tuple[Replies, Total | None, int]:
        """As `summed`, over however many of these sites answer."""
        assert planned.step
        layout, requests = planned.step.layout(question), _requests(planned.name, question, sites)
        outcome, count = self._ask(requests, layout, planned.step)
        return outcome, Total.of(outcome.total, layout, count) if outcome.total else None, count

    def may_skip(self, planned: Planned, outcome: Replies) -> bool:
        """Under pairwise masks one lost site loses a round, so a step that repeats may miss one.

        With too few sites left, every further round would be lost too, and its budget with it.
        """
        settings = self.settings
        if planned.name != StepName.TRAINING:
            return False
        if settings.skips_rounds and (settings.faults.dropout or not self.plan.releases):
            return True
        goes_on = settings.model.takes_gradient_steps(settings) or self.plan.classifier.converges
        pairwise = settings.secagg == "pairwise" and goes_on
        repeats = sum(step is planned.step for step in self.plan.steps.values()) > 1
        left = len(self.trainers) - len(outcome.failures)
        enough = settings.faults.dropout or left >= least_sites(settings, len(self.trainers))
        return bool(pairwise and (repeats or settings.skips_rounds) and enough)

    def check_size(self, what: str, parts: Iterable[Array | Part]) -> None:
        """Before the question is asked, for which the sites would spend their budget."""
        values = sum(math.prod(part.shape) for part in parts)
        if self.settings.deployed and values > _MOST_VALUES:
            raise RunError(
                f"{what} has {values:,} values, and a deployment carries at most {_MOST_VALUES:,}"
            )

    @property
    def needed(self) -> str:
        """For a sum."""
        if self.settings.secagg != "pairwise":
            return str(self.quorum)
        return f"at least {self.quorum} and, under pairwise masks, all that it first asked"

    def no_sum(self, planned: Planned, outcome: Replies) -> QuorumError:
        needed = "every site" if planned.name == StepName.ANALYSIS else self.needed
        return self.too_few(f"{_called(planned)} needs {needed}", outcome)

    def too_few(self, need: str, outcome: Replies) -> QuorumError:
        reasons = [f"{site}: {reason}" for site, reason in outcome.failures.items()]
        if self.nameless:
            counted = Counter(outcome.failures.values()).most_common()
            reasons = [f"{count:,} of them: {reason}" for reason, count in counted]
        return QuorumError(f"too few sites: {need} ({'; '.join(reasons)})")

    def _returns(self, outcome: Replies, last_call: float) -> bool:
        """Whether a site that is gone has come back in time."""
        waits = self.plan.releases or self.plan.analysing or self.settings.secagg == "pairwise"
        if not (waits and self.settings.data.remote and outcome.gone):
            return False
        self.on_wait(outcome.gone)
        try:
            return self.exchange.await_return(outcome.gone, last_call - time.monotonic())
        finally:
            self.on_wait(())


def _requests(
    name: StepName, question: Question, sites: Sequence[str], scorers: Sequence[str] = ()
) -> list[Request]:
    riders, asked = dict.fromkeys(scorers, StepName.PROGRESS), set(sites)
    others = [Request(site, StepName.PROGRESS, question) for site in scorers if site not in asked]
    return [Request(site, name, question, riders.get(site)) for site in sites] + others


def join(whole: Replies, more: Replies, layout: Mapping[str, Part]) -> None:
    """Add the outcome of an exchange with other sites."""
    if more.total is not None:
        whole.total = add_up([whole.total, more.total], layout) if whole.total else more.total
    whole.replies |= more.replies
    whole.failures |= more.failures
    whole.gone |= more.gone
    whole.traffic |= more.traffic
    whole.server_cpu_s += more.server_cpu_s


def _called(planned: Planned) -> str:
    return {
        StepName.SURVEY: "a survey",
        StepName.UNITS: "the comparison of units",
        StepName.TRAINING: f"round {planned.number}",
        StepName.SCORING: "the final scoring",
    }.get(planned.name, f"the {planned.name}")
