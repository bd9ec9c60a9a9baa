"""Estimates as a journal prints them."""

import math

from flsuite.report.wording.formatting import UNMEASURED

MINUS = "\N{MINUS SIGN}"


def ratio(value: float, spread: float) -> str:
    """With two decimals, or two digits of a smaller `spread`, as for a year of age."""
    if not 1e-4 <= value < 10:
        return number(value)
    least = min(value, spread) if spread > 0 else value
    return f"{value:.{min(max(1 - _place(least), 2), 12)}f}"


def number(value: float, scale: float | None = None) -> str:
    """To the place of the third digit of `scale`, by default of its own, and at least to units."""
    if not math.isfinite(value):
        return UNMEASURED if math.isnan(value) else f"{MINUS * (value < 0)}∞"
    size = float(f"{abs(scale or value):.3g}")
    if abs(value) >= 1e9 or 0 < size < 1e-4:
        digits = 2 + (min(max(_place(value) - _place(size), 0), 9) if value else 0)
        return f"{value:z.{digits}e}".replace("-", MINUS)
    return f"{value:z,.{max(2 - _place(size), 0) if size else 0}f}".replace("-", MINUS)


def _place(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def p_value(value: float) -> str:
    if math.isnan(value):
        return UNMEASURED
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def p_is(value: float) -> str:
    return f"p {'= ' * (value >= 0.001)}{p_value(value)}"
