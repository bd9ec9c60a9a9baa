"""From a study's formulas to its analyses. The server and each site derive the same."""

from collections.abc import Mapping
from functools import cached_property

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flsuite.analyses import AnalysesSettings, AnalysisSettings, site_keys
from flsuite.analyses.describe import Contents, Describe
from flsuite.analyses.design import Design
from flsuite.analyses.findings import dependence
from flsuite.analyses.formula import Formula, parsed
from flsuite.analyses.kaplan_meier import FollowUp, KaplanMeier
from flsuite.analyses.likelihood import Likelihood
from flsuite.analyses.private.describe import PrivateDescribe
from flsuite.analyses.private.regression import PrivateRegression
from flsuite.analyses.regression import Regression
from flsuite.analyses.variables import Columns
from flsuite.classifier import Analysis, Method
from flsuite.outcomes.tables import Models
from flsuite.settings import Settings


class Analyses(Method[AnalysesSettings]):
    @cached_property
    def analyses(self) -> Mapping[str, Analysis]:
        settings = self.settings
        wrapped = set(map(header_key, settings.data.factors or ()))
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
        if settings.privacy.record_level:
            return _with_noise(settings, own.model, formula, columns)
        if own.model == "describe":
            return Describe(settings, Contents.of(formula, columns))
        if own.model == "kaplan-meier":
            return KaplanMeier(settings, FollowUp.of(formula, columns, own.times))
        design = Design.of(own.model, formula, columns)
        return Regression(settings, Likelihood(design, clustered=bool(settings.data.person)))


def _with_noise(settings: Settings, model: Models, formula: Formula, columns: Columns) -> Analysis:
    """What could give no interval is refused here, before any budget is spent."""
    if reason := dependence(settings):
        raise InputError(f"{reason}, so no interval with noise would hold: keep each at one site")
    if model != "describe":
        assert model != "kaplan-meier"  # a rule of the study has refused it
        return PrivateRegression(settings, Design.of(model, formula, columns))
    if formula.by and columns.groups(formula.by).is_site:
        raise InputError(
            f"with privacy.epsilon no site has a column of its own: remove `| {formula.by.label}`"
        )
    return PrivateDescribe(settings, Contents.of(formula, columns))
