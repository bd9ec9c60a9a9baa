"""The round loop, for every classifier, mode and engine."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from flclassificationdata.seeds import stream
from flsuite.answers import add_up, fault_in
from flsuite.classifier import Part, Question, State, Total
from flsuite.history import History
from flsuite.metering import CpuTimer
from flsuite.plan import Plan
from flsuite.protocol import Exchange, Outcome, Request, RunError, too_few_sites

# A histogram travels every round, so the curves get a coarse AUC and the final score a fine one.
CURVE_BINS = 512
FINAL_BINS = 8192


def federate(
    plan: Plan,
    exchange: Exchange,
    trainers: Sequence[str],
    scorers: Sequence[str],
    history: History,
) -> State:
    """Run all rounds, with one exchange each, and one more that scores the final model.

    A question carries the model of the round before, so sites score that model on arrival and it
    need not travel twice. Central and local training are this loop with one trainer.
    """
    classifier = plan.classifier
    state = first = classifier.start(stream(classifier.settings.seed, "start"))
    needed = classifier.settings.quorum_of(len(trainers))
    for number, step in plan.steps.items():
        start = time.perf_counter()
        question = step.question(state, number)
        layout = step.layout(question)
        requests = _requests(question, trainers, scorers if number > 1 else [], CURVE_BINS)
        outcome = exchange.ask(requests, layout)
        history.add_scores(outcome)
        with CpuTimer() as aggregation:
            present = _sound_trainers(outcome, trainers, layout)
            history.add_absences(number, outcome.failures)
            if len(present) < needed:
                raise too_few_sites(f"round {number} needs {needed}", outcome)
            sums = outcome.total or add_up(
                [outcome.replies[s].answer or {} for s in present], layout
            )
            state = step.update(state, question, Total.of(sums, layout, len(present)))
        if not all(np.isfinite(array).all() for array in state.model.values()):
            raise RunError(f"round {number} gave a model that holds NaN or infinity")
        server_cpu_s = aggregation.seconds + outcome.server_cpu_s
        history.add_step(number, outcome, server_cpu_s, time.perf_counter() - start)

    last = Question(classifier.rounds + 1, state.model)
    closing = exchange.ask(_requests(last, [], scorers, FINAL_BINS), {})
    history.add_absences(last.round, closing.failures)
    if len(closing.replies) < (needed := classifier.settings.quorum_of(len(scorers))):
        raise too_few_sites(f"the final scoring needs {needed}", closing)
    history.add_scores(closing)
    if classifier.rounds == 1 and not first.model:  # a one-shot model travels only now
        history.add_traffic(history.rounds[-1], closing)
    return state


def _requests(
    question: Question, trainers: Sequence[str], scorers: Sequence[str], bins: int
) -> list[Request]:
    return [
        Request(site, question, train=site in trainers, bins=bins if site in scorers else 0)
        for site in dict.fromkeys([*trainers, *scorers])
    ]


def _sound_trainers(
    outcome: Outcome, trainers: Sequence[str], layout: Mapping[str, Part]
) -> list[str]:
    """The trainers whose answers count, in a fixed order. Faulty answers become failures."""
    replied = [site for site in trainers if site in outcome.replies]
    for site in replied if outcome.total is None else ():
        if fault := fault_in(outcome.replies[site].answer or {}, layout):
            outcome.failures[site] = fault
    return [site for site in replied if site not in outcome.failures]
