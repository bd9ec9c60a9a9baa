"""The round loop, for every classifier, mode and engine."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flclassificationdata.seeds import stream
from flsuite.answers import add_up, fault_in, fault_in_tally
from flsuite.checkpoint import Checkpoint
from flsuite.classifier import Part, Question, State, Step, Total
from flsuite.history import History
from flsuite.metering import CpuTimer
from flsuite.plan import Plan
from flsuite.protocol import Exchange, Outcome, QuorumError, Request, RunError

# A histogram travels every round, so the curves get a coarse AUC and the final score a fine one.
CURVE_BINS = 512
FINAL_BINS = 8192


def federate(
    plan: Plan,
    exchange: Exchange,
    trainers: Sequence[str],
    scorers: Sequence[str],
    history: History,
    checkpoint: Checkpoint,
) -> State:
    """Run all rounds, with one exchange each, and one more that scores the final model.

    A question carries the model of the round before, so sites score that model on arrival and it
    need not travel twice. Central and local training are this loop with one trainer.

    A round without its quorum fails the run; only `fault-tolerant` skips it and goes on.
    """
    classifier, settings = plan.classifier, plan.classifier.settings
    first = classifier.start(stream(settings.seed, "start"))
    done, state = checkpoint.restore(history) or (-math.inf, first)
    outcome = Outcome()
    needed, classes = settings.quorum_of(len(trainers)), len(classifier.schema.classes)
    for number, step in plan.steps.items():
        if number <= done:
            continue
        start = time.perf_counter()
        question = step.question(state, number)
        layout = step.layout(question)
        requests = _requests(question, trainers, scorers if history.unscored else [], CURVE_BINS)
        outcome = _ask(exchange, requests, layout, classes)
        history.add_scores(outcome)
        with CpuTimer() as aggregation:
            present = _sound_trainers(outcome, trainers, step, layout, settings.secagg)
            if quorate := len(present) >= needed:
                answers = (outcome.replies[site].answer or {} for site in present)
                sums = outcome.total or add_up(answers, layout)
                state = step.update(state, question, Total.of(sums, layout, len(present)))
        server_cpu_s = aggregation.seconds + outcome.server_cpu_s
        wall_s = time.perf_counter() - start
        history.add_exchange(number, outcome, server_cpu_s, wall_s, skipped=not quorate)
        if not all(np.isfinite(array).all() for array in state.model.values()):
            raise RunError(f"round {number} gave a model that holds NaN or infinity")
        if not quorate and (settings.strategy != "fault-tolerant" or number < 1):
            raise QuorumError(f"round {number} needs {needed}", outcome)
        if quorate and number >= 1:
            history.finish_round(number, classifier.coefficients(state.model))
        # A run that has achieved nothing starts afresh, unless it has spent some of its budget.
        if history.rounds or quorate or plan.releases:
            checkpoint.save(number, state, history)
    if not history.rounds:
        spent = ", and its budget is spent: only another seed can ask again" * bool(plan.releases)
        raise QuorumError(f"no round had {needed}{spent}", outcome)

    last = Question(classifier.rounds + 1, state.model)
    closing = _ask(exchange, _requests(last, [], scorers, FINAL_BINS), {}, classes)
    # A one-shot model travels only now.
    history.close(last.round, closing, counts_as_traffic=classifier.rounds == 1 and not first.model)
    if len(closing.replies.keys() - closing.failures.keys()) < (
        needed := settings.quorum_of(len(scorers))
    ):
        raise QuorumError(f"the final scoring needs {needed}", closing)
    return state


def _ask(
    exchange: Exchange, requests: Sequence[Request], layout: Mapping[str, Part], classes: int
) -> Outcome:
    """One exchange, without the scores that cannot be added."""
    outcome = exchange.ask(requests, layout)
    for request in requests:
        reply = outcome.replies.get(request.site)
        if reply and (fault := fault_in_tally(reply.tally, classes, request.bins)):
            outcome.failures[request.site] = fault
            outcome.replies[request.site] = replace(reply, tally=None)
    return outcome


def _requests(
    question: Question, trainers: Sequence[str], scorers: Sequence[str], bins: int
) -> list[Request]:
    return [
        Request(site, question, train=site in trainers, bins=bins if site in scorers else 0)
        for site in dict.fromkeys([*trainers, *scorers])
    ]


def _sound_trainers(
    outcome: Outcome, trainers: Sequence[str], step: Step, layout: Mapping[str, Part], secure: bool
) -> list[str]:
    """The trainers whose answers count, in a fixed order. Faulty answers become failures."""
    replied = [site for site in trainers if site in outcome.replies]
    if secure:
        return [] if outcome.total is None else replied
    for site in replied:
        if (answer := outcome.replies[site].answer) is None:
            outcome.failures[site] = "sent no answer"
        elif fault := fault_in(answer, layout) or step.fault_in(answer):
            outcome.failures[site] = fault
    return [site for site in replied if site not in outcome.failures]
