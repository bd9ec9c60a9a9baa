"""What an arm's epsilon promises and leaves out, and whether its audit agrees."""

import re
from collections.abc import Sequence

from flsuite.experiments.report import text
from flsuite.experiments.report.arms import Arm, grouped
from flsuite.records import Guarantee

NO_BOUND, NOT_PRIVATE, UNSTATED = "no bound", "not private", "no stated guarantee"
# A caveat may open with the verdict, so that it can stand alone in `summary.csv`.
_VERDICT = re.compile(f"^({NO_BOUND}( holds)?|{NOT_PRIVATE}|{UNSTATED}): ", re.IGNORECASE)


def claim(arm: Arm) -> str:
    """The epsilon that holds, or that none does."""
    if arm.privacy is None:
        return text.UNMEASURED
    if arm.privacy.epsilon is not None:
        return text.epsilon(arm.privacy.epsilon)
    return _lack(arm.privacy)


def nominal(arm: Arm) -> str:
    return text.epsilon(arm.privacy.epsilon_nominal if arm.privacy else None)


def tag(arm: Arm) -> str:
    """The arm's epsilon beside its name. A nominal one never stands alone."""
    told = nominal(arm)
    return _holds(arm) + f" (nominal {told})" * (told != text.UNMEASURED)


def level(arm: Arm) -> str:
    """The same as the opening of a sentence."""
    if (told := nominal(arm)) != text.UNMEASURED:
        return f"At nominal ε {told} ({'in truth ' * (arm.epsilon is not None)}{_holds(arm)})"
    return f"With noise but {claim(arm)}" if arm.epsilon is None else f"At {tag(arm)}"


def terms(arms: Sequence[Arm]) -> list[tuple[str, str]]:
    """Each distinct guarantee in words, after the arms that give it."""
    given = [(arm, _terms(run.privacy)) for arm in arms for run in arm.runs if run.privacy]
    by_name = grouped(given, lambda pair: pair[0].name)
    uniform = {name for name, pairs in by_name.items() if len({said for _, said in pairs}) == 1}

    def called(arm: Arm) -> str:
        return f"“{text.printable(arm.name) if arm.name in uniform else arm.title}”"

    return [
        (text.listed(dict.fromkeys(called(arm) for arm, _ in pairs)), said)
        for said, pairs in grouped(given, lambda pair: pair[1]).items()
    ]


def lower_bound(arm: Arm) -> str:
    """The highest over the arm's runs, since a guarantee must hold in each."""
    return text.epsilon(max((r.audit.epsilon_lower for r in arm.runs if r.audit), default=None))


def exceeded(arm: Arm, name: str = "epsilon") -> str | None:
    """In how many runs, if any, the audit's lower bound lies above that field of `Guarantee`."""
    bounds = [(r.audit, getattr(r.privacy, name, None)) for r in arm.runs if r.audit]
    over = sum(bound is not None and audit.epsilon_lower > bound for audit, bound in bounds)
    return f"in {over} of {text.counted(len(bounds), 'run')}" if over else None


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


def _lack(given: Guarantee) -> str:
    """What stands in place of an epsilon."""
    if given.mechanism in ("laplace", "gaussian"):
        return UNSTATED
    repeatable = given.mechanism == "record" or (given.caveat or "").lower().startswith(NOT_PRIVATE)
    return NOT_PRIVATE if repeatable else NO_BOUND


def _terms(given: Guarantee) -> str:
    if given.epsilon is None:
        parts = ["No bound on ε holds" if _lack(given) == NO_BOUND else _lack(given).capitalize()]
    else:
        delta = "" if given.delta is None else f", with δ = {given.delta:g}"
        which = "ε" if given.epsilon_nominal is None else "The true ε, not the nominal one,"
        parts = [f"{which} holds for one whole run{delta}"]
    if given.caveat:
        parts[0] += f": {_VERDICT.sub('', given.caveat)}"
    if given.epsilon is not None:
        parts += [f"Unit protected: {given.unit}", f"Trusted: {given.trusted}"]
        parts += [f"Not covered: {'; '.join(given.excludes)}"] * bool(given.excludes)
    return " ".join(f"{text.printable(part).rstrip('.')}." for part in parts)
