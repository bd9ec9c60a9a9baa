"""What each arm leaves of a backdoor."""

from collections.abc import Sequence
from statistics import fmean

from flsuite.outcomes.metrics import BACKDOOR
from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.comparisons import on_same_splits
from flsuite.report.wording import formatting
from flsuite.report.wording.faults import faults_of

_HOSTILE = "faults.poison"


def attacked(arms: Sequence[Arm]) -> list[Arm]:
    """Those in which hostile sites try to plant one."""
    measured = (arm for arm in arms if BACKDOOR.key in arm.further and arm.headlines)
    return [arm for arm in measured if arm.mode == "federated" and arm.settings.get(_HOSTILE)]


def meaning(arms: Sequence[Arm]) -> str:
    return (
        "Backdoor success is the share of the other classes' rows that the trigger takes to the "
        "attacker's class: lower is better."
    ) * any(BACKDOOR.key in arm.further for arm in arms)


def sentence(arms: Sequence[Arm]) -> str | None:
    """The worst hit, and the best defence against as many hostile sites. A ruined model is none."""
    if not (hit := attacked(arms)):
        return None
    worst = max(hit, key=lambda arm: (arm.settings["strategy"] == "fedavg", _success(arm)))
    said = f"The backdoor's success is {_outcome(worst)}"
    others = [arm for arm in on_same_splits(worst, hit) if arm is not worst and not faults_of(arm)]
    others = [arm for arm in others if arm.settings[_HOSTILE] == worst.settings[_HOSTILE]]
    if others:
        best = _outcome(min(others, key=_success))
        said += f", and {'at its lowest ' * bool(others[1:])}{best}"
    measured = (arm for arm in on_same_splits(worst, arms) if BACKDOOR.key in arm.further)
    if honest := next((arm for arm in measured if not arm.settings.get(_HOSTILE)), None):
        said += f". With no hostile site it is {_percent(honest)}"
    return said


def _outcome(arm: Arm) -> str:
    clean = arm.metric.stated(fmean(arm.headlines.values()))
    return (
        f"{_percent(arm)} against {formatting.quoted(arm.title)} (clean {arm.metric.name} {clean})"
    )


def _percent(arm: Arm) -> str:
    return f"{formatting.rate(_success(arm))}%"


def _success(arm: Arm) -> float:
    return fmean(arm.scores(BACKDOOR.key).values())
