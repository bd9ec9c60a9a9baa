"""A regression in tables and sentences."""

import math
from collections.abc import Callable

from flsuite.outcomes.tables import ChiSquare, Fit, Term
from flsuite.report.analyses import numbers
from flsuite.report.outputs.blocks import Columns, Table
from flsuite.report.wording.formatting import UNMEASURED, counted
from flsuite.store.coefficients import Row, rows_of

MEASURES = {
    "linear": "Difference",
    "logistic": "Odds ratio",
    "poisson": "Rate ratio",
    "cox": "Hazard ratio",
}


def has_intercept(fit: Fit) -> bool:
    return fit.model != "cox" and any(term.name == "intercept" for term in fit.terms[:1])


def effects(fit: Fit) -> list[tuple[Term, Row]]:
    """Without the intercept, unless that is all."""
    pairs = list(zip(fit.terms, rows_of(fit), strict=True))
    return pairs[has_intercept(fit) :] or pairs


def on_its_scale(fit: Fit, row: Row) -> tuple[float, float, float]:
    """The difference or the ratio, and the ends of its interval."""
    return (row.estimate, row.low, row.high) if fit.model == "linear" else row.ratios


def printed(fit: Fit, row: Row) -> tuple[str, str]:
    """Those, as the estimate and the interval. A difference has the digits that it is known to."""
    value, low, high = on_its_scale(fit, row)
    show: Callable[[float], str] = numbers.ratio
    if fit.model == "linear":
        scale = high - low if high > low else value

        def show(figure: float) -> str:
            return numbers.number(figure, scale)

    return show(value), UNMEASURED if math.isnan(low) else f"{show(low)} to {show(high)}"


def against(term: Term) -> str:
    """The reference level, without the column's name that both share."""
    return (term.reference or "").removeprefix(f"{term.name.partition(' = ')[0]} = ")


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
