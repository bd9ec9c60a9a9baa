"""Checks on answers, and their sum."""

from collections.abc import Iterable, Mapping

import numpy as np

from flsuite.classifier import Arrays, Part


def add_up(answers: Iterable[Arrays], layout: Mapping[str, Part]) -> Arrays:
    """The float64 sum, taken in the order given so that it repeats exactly."""
    total = {name: np.zeros(part.shape) for name, part in layout.items()}
    for answer in answers:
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
