"""Which arms share a plot."""

import itertools
import math

from flsuite.report.statistics.arms import Arm, Item
from flsuite.report.statistics.comparisons import families
from flsuite.store.records import RunRecord

MOST_LINES = 6


def panels(arms: list[Item]) -> list[list[Item]]:
    """The arms, cut evenly into groups small enough for one plot or one printed table."""
    count = math.ceil(len(arms) / MOST_LINES)
    return [arms[i * len(arms) // count : (i + 1) * len(arms) // count] for i in range(count)]


def epsilon_panels(arms: list[Arm]) -> list[list[Arm]]:
    """A few families of private arms for each plot, then all arms without privacy."""
    plain = [arm for arm in arms if not arm.privacy]
    kin = families(arm for arm in arms if arm.privacy)
    return [[*itertools.chain(*panel), *plain] for panel in panels(kin)]


def round_panels(arms: list[Arm], score: str) -> list[list[Arm]]:
    """Of the arms that have that score in several rounds."""
    return panels([arm for arm in arms if any(_is_curve(run, score) for run in arm.runs)])


def _is_curve(run: RunRecord, score: str) -> bool:
    return any(getattr(entry.scores, score, None) is not None for entry in run.rounds[:-1])


def sweeps_epsilon(arms: list[Arm]) -> bool:
    """Whether a plot against epsilon would have a line."""
    return any(len({arm.epsilon for arm in family}) > 1 for family in families(arms))
