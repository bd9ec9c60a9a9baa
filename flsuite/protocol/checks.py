"""Checks on answers, and their sum."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import SITE, Part


class RunningSum:
    """In float64. Only a stacked part keeps what each site sent."""

    def __init__(self, layout: Mapping[str, Part]) -> None:
        self._sums = {name: np.zeros(p.shape) for name, p in layout.items() if not p.stacked}
        self._stacks: dict[str, list[Array]] = {name: [] for name, p in layout.items() if p.stacked}

    def add(self, answer: Arrays) -> None:
        for name, total in self._sums.items():
            total += answer[name]
        for name, stack in self._stacks.items():
            stack.append(answer[name])

    def arrays(self) -> Arrays:
        return self._sums | {name: np.concatenate(stack) for name, stack in self._stacks.items()}


def with_names(total: Arrays, layout: Mapping[str, Part], sites: Sequence[str]) -> Arrays:
    """For a strategy that gets each site's update and rows. No site says itself who it is."""
    return total | {SITE: np.array(sites)} if "rows" in layout and layout["rows"].stacked else total


def add_up(answers: Iterable[Arrays], layout: Mapping[str, Part]) -> Arrays:
    """In the order given, so that the sum repeats exactly."""
    total = RunningSum(layout)
    for answer in answers:
        total.add(answer)
    return total.arrays()


def fault_in(answer: Arrays, layout: Mapping[str, Part]) -> str | None:
    """What keeps an answer from being added, if anything."""
    if answer.keys() != layout.keys():
        return f"answered {sorted(answer)} where {sorted(layout)} was asked"
    for name, part in layout.items():
        shape = (len(np.atleast_1d(answer[name])), *part.shape) if part.stacked else part.shape
        if answer[name].shape != shape:
            return f"answered {name} in shape {answer[name].shape}, not {shape}"
        if not _is_finite(answer[name]):
            return f"answered {name} with NaN or infinity"
    return None


def _is_finite(array: Array) -> bool:
    """On a few values, `all` takes several times as long, and thousands of sites are checked."""
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)
