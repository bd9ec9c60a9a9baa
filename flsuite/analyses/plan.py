"""From a study's formulas to its analyses. The server and each site derive the same."""

from collections.abc import Mapping
from functools import cached_property

from flclassificationdata.errors import InputError
from flsuite.analyses import AnalysesSettings, AnalysisSettings, named_in_formulas, site_keys
from flsuite.analyses.describe import Contents, Describe
from flsuite.analyses.design import Design
from flsuite.analyses.formula import parsed
from flsuite.analyses.kaplan_meier import FollowUp, KaplanMeier
from flsuite.analyses.likelihood import Likelihood
from flsuite.analyses.regression import Regression
from flsuite.analyses.variables import Columns
from flsuite.classifier import Analysis, Method


class Analyses(Method[AnalysesSettings]):
    @cached_property
    def analyses(self) -> Mapping[str, Analysis]:
        settings = self.settings
        wrapped = named_in_formulas(settings, "factor").keys()
        columns = Columns(
            self.schema, self.sites, site_keys(settings), wrapped, settings.data.positive
        )
        found = {}
        for own in self.options.analyses:
            try:
                found[own.name] = self._analysis(own, columns)
            except InputError as error:
                raise InputError(f"analysis {own.name!r}: {error}") from None
        return found

    def _analysis(self, own: AnalysisSettings, columns: Columns) -> Analysis:
        settings, formula = self.settings, parsed(own.formula, own.model)
        if own.model == "describe":
            return Describe(settings, Contents.of(formula, columns))
        if own.model == "kaplan-meier":
            return KaplanMeier(settings, FollowUp.of(formula, columns, own.times))
        design = Design.of(own.model, formula, columns)
        return Regression(settings, Likelihood(design, clustered=bool(settings.data.person)))
