"""A run's sums where all rows are at hand: no messages, no ledger, and no site that fails."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from flclassificationdata.rows import Rows
from flsuite.classifier import Classifier, SiteContext, State, Total
from flsuite.privacy.plan import Planned
from flsuite.protocol.checks import add_up
from flsuite.protocol.messages import StepName


def fit_in_place(
    classifier: Classifier[Any],
    sequence: Iterable[Planned],
    state: State,
    sites: Callable[[int], Sequence[tuple[Rows, SiteContext]]],
    *,
    noisy: bool = True,
) -> State:
    """`sites` gives what each site answers from, for a step's number.

    If it is not `noisy`, no noise is drawn, and the server still allows for it.
    """
    for name, number, step, _ in sequence:
        if step is None or (name == StepName.TRAINING and classifier.finished(state)):
            continue
        question = step.question(state, number)
        layout, step = step.layout(question), step if noisy else step.without_noise()
        answers = [step.respond(question, *site).arrays for site in sites(number)]
        total = Total.of(add_up(answers, layout), layout, len(answers))
        state = step.update(state, question, total)
    return state
