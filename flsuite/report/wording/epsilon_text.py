"""What an arm's epsilon promises and leaves out, and whether its audit agrees."""

from collections.abc import Sequence

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.wording import formatting
from flsuite.store.records import Guarantee


def claim(arm: Arm) -> str:
    """The epsilon that holds, or that none does."""
    if arm.privacy is None:
        return formatting.UNMEASURED
    if arm.privacy.epsilon is not None:
        return formatting.epsilon(arm.privacy.epsilon)
    return str(arm.privacy.lack)


def nominal(arm: Arm) -> str:
    return formatting.epsilon(arm.privacy.epsilon_nominal if arm.privacy else None)


def tag(arm: Arm) -> str:
    """The arm's epsilon beside its name. A nominal one never stands alone."""
    told = nominal(arm)
    return _holds(arm) if told == formatting.UNMEASURED else f"{_holds(arm)} (nominal {told})"


def titled(arm: Arm) -> str:
    """The arm's name with the epsilon that holds, in place of the one that was asked for."""
    tags = tag(arm) if arm.privacy else None, arm.protection
    return ", ".join([formatting.shorten(arm.stem, 61), *filter(None, tags)])


def terms(arms: Sequence[Arm]) -> list[tuple[str, str]]:
    """Each distinct guarantee in words, after the arms that give it."""
    given = [(arm, _terms(run.privacy)) for arm in arms for run in arm.runs if run.privacy]
    by_name = grouped(given, lambda pair: pair[0].name)
    uniform = {name for name, pairs in by_name.items() if len({said for _, said in pairs}) == 1}

    def called(arm: Arm) -> str:
        return f"“{formatting.printable(arm.name) if arm.name in uniform else arm.title}”"

    found, before = [], None
    for (said, uncovered), pairs in grouped(given, lambda pair: pair[1]).items():
        if uncovered:
            said += f" Not covered: {'as above' if uncovered == before else uncovered}."
        found.append((formatting.listed(dict.fromkeys(called(arm) for arm, _ in pairs)), said))
        before = uncovered
    return found + _exact_scores(arms)


def _exact_scores(arms: Sequence[Arm]) -> list[tuple[str, str]]:
    """One line for all private arms of an experiment. Older records make no such promise."""
    given = {arm: arm.privacy for arm in arms if arm.privacy and arm.epsilon}
    exact = [arm for arm in given if "exact results" in given[arm].kinds.values()]
    if not exact:
        return []
    kinds = {given[arm].kinds.get(each) for arm in exact for each in given[arm].excludes}
    whole = kinds <= {"exact results", "other runs"}  # which say nothing of the model
    held = "nothing that the noise does not cover" if whole else "none of them"
    names = dict.fromkeys(f"“{formatting.printable(arm.name)}”" for arm in exact)
    said = f"All rows are on one machine, so scores and counts are exact. The model holds {held}."
    return [(formatting.listed(names), said)]


def lower_bound(arm: Arm) -> str:
    """The highest over the arm's runs, since a guarantee must hold in each."""
    return formatting.epsilon(
        max((r.audit.epsilon_lower for r in arm.runs if r.audit), default=None)
    )


def exceeded(arm: Arm, name: str = "epsilon") -> str | None:
    """In how many runs, if any, the audit's lower bound lies above that field of `Guarantee`."""
    bounds = [(r.audit, getattr(r.privacy, name, None)) for r in arm.runs if r.audit]
    over = sum(bound is not None and audit.epsilon_lower > bound for audit, bound in bounds)
    return f"in {over} of {formatting.counted(len(bounds), 'run')}" if over else None


def verdict(arm: Arm) -> str:
    if runs := exceeded(arm):
        return f"EXCEEDS the claim {runs}"
    if runs := exceeded(arm, "epsilon_nominal"):
        return f"exceeds the nominal ε {runs}"
    return "within the claim" if arm.epsilon is not None else "no claim"


def alarms(arms: Sequence[Arm]) -> list[str]:
    return [
        f"The audit contradicts “{arm.title}”: its lower bound reaches {lower_bound(arm)} and "
        f"exceeds the claimed ε {runs}. Each bound has 95% confidence."
        for arm in arms
        if (runs := exceeded(arm))
    ]


def _holds(arm: Arm) -> str:
    return claim(arm) if arm.epsilon is None else f"ε = {claim(arm)}"


def _terms(given: Guarantee) -> tuple[str, str]:
    """What holds, and what that leaves out."""
    if given.epsilon is None:
        parts = [
            "No bound on ε holds" if given.lack == "no bound" else str(given.lack).capitalize()
        ]
    else:
        delta = "" if given.delta is None else f", with δ = {given.delta:g}"
        which = "ε" if given.epsilon_nominal is None else "The true ε, not the nominal one,"
        scope = "one whole run" if given.epsilon_run is None else "the updated model"
        parts = [f"{which} holds for {scope}{delta}"]
    if given.reason:
        parts[0] += f": {given.reason}"
    if given.epsilon is not None:
        parts += [f"Unit protected: {given.unit}", f"Trusted: {given.trusted}"]
        parts += [given.sampling] if given.sampling else []
    others = (each for each in given.excludes if given.kinds.get(each) != "exact results")
    uncovered = "" if given.epsilon is None else formatting.printable("; ".join(others))
    return " ".join(f"{formatting.printable(part).rstrip('.')}." for part in parts), uncovered
