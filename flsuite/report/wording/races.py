"""Which arm is the quickest on the simulated clock."""

from collections.abc import Sequence
from statistics import fmean

from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.races import Race, races
from flsuite.report.wording import formatting

NEVER = "never"
METHOD = (
    "An arm has reached the score at its first scored round that is as good as the baseline's "
    "final model in the same seed. Times and traffic are medians over seeds."
)


def chief(arms: Sequence[Arm]) -> list[Race]:
    """Of a study that is about time: the field with the slowest sites."""
    return max(races(arms), key=lambda own: own[0].arm.settings.get("clock.slow") or 0, default=[])


def sentence(field: Sequence[Race]) -> str:
    own, *others = field
    metric, baseline = own.arm.metric, formatting.quoted(own.arm.title)
    score = metric.stated(fmean(own.arm.headlines.values()))
    target = f"the final {metric.name} of {baseline}, {score},"
    if not (arrived := [race for race in others if race.seconds is not None]):
        who = "No other arm reaches" if others[1:] else f"{_called(others[0])} does not reach"
        seeds = ", in most seeds," * any(race.arrived for race in others)
        return f"{who}{seeds} {target} for which that takes {seconds(own)} of simulated time"
    first = min(arrived, key=lambda race: race.seconds or 0)
    said = f"{_called(first)} reaches {target} after {seconds(first)} of simulated time"
    if first.arrived < len(first.arrivals):
        said += f" (in {first.arrived} of {len(first.arrivals)} seeds)"
    return f"{said}, where {baseline} takes {seconds(own)}"


def seconds(race: Race) -> str:
    return NEVER if race.seconds is None else formatting.seconds(race.seconds)


def speed_up(race: Race) -> str:
    return formatting.UNMEASURED if race.speed_up is None else f"{race.speed_up:.2f}×"


def _called(race: Race) -> str:
    return formatting.quoted(race.arm.title)
