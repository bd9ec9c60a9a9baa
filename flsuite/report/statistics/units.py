"""A metric in the outcome's unit, whose figures all have the same decimals."""

import math
from dataclasses import dataclass

from flsuite.outcomes.metrics import UNMEASURED, Metric

_DIGITS = 4  # of the typical score
_PLAIN = range(-3, 7)  # powers of ten. Beyond them, a row of such figures would not fit a screen


@dataclass(frozen=True)
class InUnit(Metric):
    typical: float = 1

    def number(self, value: float | None) -> str:
        """A gain is then as short as the scores beside it, and a slight one looks slight."""
        if value is None:
            return UNMEASURED
        if (power := math.floor(math.log10(self.typical))) in _PLAIN:
            return f"{value:z.{max(_DIGITS - 1 - power, 0)}f}"
        return f"{value / 10.0**power:z.{_DIGITS - 1}f}e{power}"

    def signed(self, value: float) -> str:
        return super().signed(value).replace("e\N{MINUS SIGN}", "e-")


def in_unit(metric: Metric, typical: float | None) -> Metric:
    is_known = metric.has_unit and typical and math.isfinite(typical)
    return InUnit(**vars(metric), typical=typical or 1) if is_known else metric


def size_of(metric: Metric) -> float:
    """What a difference is large or small against."""
    return metric.typical if isinstance(metric, InUnit) else 1
