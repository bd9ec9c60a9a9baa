"""A fit's Wald intervals and p-values, and `coefficients.csv`, which has them as odds ratios."""

import csv
import io
import math
from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.storage.files import write_file
from flsuite.outcomes.tables import Fit, Term
from flsuite.system.files.csv_output import as_text

FILE_NAME = "coefficients.csv"
_HEAD = "term,estimate,std_error,odds_ratio,low,high,p_value,reference,note"
_SEPARATED = "separated"


@dataclass(frozen=True)
class Row:
    """On the scale of the linear predictor, with a 95% interval. NaN marks what has no value."""

    term: str
    estimate: float
    std_error: float
    low: float
    high: float
    p_value: float
    reference: str
    note: str

    @classmethod
    def of(cls, term: Term, freedom: float | None = None, *, penalised: bool = False) -> "Row":
        """With Student's t if it has degrees of freedom, and otherwise the normal."""
        from scipy.special import ndtr, ndtri, stdtr, stdtrit

        estimate, error = (math.nan if v is None else v for v in (term.estimate, term.std_error))
        if term.fault == _SEPARATED:  # the figure only tells where the search stopped
            estimate = error = math.nan
        reach = error * float(stdtrit(freedom, 0.975) if freedom else ndtri(0.975))
        size = abs(estimate / error) if error else math.nan
        tail = math.nan if penalised else float(stdtr(freedom, -size) if freedom else ndtr(-size))
        texts = term.reference or "", term.fault or ""
        return cls(term.name, estimate, error, estimate - reach, estimate + reach, 2 * tail, *texts)

    @property
    def ratios(self) -> tuple[float, float, float]:
        """Of odds, rates or hazards: the estimate, and the ends of its interval."""
        return _exp(self.estimate), _exp(self.low), _exp(self.high)


def rows_of(fit: Fit) -> list[Row]:
    return [Row.of(term, fit.freedom, penalised=fit.penalised) for term in fit.terms]


def write(folder: Path, fit: Fit) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEAD.split(","))
    for term, row in zip(fit.terms, rows_of(fit), strict=True):
        figures = row.estimate, row.std_error, *row.ratios
        if term.fault == _SEPARATED:  # its sign says which way it runs off, and nothing bounds it
            last, error = (math.nan if v is None else v for v in (term.estimate, term.std_error))
            figures = last, error, _exp(last), 0.0, math.inf
        cells: list[str | float] = [row.term, *figures, row.p_value, row.reference, row.note]
        writer.writerow(map(_cell, cells))
    write_file(folder / FILE_NAME, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return as_text(value)
    return {"nan": "NaN", "inf": "Inf"}.get(repr(value), repr(value))  # as R and pandas read them


def _exp(power: float) -> float:
    return math.inf if power > 709 else math.exp(power)
