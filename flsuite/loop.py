"""The round loop, for every classifier, mode and engine."""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from flsuite.classifier import Arrays, Classifier, Part, Question, State
from flsuite.history import History
from flsuite.metering import CpuTimer
from flsuite.protocol import Exchange, Outcome, Request, RunError
from flsuite.settings import ModelSettings

# A histogram travels every round, so the curves get a coarse AUC and the final score a fine one.
CURVE_BINS = 512
FINAL_BINS = 8192


def federate(
    classifier: Classifier[ModelSettings],
    state: State,
    exchange: Exchange,
    trainers: Sequence[str],
    scorers: Sequence[str],
    history: History,
) -> State:
    """Run all rounds, with one exchange each, and one more that scores the final model.

    A question carries the model of the round before, so sites score that model on arrival and it
    need not travel twice. Central and local training are this loop with one trainer.
    """
    for number in range(1, classifier.rounds + 1):
        start = time.perf_counter()
        question = classifier.question(state, number)
        outcome = _ask(exchange, question, trainers, scorers if number > 1 else [], CURVE_BINS)
        with CpuTimer() as aggregation:
            answers = {site: outcome.replies[site].answer or {} for site in trainers}
            total = add_up(answers, classifier.layout(question))
            state = classifier.update(state, question, total)
        if any(np.isnan(array).any() for array in state.model.values()):
            raise RunError(f"round {number} gave a model that holds NaN")
        history.add_scores(outcome)
        history.add_round(outcome, aggregation.seconds, time.perf_counter() - start)

    closing = _ask(exchange, Question(classifier.rounds + 1, state.model), [], scorers, FINAL_BINS)
    history.add_scores(closing)
    if not question.arrays:  # a one-shot model travels only now
        history.add_traffic(closing)
    return state


def add_up(answers: Mapping[str, Arrays], layout: Mapping[str, Part]) -> Arrays:
    """The sum of the sites' answers, taken in the order given so that it repeats exactly."""
    total = {name: np.zeros(part.shape) for name, part in layout.items()}
    for site, answer in answers.items():
        if fault := fault_in(answer, layout):
            raise RunError(f"{site} {fault}")
        for name in total:
            total[name] += answer[name]
    return total


def fault_in(answer: Arrays, layout: Mapping[str, Part]) -> str | None:
    """What keeps an answer from being added, if anything."""
    if answer.keys() != layout.keys():
        return f"answered {sorted(answer)} where {sorted(layout)} was asked"
    for name, part in layout.items():
        if answer[name].shape != part.shape:
            return f"answered {name} in shape {answer[name].shape}, not {part.shape}"
        if not np.isfinite(answer[name]).all():
            return f"answered {name} with NaN or infinity"
    return None


def _ask(
    exchange: Exchange,
    question: Question,
    trainers: Sequence[str],
    scorers: Sequence[str],
    bins: int,
) -> Outcome:
    requests = [
        Request(site, question, train=site in trainers, bins=bins if site in scorers else 0)
        for site in dict.fromkeys([*trainers, *scorers])
    ]
    outcome = exchange.ask(requests)
    for site, reason in outcome.failures.items():
        raise RunError(f"{site} failed in round {question.round}: {reason}")
    return outcome
