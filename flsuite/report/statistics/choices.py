"""What `tune` chose for an arm. Seeds that hold out different test rows each have a choice."""

from collections import Counter
from typing import Any, Literal

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.store.results import Trial


def choices(arm: Arm) -> list[list[Trial]]:
    """The trials of each."""
    return list(grouped(arm.trials, lambda trial: tuple(trial.seeds)).values())


def trial_count(arm: Arm) -> int:
    """The combinations of values that one choice was made from."""
    return max(map(len, choices(arm)), default=0)


def chosen_values(arm: Arm) -> dict[str, Counter[str]]:
    """By key: how many choices fell on each value, as it is written."""
    found: dict[str, Counter[str]] = {}
    for key, value in (pair for own in arm.trials if own.chosen for pair in own.values.items()):
        found.setdefault(key, Counter())[arm.labels.text(key, value)] += 1
    return found


def edges(arm: Arm) -> dict[tuple[str, Literal["lowest", "highest"]], Any]:
    """The ends of a key's numbers at which at least half of the choices lie."""
    each = choices(arm)
    found = Counter(edge for trials in each for edge in _edges(trials))
    return {(key, end): value for (key, end, value), n in found.items() if 2 * n >= len(each)}


def _edges(trials: list[Trial]) -> list[tuple[str, Literal["lowest", "highest"], Any]]:
    """Not where another value scores as well, nor at 0 or a count of 1, below which is nothing."""
    best = next(trial for trial in trials if trial.chosen)
    found: list[tuple[str, Literal["lowest", "highest"], Any]] = []
    for key, value in best.values.items():
        grid = {own.values[key] for own in trials if type(own.values.get(key)) in (int, float)}
        is_tied = any(own.score == best.score and own.values.get(key) != value for own in trials)
        if type(value) not in (int, float) or len(grid) < 2 or is_tied:
            continue
        is_least = value == 0 or (value == 1 and all(type(own) is int for own in grid))
        if value == max(grid):
            found.append((key, "highest", value))
        elif value == min(grid) and not is_least:
            found.append((key, "lowest", value))
    return found
