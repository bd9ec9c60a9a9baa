"""A run's sums where all rows are at hand: no messages, no ledger, and no site that fails."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from flclassificationdata.rows import Rows
from flsuite.classifier import Classifier, SiteContext, State, Total
from flsuite.privacy.plan import Planned
from flsuite.protocol.checks import add_up, with_names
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
        asked = sites(number)
        answers = [step.respond(question, *site).arrays for site in asked]
        summed = with_names(add_up(answers, layout), layout, [site.name for _, site in asked])
        state = step.update(state, question, Total.of(summed, layout, len(answers)))
    return state
