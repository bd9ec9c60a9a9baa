"""The regression beside strategy 'newton': the label on every feature of the table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fl_logreg import LogisticSettings
from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Schema
from flsuite.analyses.design import Design
from flsuite.analyses.likelihood import Likelihood
from flsuite.analyses.regression import Regression
from flsuite.analyses.variables import Variable
from flsuite.classifier import State
from flsuite.outcomes.tables import Fit
from flsuite.settings import Settings


class OddsRatios(Regression):
    """Of the second class. An empty cell is a level of its own, unless cases must be complete."""

    compares_sites = False

    def __init__(
        self, settings: Settings, options: LogisticSettings, schema: Schema, sites: Sequence[str]
    ) -> None:
        if len(schema.classes) != 2:
            raise InputError(
                f"strategy 'newton' gives odds ratios between two classes, and the data have "
                f"{len(schema.classes)}: {listed(schema.classes, 10)}. Merge them into two with "
                "data.relabel, or remove the key strategy."
            )
        self.options, self.homes = options, options.with_intercepts(settings, sites)
        factors = list(_factors(schema, np.nan if options.complete_cases else 0))
        if self.homes:
            factors.insert(0, Variable("site", lambda x, at: at, tuple(self.homes), is_site=True))
        design = Design(
            "logistic",
            [Variable(schema.classes[1], lambda x, at: x[-1])],
            factors,
            [(), *((k,) for k in range(len(factors)))],
            self.homes,
            remedy="Name fewer columns in data.columns, or remove the key strategy.",
        )
        likelihood = Likelihood(design, bool(settings.data.person), options.penalty or 0)
        super().__init__(settings, likelihood, 1 + (settings.rounds or 0))

    def table(self, state: State) -> Fit:
        fit, where = super().table(state), self.settings.site and f"at {self.settings.site}, "
        warnings = [(where or "") + warning for warning in fit.warnings]
        return replace(fit, notes=list(self._notes(fit)), warnings=warnings)

    def _notes(self, fit: Fit) -> Iterator[str]:
        if fit.penalised:
            yield (
                f"With model.penalty = {self.options.penalty:g} the estimates are shrunk towards "
                "an odds ratio of 1. Standard errors and intervals are those of a posterior under "
                "the matching normal prior: they are not confidence intervals, and give no p-value."
            )
        if fit.errors == "cluster" and any(term.std_error for term in fit.terms):
            yield (
                f"A person ('{self.settings.data.person}') has several rows, so the standard "
                "errors are cluster-robust, by person."
            )
        if fit.dropped:
            yield "Rows with an empty cell are not in these estimates. The model still has them."
        elif any(term.name.endswith(" is empty") for term in fit.terms):
            yield (
                "No row is dropped for an empty cell. An empty number is filled in, and a term “is "
                "empty” compares those rows with rows that hold the filled-in value. Among "
                "categories, empty cells are a level of their own."
            )
        if self.homes and self.settings.secagg:
            yield (
                "Site intercepts show the server each site's outcome rate and column means, "
                "despite the masks."
            )


def _factors(schema: Schema, gap: float) -> Iterator[Variable]:
    """`gap` is added to the level of an empty cell."""
    columns = schema.columns or [f"feature {k + 1}" for k in range(schema.width)]
    roles = schema.roles or ["number"] * schema.width
    starts = [k for k, role in enumerate(roles) if role != "category"]
    for start, end in zip(starts, [*starts[1:], schema.width], strict=True):
        yield _factor(roles[start], tuple(columns[start:end]), start, gap)


def _factor(role: str, names: tuple[str, ...], start: int, gap: float) -> Variable:
    if role == "number":
        return Variable(names[0], lambda x, at: x[start])
    if role == "gap":
        names = "", *names
    else:
        shared = os.path.commonprefix(names)  # noqa: RUF071 (these are no paths)
        names = *names, f"{shared.rpartition(' = ')[0]} is empty"

    def levels(x: Sequence[Array], at: Array) -> Array:
        flags = np.array(x[start : start + len(names) - 1]) != (role == "gap")
        return np.where(flags.any(axis=0), flags.argmax(axis=0), len(flags) + gap)

    return Variable(names[-1], levels, names, term_names=names)
