"""A study of analyses that waits at a site: what its steward's page says of no other study."""

from collections.abc import Iterator

from flclassificationdata.names import header_key
from flsuite.analyses import AnalysisSettings, analyses_of, site_keys
from flsuite.analyses.describe import StratumSizes
from flsuite.analyses.formula import parsed
from flsuite.analyses.regression import OwnEstimates
from flsuite.privacy.plan import Plan
from flsuite.report.wording.formatting import counted, listed, printable
from flsuite.settings import Settings

_ALL = 10**6  # of a list that is never cut short
_SWITCH = "`own-results = false` under [node] in site.toml"


def study(settings: Settings) -> Iterator[str]:
    analyses, person = analyses_of(settings), settings.data.person
    count = "one analysis" if len(analyses) == 1 else f"{len(analyses)} analyses"
    sites = settings.data.sites or []
    yield f"It has {count}, on all rows of {counted(len(sites), 'site')}: {listed(sites, _ALL)}."
    for own in analyses:
        grid = f", at the times {', '.join(f'{t:g}' for t in own.times)}" if own.times else ""
        yield printable(f"'{own.name}' is {own.model}: {own.formula}{grid}")
    if person:
        yield f"Rows with the same '{person}' are of one person."


def under_its_name(plan: Plan, *, own_results: bool) -> Iterator[str]:
    """What masks do not hide."""
    settings, steps = plan.settings, [own.step for own in plan.sequence]
    has_columns = any(isinstance(own, StratumSizes) and own.contents.shown_sites for own in steps)
    told = ["own estimates"] * any(isinstance(own, OwnEstimates) for own in steps)
    told += ["column of Table 1"] * has_columns
    if told and own_results:
        yield (
            f"This site's {' and its '.join(told)} will leave under its name, and no mask hides "
            f"that. To hold {'them' if 'own estimates' in told else 'it'} back, set {_SWITCH}."
        )
    elif told:
        unmasked = " With no masks, the server can still work out much the same from the sums."
        yield (
            f"This site holds back its {' and its '.join(told)}, by {_SWITCH}."
            + unmasked * (not settings.secagg)
        )
    if names := [f"'{own.name}'" for own in analyses_of(settings) if _by_site(own, settings)]:
        yield (
            f"The site is a term in {listed(names, _ALL)}. That shows the server this site's "
            f"{'noisy ' * settings.privacy.record_level}counts and means of the formula's columns, "
            "the outcome included, under masks too and whatever `own-results` says."
        )


def _by_site(own: AnalysisSettings, settings: Settings) -> bool:
    """Table 1 `| site` has only the columns that `own-results` decides on."""
    formula, keys = parsed(own.formula, own.model), site_keys(settings)
    groups = [formula.by] if formula.by and own.model != "describe" else []
    parts = (part for term in (*formula.factors, *groups) for part in term.walk())
    return any(
        part.kind in ("column", "factor") and header_key(part.label) in keys for part in parts
    )
