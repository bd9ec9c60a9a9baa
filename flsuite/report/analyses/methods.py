"""The methods of a study of analyses, in sentences that can go into a paper as they are."""

from collections.abc import Iterator

from flsuite.analyses.sums import LEAST
from flsuite.outcomes.tables import Analysed, Curves, Fit, Summary, Term
from flsuite.report.analyses import survival, table_one
from flsuite.report.officer import promise
from flsuite.report.officer.case import Case
from flsuite.report.wording import formatting
from flsuite.report.wording.formatting import counted, listed, printable
from flsuite.store.records import RunRecord

_FITTED = {
    "linear": "linear regression",
    "logistic": "logistic regression",
    "poisson": "Poisson regression with a log link",
    "cox": "Cox's proportional-hazards model",
}


def paragraphs(record: RunRecord) -> list[str]:
    """One for the study, and one for each analysis."""
    sites = len(record.data.sites) if record.data else 0
    found = [
        _of_the_study(record, sites),
        *(_of_one(own, record, sites) for own in record.analyses),
    ]
    return [printable(" ".join(sentences)) for sentences in found]


def guarantee(record: RunRecord) -> str | None:
    if (given := record.privacy) is None:
        return None
    if given.epsilon is None:
        return f"Noise was added, but gives no privacy guarantee: {given.reason}."
    case = Case.of(record)
    return (
        f"All analyses together are differentially private for each {case.unit}, with "
        f"ε = {formatting.epsilon(given.epsilon)} and δ = {given.delta or 0:g}"
        f"{', which is too weak to rely on' * (not promise.protects(case))}."
    )


def _of_the_study(record: RunRecord, sites: int) -> Iterator[str]:
    settings, version = record.settings, record.versions.get("flsuite", "").partition("+")[0]
    if sites < 2:
        yield f"The data of one site were analysed with flsuite {version}."
    elif settings["data"].get("remote"):
        yield (
            f"The data of {sites:,} sites were analysed by federated computation with flsuite "
            f"{version}. Each site approved the analysis plan, kept its own rows, and sent only "
            "summary statistics."
        )
    else:
        yield (
            f"The data of {sites:,} sites were held in one place, and analysed as a federation "
            f"with flsuite {version}: each site's rows entered only through summary statistics."
        )
    if sites > 1:
        yield _masks(record)
    if said := guarantee(record):
        shared = settings["privacy"].get("noise") == "shared"
        yield f"Each site added {'a share of the ' * shared}Gaussian noise to its sums. {said}"
        if settings["data"].get("person"):
            yield "Each person entered an analysis with one row, drawn at random."
    else:
        yield from _without_noise(record, sites)
    if any(isinstance(own.table, Fit) for own in record.analyses):
        yield "Intervals are at 95%, and p-values are two-sided and not adjusted for multiplicity."


def _without_noise(record: RunRecord, sites: int) -> Iterator[str]:
    """A private study's paper may hold no exact count."""
    if sites > 1 and any(isinstance(own.table, Fit) for own in record.analyses):
        yield "The regression estimates equal those of the same models on the pooled rows."
    if skipped := record.data and {why: n for why, n in record.data.dropped.items() if n}:
        reasons = listed((f"{count:,} ({why})" for why, count in skipped.items()), len(skipped))
        yield f"Rows left out before any analysis numbered {reasons}."


def _masks(record: RunRecord) -> str:
    if not (secagg := record.settings.get("secagg")):
        return "The sums were not masked, so the coordinating server saw those of each site."
    how = "pairwise masks" if secagg == "pairwise" else "the masks of SecAgg+"
    tables = [own.table for own in record.analyses]
    named = any(isinstance(t, Fit) and any(term.own for term in t.terms) for t in tables)
    named |= any(isinstance(t, Summary) and bool(table_one.places(t, "site")) for t in tables)
    return (
        f"The sums were added up under {how} (secure aggregation), so the coordinating server saw "
        f"only their totals{', apart from the results that are reported by site' * named}."
    )


def _of_one(own: Analysed, record: RunRecord, sites: int) -> Iterator[str]:
    match own.table:
        case Fit():
            yield from _of_fit(own, own.table, sites)
            yield from _of_errors(own.table, record.settings["data"].get("person"))
            yield from _of_checks(own.table)
        case Summary():
            yield from _of_summary(own.name, own.table, is_noisy=record.privacy is not None)
        case Curves():
            yield from _of_curves(own.name, own.table, sites)


def _of_fit(own: Analysed, fit: Fit, sites: int) -> Iterator[str]:
    yield f"For “{own.name}”, the model {own.formula} was fitted by {_FITTED[fit.model]}."
    if fit.model == "cox":
        strata = ["site"] * (sites > 1) + ["stratum of the formula"] * ("strata" in own.formula)
        if strata:
            yield f"It was stratified, with a baseline hazard for each {' and each '.join(strata)}."
        yield "Tied times were handled by Efron's method."
    yield _of_rows(fit)
    if faulty := [f"{term.name} ({term.fault})" for term in fit.terms if _is_lost(term)]:
        yield f"There is no estimate for {listed(faulty)}."


