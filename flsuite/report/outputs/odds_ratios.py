"""A fit's odds ratios, as a table with a forest plot in it."""

import math
from dataclasses import dataclass
from functools import cached_property

from flsuite.classifier import Fit
from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import formatting
from flsuite.store.coefficients import Row, rows_of
from flsuite.store.records import RunRecord

_MOST_SITES = 12  # of a local arm
_WHOLE = 0.9  # the share of the intervals that the axis holds; the others get an arrow
# The axis's ticks above 1, from the narrowest.
_TICKS = ((1.05, 1.1), (1.2, 1.5), (1.5, 2), (2, 5), (3, 10), (5, 20), (10, 100))


@dataclass(frozen=True)
class OddsRatios:
    arm: Arm
    run: RunRecord
    fit: Fit

    @property
    def title(self) -> str:
        site = self.run.settings["site"]
        return f"{self.arm.title}, at {formatting.printable(site)}" if site else self.arm.title

    @cached_property
    def rows(self) -> list[Row]:
        """Without the intercept, which is the odds of a row of zeros and no ratio."""
        return rows_of(self.fit)[1:]

    @cached_property
    def ticks(self) -> list[float]:
        """They hold each ratio and most intervals: one rare level must not squeeze the rest."""
        sound = [row for row in self.rows if not row.note and 0 < row.low < row.high < math.inf]
        ends = sorted(max(row.high, 1 / row.low) for row in sound)
        ratios = [max(row.odds_ratio, 1 / row.odds_ratio) for row in sound]
        reach = max([1, *ends[: math.ceil(_WHOLE * len(ends))], *ratios])
        above = next((ticks for ticks in _TICKS if ticks[-1] >= reach), _TICKS[-1])
        return [*(1 / tick for tick in reversed(above)), 1, *above]

    def place(self, ratio: float) -> str:
        """The distance from the left end of the logarithmic axis, in percent."""
        shown = min(max(ratio, self.ticks[0]), self.ticks[-1])
        return f"{50 + 50 * math.log(shown) / math.log(self.ticks[-1]):.1f}%"

    @staticmethod
    def against(row: Row) -> str:
        """The reference level, without the column's name that both share."""
        return row.reference.removeprefix(f"{row.term.partition(' = ')[0]} = ")

    @staticmethod
    def has_estimate(row: Row) -> bool:
        return not math.isnan(row.estimate) and row.note != "separated"

    @staticmethod
    def ratio(value: float) -> str:
        """Near 1, as for a year of age, with two digits of its distance from 1."""
        if math.isinf(value):
            return "∞"
        if 0 < abs(value - 1) < 0.1:
            return f"{value:.{min(1 - math.floor(math.log10(abs(value - 1))), 8)}f}"
        return f"{value:#.3g}".rstrip(".")

    @staticmethod
    def number(value: float) -> str:
        if math.isnan(value):
            return formatting.UNMEASURED
        return f"{value:#.3g}".rstrip(".").replace("-", "\N{MINUS SIGN}")

    @staticmethod
    def p_value(value: float) -> str:
        if math.isnan(value):
            return formatting.UNMEASURED
        return "< 0.001" if value < 0.001 else f"{value:.3f}"


def odds_ratios(arms: list[Arm]) -> list[OddsRatios]:
    """Of each arm's first seed, federated arms first. Seeds share rows, so none are averaged."""
    return [
        OddsRatios(arm, run, run.fit)
        for arm in sorted(arms, key=lambda arm: arm.mode != "federated")
        for run in next(iter(arm.seeds.values()), [])[:_MOST_SITES]
        if run.fit
    ]
