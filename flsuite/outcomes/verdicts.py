"""Whether one model beats another: the one rule, for a report and for a real site."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from flsuite.outcomes.metrics import Metric
from flsuite.outcomes.scores import Scores

Verdict: TypeAlias = Literal["gains", "loses", "cannot tell"]

DECIMALS = 3  # a gain that rounds to zero in so many, of its unit, has no verdict
_FEWEST = 6  # rows. Fewer all agree by luck more often than one time in twenty
_ROUNDING = 1e-9
_SLIGHT = 0.01  # of a score: no rows are asked for to find a smaller gain
_POWER = 2.8  # standard errors, at which four studies in five find a gain


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the 95% Student-t interval; one seed gives none
    # Shown in its place: the interval of one noisy score, or one that is cut to what is possible.
    bounds: tuple[float, float] | None = None
    error: float = 0  # the standard error
    unit: float = 1  # of a gain: its `Metric.unit`

    @classmethod
    def around(
        cls, mean: float, error: float, freedom: float, possible: tuple[float, float]
    ) -> "Estimate":
        from scipy.special import stdtrit

        if not freedom:
            return cls(mean, None)
        margin = float(stdtrit(freedom, 0.975)) * error
        whole = mean - margin, mean + margin
        cut = max(whole[0], possible[0]), min(whole[1], possible[1])
        return cls(mean, margin, None if cut == whole else cut, error)

    @property
    def ends(self) -> tuple[float, float]:
        margin = self.margin or 0
        return self.bounds or (self.mean - margin, self.mean + margin)


def telling_rows(scores: Scores, metric: Metric) -> int:
    """The rows on which a score rests. One that weighs classes equally rests on the rarest."""
    if scores.events is not None:
        return scores.events
    by_class = metric.key in ("auc", "f1_macro", "balanced_accuracy")
    return min(filter(None, map(sum, scores.confusion))) if by_class else scores.rows


def gain_on_rows(
    metric: Metric, gain: float, error: float, freedom: int, rows: float, score: float = 1
) -> Estimate:
    """However often they are resampled, the `telling_rows` show no more than their number can.

    A score moves in steps of one row, so a handful of rows may show no error by luck. A metric
    in the outcome's unit needs the `score` from which it is gained, to tell how large a step is.
    """
    unit = metric.unit(score)
    if rows < _FEWEST or error < _ROUNDING * unit:
        error = max(error, unit / rows)
    found = Estimate.around(gain, error, min(freedom, max(rows - 1, 1)), metric.gain_bounds)
    return replace(found, unit=unit)


def verdict(gain: Estimate) -> Verdict:
    is_slight = not round(gain.mean / gain.unit, DECIMALS)
    if gain.margin is None or abs(gain.mean) <= gain.margin or is_slight:
        return "cannot tell"
    return "gains" if gain.mean > 0 else "loses"


def rows_to_tell(gain: Estimate, rows: float, score: float) -> int | None:
    """In place of `rows`, to one digit: those that would show a gain or loss of the size seen.

    None if there is a verdict, or if it is not rows that are lacking.
    """
    size = max(abs(gain.mean), _SLIGHT * abs(score))
    if verdict(gain) != "cannot tell" or not size:
        return None
    needed = int(float(f"{rows * (_POWER * gain.error / size) ** 2:.1g}"))
    return needed if needed > rows else None
