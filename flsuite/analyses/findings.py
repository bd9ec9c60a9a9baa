"""What a finished regression tells a statistician: its terms, and what is amiss."""

from collections.abc import Iterable, Iterator, Mapping

from flclassificationdata.names import listed
from flclassificationdata.resolve import sites_per_person, sites_per_row
from flsuite.analyses.estimates import ALL_TERMS, FEWEST_PERSONS, Estimates
from flsuite.analyses.search import Status
from flsuite.analyses.sums import LEAST
from flsuite.outcomes.tables import ChiSquare, Fit, OwnEstimate, Term
from flsuite.settings import Settings

_MOST_NAMED = 10
_ALIKE = {"logistic": "all have one class", "poisson": "all count 0"}


def fit_of(settings: Settings, found: Estimates, own: Mapping[int, list[OwnEstimate]]) -> Fit:
    design, memory = found.design, found.memory
    dependent = dependence(settings)
    if found.has_few_persons:
        person = settings.data.person
        dependent = dependent or f"the rows are of fewer than {FEWEST_PERSONS} persons ('{person}')"
    references, faults = design.coded(memory["levels"][:-1])[1], _faults(found)
    terms = [
        Term(
            design.name(column),
            found.values.get(column),
            None if dependent else found.errors.get(column),
            references.get(column) or None,
            faults.get(column),
            own.get(column, []) if column in found.values else [],
        )
        for column in found.columns
    ]
    tests = [] if dependent else list(found.proportionality())
    warnings = [*_warnings(found), *_changing_hazards(tests)]
    if dependent:
        warnings.append(f"{dependent}, so there are no standard errors, intervals or p-values")
    return Fit(
        positive=design.outcome[-1].name,
        rows=found.rows,
        events=0 if design.model == "linear" else round(memory["events"][0]),
        deviance=found.deviance,
        converged=found.status == Status.CONVERGED,
        penalised=bool(memory["ridge"].any()),
        terms=terms,
        notes=[],
        warnings=warnings,
        rounds=int(memory["rounds"]),
        model=design.model,
        dropped=round(memory["dropped"][0]),
        errors=found.kind,
        freedom=found.freedom or None,
        persons=found.persons if found.kind == "cluster" else None,
        dispersion=found.dispersion,
        proportionality=tests,
    )


def dependence(settings: Settings) -> str | None:
    """Why no standard error would be right, if rows at different sites depend on each other."""
    data, mode = settings.data, settings.mode
    if mode != "local" and sites_per_row(data) > 1:
        return "this partition gives a row to two sites"
    if mode == "federated" and data.person and sites_per_person(data) > 1:
        return f"a person ('{data.person}') has rows at several sites"
    return None


def _faults(found: Estimates) -> dict[int, str]:
    return (
        dict.fromkeys(found.inflated, "nearly collinear")
        | dict.fromkeys(found.too_rare, "too rare")
        | dict.fromkeys(found.used if found.status == Status.SEARCHING else (), "not converged")
        | dict.fromkeys(found.separated, "separated")
        | dict.fromkeys(found.collinear, "collinear")
        | dict.fromkeys(found.constant, "constant")
    )


def _warnings(found: Estimates) -> Iterator[str]:
    design, memory = found.design, found.memory

    def named(columns: Iterable[int]) -> str:
        return listed([f"'{design.name(column)}'" for column in columns], _MOST_NAMED)

    if found.status == Status.SEARCHING:
        rounds = int(memory["rounds"])
        yield f"Newton's method has not converged after round {rounds}, so there are no estimates"
    if design.model == "logistic" and round(memory["events"][0]) in (0, found.rows):
        yield "all rows have one class, so no estimate is finite"
    elif found.status == Status.COMPLETELY_SEPARATED:
        yield (
            f"complete separation: {named(found.separated)} (strongest first) tell the classes "
            "apart in every row, so no estimate is finite. Leave out a column that gives the "
            "outcome away"
        )
    elif found.separated:
        alike = _ALIKE.get(design.model, "have no event, or all of theirs come first")
        yield (
            f"separation: no finite estimate exists for {named(found.separated)}, since the rows "
            f"singled out {alike}. The other estimates hold. Merge rare levels, or leave it out"
        )
    if found.collinear:
        pairs = [
            f"{named([own])} (with {named(others)})" for own, others in found.collinear.items()
        ]
        effect = "only the penalty tells them apart" if memory["ridge"].any() else None
        yield f"collinear, so {effect or 'left out of the fit'}: {listed(pairs, _MOST_NAMED)}"
    if found.constant:
        where = " within each stratum" * (design.model == "cox")
        yield f"constant{where}, so left out: {named(found.constant)}"
    if found.inflated:
        yield (
            "nearly collinear, with a variance inflation factor above 100, so the estimates are "
            f"unstable: {named(found.inflated)}"
        )
    if rare := [f"'{k}'" for k, own in found.rare.items() if k and set(own) - {*found.separated}]:
        effect = "gives no clustered interval, and " * bool(found.too_rare)
        yield (
            f"a level of fewer than {LEAST} persons {effect}can show their outcomes in its "
            f"estimate, so merge it before you publish: {listed(rare, _MOST_NAMED)}"
        )
    if found.freedom == 0 and not found.has_few_persons:
        yield "there are as many terms as rows, so there are no standard errors"


def _changing_hazards(tests: list[ChiSquare]) -> Iterator[str]:
    """One term in twenty fails by chance, so the test of all terms decides."""
    if tests and tests[-1].of == ALL_TERMS and tests[-1].p_value < 0.05:
        worst = min(tests[:-1] or tests, key=lambda test: test.p_value)
        yield (
            f"the hazards are not proportional (p = {tests[-1].p_value:.2g}), least so for "
            f"'{worst.of}'. Its ratio is a mean over time: consider strata() for it"
        )
