"""The loop that fits a model or an analysis, for every classifier, mode and engine."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Arrays
from flsuite.classifier import Question, State
from flsuite.learning.preliminaries import of_gaps, units_question
from flsuite.learning.threshold import spares
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import Replies, StepName, Traffic
from flsuite.server import cohorts
from flsuite.server.asking import Sites
from flsuite.server.backdoor import Backdoor
from flsuite.server.buffering import BufferedRound
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.clock import Clock
from flsuite.server.history import History
from flsuite.system.processes.metering import CpuTimer

# What the sites replied, and if that is enough, what gives the next state.
_Gathered: TypeAlias = tuple[Replies, Callable[[], State] | None]


@dataclass(frozen=True)
class Federation:
    """Central and local training are this same loop, with one trainer."""

    sites: Sites
    history: History
    clock: Clock
    backdoor: Backdoor | None = None

    def fit(self, checkpoint: Checkpoint, first: State) -> State:
        """Take each step that is still open, up to the last round of training."""
        plan, history = self.sites.plan, self.history
        self.sites.check_size("the model", first.model.values())
        done, state = checkpoint.restore(history) or (-math.inf, first)
        outcome = Replies()
        for planned in plan.named(StepName.SURVEY, StepName.UNITS, StepName.TRAINING):
            if planned.number <= done or plan.classifier.finished(state):
                continue
            if planned.name == StepName.UNITS:
                state = self._compare_units(planned, state)
                continue
            advanced, outcome = self._advance(planned, state)
            state = advanced or state
            if self.backdoor and advanced and planned.name == StepName.TRAINING:
                state = self.backdoor.after_round(state, history.rounds[-1])
            # A run that has achieved nothing starts afresh, unless the sites cannot.
            if advanced or history.rounds or plan.binds_sites:
                checkpoint.save(planned.number, state, history)
        if history.unanswered or not history.rounds:
            raise self.sites.too_few(self._all_skipped(), outcome)
        return state

    def validated(self, state: State) -> State:
        """If too few sites count their validation rows, the threshold stays the classes' shares."""
        for planned in self.sites.plan.named(StepName.VALIDATION) if spares(state.model) else ():
            state = self._advance(planned, state)[0] or state
        return state

    def analysed(self, name: str, model: Arrays) -> tuple[State, int]:
        """An analysis's final state, and its exchanges. A run that is resumed begins it anew."""
        plan, state, exchanges = self.sites.plan, State(of_gaps(model)), 0
        for planned in plan.analysing[name]:
            if not plan.method.analyses[name].finished(state):
                state, exchanges = self._advance(planned, state)[0] or state, exchanges + 1
        return state, exchanges

    def _advance(self, planned: Planned, state: State) -> tuple[State | None, Replies]:
        """One sum, and the state after it: none if the run may go on without it."""
        start, sites, history = time.perf_counter(), self.sites, self.history
        name, number = planned.name, planned.number
        is_buffered = name == StepName.TRAINING and sites.settings.buffered
        outcome, update = (self._buffered if is_buffered else self._together)(planned, state)
        with CpuTimer() as aggregation:
            advanced = update() if update else None
        cpu_s, wall_s = aggregation.seconds + outcome.server_cpu_s, time.perf_counter() - start
        if name in (StepName.SURVEY, StepName.TRAINING) or not sites.plan.fitting:
            history.add_exchange(number, outcome, cpu_s, wall_s, skipped=advanced is None)
        else:  # it comes after the last round, which has neither its traffic nor its absences
            history.add_exchange(number, replace(outcome, failures={}), cpu_s, wall_s, skipped=True)

        if advanced is None:
            if not (name == StepName.VALIDATION or sites.may_skip(planned, outcome)):
                raise sites.no_sum(planned, outcome)
        elif not all(np.isfinite(array).all() for array in advanced.model.values()):
            raise RunError(f"round {number} gave a model that holds NaN or infinity")
        elif name == StepName.TRAINING:
            history.finish_round(number, sites.plan.classifier.coefficients(advanced.model))
        return advanced, outcome

    def _together(self, planned: Planned, state: State) -> _Gathered:
        """All sites get one question, and the server waits for them."""
        sites, history, (name, number, step, _) = self.sites, self.history, planned
        assert step
        question, drawn = step.question(state, number), sites.trainers
        if name == StepName.TRAINING:
            drawn = cohorts.cohort(sites.settings, drawn, number)
            late = self.clock.late(planned, question, drawn)
            in_time = [site for site in drawn if site not in late]
            scorers = self._scorers_beside(number, state)
            outcome, total, answered = sites.summed(planned, question, in_time, scorers)
            outcome.failures |= late
            history.add_scores(outcome)
            if sites.settings.cohort:
                history.add_cohort(len(drawn), answered)
        else:
            outcome, total, answered = sites.summed(planned, question, drawn)
        history.wait(self.clock.waited(planned, question, drawn, total, answered))
        return outcome, None if total is None else partial(step.update, state, question, total)

    def _buffered(self, planned: Planned, state: State) -> _Gathered:
        """The server steps on the next updates to arrive, whichever model they began at."""
        history = self.history
        self._scorers_beside(planned.number, state)
        buffered = BufferedRound(self.sites, self.clock, planned, state, history.simulated_s)
        is_done = buffered.run()
        history.wait(buffered.now - history.simulated_s)
        if self.sites.settings.cohort:
            history.add_cohort(buffered.asked, buffered.answered)
        return buffered.outcome, buffered.state if is_done else None

    def _scorers_beside(self, number: int, state: State) -> Sequence[str]:
        """Who scores the model of the round before, in this round's exchange.

        Its question carries that model, which so need not travel twice. With cohorts or a
        buffer, a panel scores it here and now instead.
        """
        sites, history, settings = self.sites, self.history, self.sites.settings
        due = history.unscored and history.rounds[-1].round % settings.evaluate_every == 0
        if not (due and (progress := sites.plan.get(StepName.PROGRESS, number))):
            return []
        if not (settings.cohort or settings.buffered):
            return sites.scorers
        panel = cohorts.panel(settings, sites.scorers)
        for batch, scored in enumerate(sites.each(progress, Question(number, state.model), panel)):
            history.add_scores(scored, more=batch > 0)
            if not settings.cohort:  # the round has the traffic that it would with riding scores
                sent = {site: Traffic(own.sent) for site, own in scored.traffic.items()}
                riding = replace(scored, failures={}, traffic=sent)
                history.add_exchange(number, riding, 0, 0, skipped=False)
        return []

    def _compare_units(self, planned: Planned, state: State) -> State:
        """A site whose units differ refuses, which ends the run."""
        question, state = units_question(state, planned.number)

        def count(outcome: Replies, more: bool) -> None:
            traffic = replace(outcome, failures={})
            self.history.add_exchange(planned.number, traffic, 0, 0, skipped=False)

        self.sites.enough(planned, question, self.sites.trainers, count)
        return state

    def _all_skipped(self) -> str:
        need = f"no round had {'an answer' if self.history.rounds else self.sites.needed}"
        if not self.sites.plan.releases:
            return need
        return f"{need}, and its budget is spent: only another seed can ask again"
