"""A regression in tables and sentences."""

import math
from collections.abc import Iterator
from typing import TypeAlias

from flsuite.outcomes.tables import ChiSquare, Fit, Term
from flsuite.report.analyses import numbers
from flsuite.report.outputs.blocks import Columns, Table
from flsuite.report.wording.formatting import UNMEASURED, counted
from flsuite.store.coefficients import Row, rows_of

Effect: TypeAlias = tuple[Term, Row]

MEASURES = {
    "linear": "Difference",
    "logistic": "Odds ratio",
    "poisson": "Rate ratio",
    "cox": "Hazard ratio",
}


def has_intercept(fit: Fit) -> bool:
    return fit.model != "cox" and any(term.name == "intercept" for term in fit.terms[:1])


def effects(fit: Fit) -> list[Effect]:
    """Without the intercept, unless that is all."""
    pairs = list(zip(fit.terms, rows_of(fit), strict=True))
    return pairs[has_intercept(fit) :] or pairs


def on_its_scale(fit: Fit, row: Row) -> tuple[float, float, float]:
    """The difference or the ratio, and the ends of its interval."""
    return (row.estimate, row.low, row.high) if fit.model == "linear" else row.ratios


def printed(fit: Fit, row: Row) -> tuple[str, str]:
    """Those, as the estimate and the interval. A difference has the digits that it is known to."""
    value, low, high = on_its_scale(fit, row)
    spread = high - low if high > low else abs(value - (fit.model != "linear"))
    shown = [
        numbers.number(figure, spread / 2)
        if fit.model == "linear"
        else numbers.ratio(figure, spread)
        for figure in (value, low, high)
    ]
    return shown[0], UNMEASURED if math.isnan(low) else " to ".join(shown[1:])


def against(term: Term) -> str:
    """The reference level, without the column's name that both share."""
    shared = "" if ":" in term.name else f"{term.name.partition(' = ')[0]} = "
    return (term.reference or "").removeprefix(shared)


def i_squared(term: Term) -> str:
    return UNMEASURED if term.i_squared is None else f"{term.i_squared:.0%}"


def differs(term: Term) -> bool:
    """Whether the sites' own estimates are further apart than chance would put them."""
    return (q := term.heterogeneity) is not None and q.p_value < 0.05


def estimates(fit: Fit) -> Table:
    """The intercept of a ratio's model is no ratio, so only a linear model shows its own."""
    pairs = zip(fit.terms, rows_of(fit), strict=True) if fit.model == "linear" else effects(fit)
    columns: Columns = {
        "Term": lambda pair: pair[0].name,
        "Against": lambda pair: against(pair[0]) or UNMEASURED,
        MEASURES[fit.model]: lambda pair: printed(fit, pair[1])[0],
        "95% interval": lambda pair: printed(fit, pair[1])[1],
        "p": lambda pair: numbers.p_value(pair[1].p_value),
        "I²": lambda pair: i_squared(pair[0]),
        "Note": lambda pair: pair[0].fault or UNMEASURED,
    }
    return Table.of(pairs, columns)


def footnotes(fit: Fit) -> Iterator[str]:
    if any(" = " not in term.name for term, _ in effects(fit)):
        yield f"For a number, the {MEASURES[fit.model].lower()} is for one unit more."
    if any(term.heterogeneity for term in fit.terms):
        yield "I² is the share of the spread of the sites' own estimates that exceeds chance."


def proportionality(fit: Fit) -> Table:
    columns: Columns = {
        "Term": lambda test: test.of,
        "χ²": lambda test: f"{test.statistic:,.2f}",
        "df": lambda test: str(test.freedom),
        "p": lambda test: numbers.p_value(test.p_value),
    }
    return Table.of(fit.proportionality, columns)


def chi_square(test: ChiSquare, symbol: str = "χ²") -> str:
    return f"{symbol} = {test.statistic:,.2f} on {test.freedom} df, {numbers.p_is(test.p_value)}"


def heterogeneity(fit: Fit) -> Table:
    found = [(term, q) for term in fit.terms if (q := term.heterogeneity)]
    rows = [
        [
            term.name,
            str(q.freedom + 1),
            f"{q.statistic:,.2f}",
            numbers.p_value(q.p_value),
            i_squared(term),
        ]
        for term, q in found
    ]
    return Table(["Term", "Sites", "Cochran's Q", "p", "I²"], rows)


def finding(fit: Fit) -> str | None:
    """Of the first term, which is where a formula puts what the study is about.

    Beside an interaction, it would hold only where the other column is 0.
    """
    if any(":" in term.name for term in fit.terms):
        return None
    term, row = next(iter(effects(fit)), (None, None))
    if not (term and row) or math.isnan(row.low) or term.name == "intercept":
        return None
    value, interval = printed(fit, row)
    versus = f" against {against(term)}" if term.reference else ""
    return (
        f"{MEASURES[fit.model]} of {value} for {term.name}{versus} (95% interval {interval}, "
        f"{numbers.p_is(row.p_value)})."
    )


def basis(fit: Fit) -> str:
    """The rows that it rests on."""
    about = "about " * (fit.errors == "noise")
    said = f"{about}{counted(fit.rows, 'row')}"
    if fit.persons:
        said += f" of {counted(fit.persons, 'person')}"
    if fit.model == "poisson":
        said += f", in which “{fit.positive}” sums to {fit.events:,}"
    elif fit.model != "linear" and (fit.events or not about):
        said += f", {about}{fit.events:,} with “{fit.positive}”"
    if fit.dropped:
        said += f"; {about}{fit.dropped:,} dropped for an empty cell"
    return f"{said[0].upper()}{said[1:]}."
