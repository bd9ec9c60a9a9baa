"""Figures and names as a reader sees them."""

import json
import math
import re
from collections.abc import Callable, Iterable
from decimal import ROUND_CEILING, Context
from typing import Any

from flclassificationdata.names import counted as counted
from flsuite.outcomes.metrics import UNMEASURED as UNMEASURED
from flsuite.outcomes.metrics import Metric
from flsuite.report.statistics.estimates import Estimate
from flsuite.system.user_code import shown

Show = Callable[[float | None], str]

SECONDS: dict[str, float] = {"µs": 1e-6, "ms": 1e-3, "s": 1, "h": 3600}
BYTES: dict[str, float] = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, without the characters that would steer a terminal."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", " ".join(text.split()))


def uncoloured(log: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", log)


def shorten(text: str, width: int) -> str:
    """Cut the middle out, since names of one family tend to differ at the end."""
    text, half = printable(text), (width - 1) // 2
    return text if len(text) <= width else f"{text[:half]}…{text[-half:]}"


def quoted(name: str, width: int = 61) -> str:
    return f"“{shorten(name, width)}”"


def setting(value: Any) -> str:
    return str(shown(value)) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def listed(items: Iterable[str], most: int = 6) -> str:
    names = list(items)
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def count(value: float | None) -> str:
    return UNMEASURED if value is None else f"{value:,.0f}"


def rows(value: float | None, *, withheld: bool) -> str:
    """Where sites withhold their counts, a record has an estimate, or a zero for want of one."""
    if not withheld:
        return count(value)
    return f"about {count(value)}" if value else UNMEASURED


def percent(fraction: float | None) -> str:
    return UNMEASURED if fraction is None else f"{100 * fraction:.2f}"


def rate(fraction: float | None) -> str:
    return UNMEASURED if fraction is None else f"{100 * fraction:.1f}"


def interval(estimate: Estimate | None, show: Callable[[float], str] = percent) -> str:
    if estimate is None:
        return UNMEASURED
    if estimate.bounds:
        return f"{show(estimate.mean)} ({'–'.join(map(show, estimate.bounds))})"
    return show(estimate.mean) + ("" if estimate.margin is None else f" ± {show(estimate.margin)}")


def span(estimate: Estimate | None, metric: Metric) -> str:
    known = estimate and (estimate.bounds or estimate.margin is not None)
    return metric.span(estimate.ends) if estimate and known else UNMEASURED


def change(estimate: Estimate, metric: Metric) -> str:
    if estimate.bounds:
        return f"{metric.signed(estimate.mean)} ({metric.signed_span(estimate.bounds)})"
    margin = "" if estimate.margin is None else f" ± {metric.number(estimate.margin)}"
    return metric.signed(estimate.mean) + margin


def fraction(estimate: Estimate | None, *, margin: bool = True) -> str:
    if estimate and not margin:
        estimate = Estimate(estimate.mean, None)
    return interval(estimate, "{:.3f}".format)


def epsilon(value: float | None) -> str:
    """Three significant digits, or a whole number in the thousands. Always rounded up."""
    if value is None:
        return UNMEASURED
    if 1e3 <= value < 1e6:
        return f"{math.ceil(value):,}"
    rounded = Context(3, ROUND_CEILING).create_decimal(repr(value))
    return f"{float(rounded):{',.4g' if value < 1e3 else '.3g'}}"


def seconds(value: float | None) -> str:
    return _scaled(value, SECONDS) if value != 0 else "0 s"


def microseconds(value: float | None) -> str:
    return seconds(value and value * 1e-6)


def size(value: float | None) -> str:
    return _scaled(value, BYTES)


def megabytes(value: float | None) -> str:
    return size(value and value * 1e6)


def unit_for(value: float, units: dict[str, float]) -> str:
    """The largest that the value fills, once it is rounded to three digits."""
    filled = [unit for unit, step in units.items() if value >= 0.9995 * step]
    return filled[-1] if filled else next(iter(units))


def _scaled(value: float | None, units: dict[str, float]) -> str:
    """Three significant digits."""
    if value is None:
        return UNMEASURED
    unit = unit_for(value, units)
    number = value / units[unit]
    decimals = 0 if unit == "B" else (number < 99.95) + (number < 9.995)
    return f"{number:,.{decimals}f} {unit}"
