"""Checks on answers, and their sum."""

from collections.abc import Iterable, Mapping

import numpy as np

from flclassificationdata.rows import Array
from flclassificationdata.scores import Tally
from flsuite.classifier import Arrays, Part


def add_up(answers: Iterable[Arrays], layout: Mapping[str, Part]) -> Arrays:
    """The float64 sum, taken in the order given so that it repeats exactly."""
    total = {name: np.zeros(part.shape) for name, part in layout.items() if not part.stacked}
    stacks: dict[str, list[Array]] = {name: [] for name in layout if name not in total}
    for answer in answers:
        for name in total:
            total[name] += answer[name]
        for name, stack in stacks.items():
            stack.append(answer[name])
    return total | {name: np.concatenate(stack) for name, stack in stacks.items()}


def fault_in(answer: Arrays, layout: Mapping[str, Part]) -> str | None:
    """What keeps an answer from being added, if anything."""
    if answer.keys() != layout.keys():
        return f"answered {sorted(answer)} where {sorted(layout)} was asked"
    for name, part in layout.items():
        shape = (len(np.atleast_1d(answer[name])), *part.shape) if part.stacked else part.shape
        if answer[name].shape != shape:
            return f"answered {name} in shape {answer[name].shape}, not {shape}"
        if not np.isfinite(answer[name]).all():
            return f"answered {name} with NaN or infinity"
    return None


def fault_in_tally(tally: Tally | None, classes: int, bins: int) -> str | None:
    """What keeps a site's scores from being added, if anything. No `bins` asked for none."""
    if tally is None:
        return "sent no scores" if bins else None
    shapes = tally.confusion.shape, tally.odds.shape, tally.loss.shape
    if shapes != ((classes, classes), (classes, 2, bins), (1,)):
        return "sent scores in a wrong shape"
    if not (np.isfinite(tally.loss[0]) and tally.confusion.min() >= 0 and tally.confusion.any()):
        return "sent scores that count no rows"
    return None