def _of_rows(fit: Fit) -> str:
    if fit.errors == "noise":
        return (
            f"It used complete cases, about {fit.rows:,} by a count with noise, and limited the "
            "influence of any one of them."
        )
    if not fit.dropped:
        return f"It used all {counted(fit.rows, 'row')}, none of which had a missing value."
    return (
        f"It used the {counted(fit.rows, 'complete row')}, and {fit.dropped:,} with a missing "
        f"value {'was' if fit.dropped == 1 else 'were'} left out."
    )


def _is_lost(term: Term) -> bool:
    return term.estimate is None or term.fault == "separated"


def _of_errors(fit: Fit, person: str | None) -> Iterator[str]:
    if all(map(_is_lost, fit.terms)):
        return
    if all(term.std_error is None for term in fit.terms):
        yield "No valid standard errors could be computed, so there are no intervals or p-values."
        return
    yield {
        "model": "Standard errors are model-based.",
        "noise": "Standard errors count both the sampling error and the noise.",
        "cluster": f"Standard errors are cluster-robust (sandwich), over {fit.persons or 0:,} "
        f"persons by “{person}”.",
        "dispersion": "Standard errors are quasi-Poisson: they are scaled by the root of Pearson's "
        f"dispersion, which was {fit.dispersion or 0:,.2f}.",
    }[fit.errors]
    degrees = f"{fit.freedom or 0:,.0f} degree{'s' * (fit.freedom != 1)} of freedom"
    law = f"Student's t on {degrees}" if fit.freedom else "the normal distribution"
    yield f"Intervals and p-values are Wald's, from {law}."


def _of_checks(fit: Fit) -> Iterator[str]:
    if fit.proportionality:
        yield (
            "Proportional hazards were checked by a score test for a linear change of each "
            "coefficient with time, as by R's cox.zph with the identity transform."
        )
    if any(term.heterogeneity for term in fit.terms):
        yield (
            "Sites that had enough rows and allowed it also fitted the model alone, and their "
            "estimates were compared by Cochran's Q and I²."
        )


def _of_summary(name: str, summary: Summary, *, is_noisy: bool) -> Iterator[str]:
    splits = [f"by {summary.by}"] * bool(table_one.places(summary, "group"))
    splits += ["by site"] * bool(table_one.places(summary, "site"))
    rows = "about " * is_noisy + counted(summary.strata[0].rows, "row")
    yield f"In “{name}”, {rows} were described {listed(['overall', *splits])}."
    if summary.dropped:
        yield f"Rows with no value of {summary.by} were left out (n = {summary.dropped:,})."
    lines = [line for own in summary.variables for line in own.lines]
    if cells := [cell for line in lines if line.kind == "number" for cell in line.cells]:
        medians = ", and as medians with quartiles" * any(cell.quartiles for cell in cells)
        yield f"Numbers are given as means with standard deviations{medians}."
    if any(line.kind == "level" for line in lines):
        yield "Categories are given as counts with percentages."
    if any(own.between_groups or own.between_sites for own in summary.variables):
        yield (
            "Balance is given as standardised mean differences, for categories by Yang and "
            "Dalton's method, and averaged over pairs where more than two groups are compared."
        )
    yield (
        "Means and percentages have 95% intervals that count the noise."
        if is_noisy
        else f"Counts of fewer than {LEAST} persons were suppressed, and so were figures that "
        "would give them away."
    )


def _of_curves(name: str, found: Curves, sites: int) -> Iterator[str]:
    points = [point for curve in found.curves for point in curve.points]
    grid = sorted({point.time for point in points}) or [0]
    yield (
        f"For “{name}”, the time to {found.event} ({found.time}) was analysed"
        f"{f' by {found.by}' * bool(found.by)} in "
        f"{counted(sum(curve.rows for curve in found.curves), 'complete row')}"
        f"{f', leaving out {found.dropped:,} with a missing value' * bool(found.dropped)}."
    )
    times = f"a grid of {counted(len(grid), 'time')} from 0 to {survival.moment(grid[-1])}"
    yield (
        f"Survival was estimated by the Kaplan-Meier method, from counts on {times}, which held "
        "every observed time in that range."
        if found.exact
        else "Survival was estimated by the life-table (actuarial) form of the Kaplan-Meier "
        f"method, from counts on {times}, and medians were interpolated between those times."
    )
    if any(point.low is not None for point in points):
        yield "The pointwise 95% bands use Greenwood's variance on the log-log scale."
    yield f"A curve ends where fewer than {LEAST} remain at risk."
    if found.log_rank and found.stratified:
        within = "each site and each stratum" if sites > 1 else "each stratum"
        yield f"Groups were compared by a log-rank test on the exact times, within {within}."
    elif found.log_rank:
        yield "Groups were compared by a log-rank test on the counts of the grid."
