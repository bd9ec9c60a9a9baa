"""How soon, in simulated time, each arm reaches the final score of a baseline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.statistics.comparisons import on_same_splits
from flsuite.settings import ClockSettings
from flsuite.store.records import Round

_OF_SITES = ("clock.slow", "clock.slowdown", "clock.link")  # a deadline is the server's choice


@dataclass(frozen=True)
class Race:
    """The baseline runs one too, as it may have had its final score before its last round."""

    arm: Arm
    baseline: Arm

    @cached_property
    def arrivals(self) -> dict[int, Round | None]:
        """By seed: the first scored round that is as good as the baseline's last, if any is."""
        metric = self.arm.metric

        def first(rounds: list[Round], target: float) -> Round | None:
            scores = ((own, getattr(own.scores, metric.key, None)) for own in rounds)
            good = (own for own, s in scores if s is not None and metric.gain(s, target) >= 0)
            return next(good, None)

        targets = self.baseline.headlines.items()
        seeds = self.arm.seeds
        return {seed: first(seeds[seed][0].rounds, end) for seed, end in targets if seed in seeds}

    @property
    def arrived(self) -> int:
        return sum(map(bool, self.arrivals.values()))

    def until(self, name: str) -> float | None:
        """A sum of `Round`, as the median over seeds. One that never arrives counts as the last."""
        sums = (getattr(own, name, None) for own in self.arrivals.values())
        middle = median([math.inf if own is None else own for own in sums] or [math.inf])
        return middle if middle < math.inf else None

    @property
    def seconds(self) -> float | None:
        return self.until("simulated_s")

    @property
    def speed_up(self) -> float | None:
        theirs = Race(self.baseline, self.baseline).seconds
        return theirs / self.seconds if theirs and self.seconds else None


def races(arms: Iterable[Arm]) -> list[list[Race]]:
    """For each set of arms with the same splits and speeds, of which one `is_timed`.

    The first of each is that of its baseline.
    """
    left, found = list(filter(_has_clock, arms)), []
    while any(map(is_timed, left)):
        same = on_same_splits(left[0], left)
        left = [arm for arm in left if arm not in same]
        for field in grouped(same, lambda arm: tuple(map(arm.settings.get, _OF_SITES))).values():
            if field[1:] and any(map(is_timed, field)):
                baseline = min(field, key=_departures)
                field.sort(key=lambda arm: arm is not baseline)
                found.append([Race(arm, baseline) for arm in field])
    return found


def is_timed(arm: Arm) -> bool:
    """Whether the study has set its clock, or given it asynchronous rounds."""
    is_set = (arm.settings.get(f"clock.{key}", usual) != usual for key, usual in ClockSettings())
    return _has_clock(arm) and (arm.settings["strategy"] == "fedbuff" or any(is_set))


def _has_clock(arm: Arm) -> bool:
    timed = arm.runs and all(run.rounds[-1].simulated_s for run in arm.runs)
    return arm.mode == "federated" and bool(timed and arm.headlines)


def _departures(arm: Arm) -> tuple[bool, ...]:
    """From plain FedAvg, the gravest first: a baseline with a handicap would flatter the rest."""
    keys = ("faults.poison", "privacy.mechanism", "clock.deadline", "compress.bits")
    strategy = arm.settings["strategy"]
    return strategy == "fedbuff", *(bool(arm.settings.get(k)) for k in keys), strategy != "fedavg"
