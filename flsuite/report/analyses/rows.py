"""An analysis as rows of Python values, for its CSV files and its frame. `None` is a gap."""

import math
from collections.abc import Iterator
from typing import Any, TypeAlias

from flsuite.outcomes.tables import ChiSquare, Curves, Fit, Summary, Table, Term
from flsuite.store.coefficients import Row, rows_of

Values: TypeAlias = dict[str, Any]


def estimates(table: Table) -> list[Values]:
    match table:
        case Fit():
            return list(_of_fit(table))
        case Summary():
            return list(_of_summary(table))
        case Curves():
            return [{"group": own.group, **vars(at)} for own in table.curves for at in own.points]


def own_rows(term: Term) -> list[Row]:
    """Each is named after its site."""
    return [Row.of(Term(own.site, own.estimate, own.std_error)) for own in term.own]


def of_sites(table: Table) -> list[Values]:
    if not isinstance(table, Fit):
        return []
    return [
        {"term": term.name, "site": row.term, **_linear(row), **_ratios(table, row)}
        for term in table.terms
        for row in own_rows(term)
    ]


def tests(table: Table) -> list[Values]:
    found: list[tuple[str, ChiSquare]] = []
    if isinstance(table, Fit):
        found = [("proportional hazards", test) for test in table.proportionality]
    elif isinstance(table, Curves) and table.log_rank:
        found = [("log-rank", table.log_rank)]
    return [
        {"test": name, "term": test.of, "chi_squared": test.statistic}
        | {"df": test.freedom, "p_value": test.p_value}
        for name, test in found
    ]


def _of_fit(fit: Fit) -> Iterator[Values]:
    for term, row in zip(fit.terms, rows_of(fit), strict=True):
        q = term.heterogeneity
        yield {
            "term": row.term,
            **_linear(row),
            "rows": fit.rows,
            **_ratios(fit, row),
            "reference": term.reference,
            "note": term.fault,
            "q": q and q.statistic,
            "q_df": q and q.freedom,
            "q_p_value": q and q.p_value,
            "i_squared": term.i_squared,
        }


def _linear(row: Row) -> Values:
    names = ("estimate", "std_error", "low", "high", "p_value")
    return {name: _known(getattr(row, name)) for name in names}


def _ratios(fit: Fit, row: Row) -> Values:
    names = ("ratio", "ratio_low", "ratio_high")
    return {} if fit.model == "linear" else dict(zip(names, map(_known, row.ratios), strict=True))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else value


def _of_summary(summary: Summary) -> Iterator[Values]:
    for variable in summary.variables:
        differences = {"group": variable.between_groups, "site": variable.between_sites}
        for line in variable.lines:
            for stratum, cell in zip(summary.strata, line.cells, strict=False):  # none if all empty
                yield {
                    **{"variable": variable.name, "kind": line.kind, "level": line.level or None},
                    **{"by": stratum.kind, "group": stratum.name, "rows": stratum.rows},
                    **{"count": cell.count, "share": cell.share, "mean": cell.mean, "sd": cell.sd},
                    **dict(zip(("q1", "median", "q3"), cell.quartiles or [None] * 3, strict=True)),
                    **dict(zip(("low", "high"), cell.interval or [None] * 2, strict=True)),
                    "smd": differences.get(stratum.kind),
                }
