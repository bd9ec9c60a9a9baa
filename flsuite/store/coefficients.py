"""`coefficients.csv`: a fit's odds ratios, with Wald intervals and p-values."""

import csv
import io
import math
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import NormalDist

from flclassificationdata.storage.files import write_file
from flsuite.outcomes.tables import Fit, Term
from flsuite.system.files.csv_output import as_text

FILE_NAME = "coefficients.csv"

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Row:
    """NaN marks what has no value. `low` and `high` are the odds ratio's 95% interval."""

    term: str
    estimate: float
    std_error: float
    odds_ratio: float
    low: float
    high: float
    p_value: float
    reference: str
    note: str

    @classmethod
    def of(cls, term: Term, *, penalised: bool) -> "Row":
        estimate, error = (math.nan if v is None else v for v in (term.estimate, term.std_error))
        odds, low, high = (_exp(estimate + reach) for reach in (0, -_Z * error, _Z * error))
        p_value = math.erfc(abs(estimate / error) / math.sqrt(2))
        if term.fault == "separated":  # Wald's approximation fails, and nothing bounds the ratio
            low, high = 0.0, math.inf
        if penalised or term.fault == "separated":
            p_value = math.nan
        texts = term.reference or "", term.fault or ""
        return cls(term.name, estimate, error, odds, low, high, p_value, *texts)


def rows_of(fit: Fit) -> list[Row]:
    return [Row.of(term, penalised=fit.penalised) for term in fit.terms]


def write(folder: Path, fit: Fit) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Row))
    writer.writerows(map(_cell, astuple(row)) for row in rows_of(fit))
    write_file(folder / FILE_NAME, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return as_text(value)
    return {"nan": "NaN", "inf": "Inf"}.get(repr(value), repr(value))  # as R and pandas read them


def _exp(power: float) -> float:
    return math.inf if power > 709 else math.exp(power)
