"""Which arms share a plot."""

import itertools
import math

from flsuite.report.charts import MOST_LINES
from flsuite.report.statistics.arms import Arm, Item
from flsuite.report.statistics.comparisons import families


def panels(arms: list[Item]) -> list[list[Item]]:
    """The arms, cut evenly into groups small enough for one plot or one printed table."""
    count = math.ceil(len(arms) / MOST_LINES)
    return [arms[i * len(arms) // count : (i + 1) * len(arms) // count] for i in range(count)]


def epsilon_panels(arms: list[Arm]) -> list[list[Arm]]:
    """A few families of private arms for each plot, then all arms without privacy."""
    plain = [arm for arm in arms if not arm.privacy]
    kin = families(arm for arm in arms if arm.privacy)
    return [[*itertools.chain(*panel), *plain] for panel in panels(kin)]


def has_curve(arm: Arm, score: str = "f1") -> bool:
    return len(arm.curve(score)) > 1
