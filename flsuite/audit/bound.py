"""A lower bound on epsilon from one run (Steinke, Nasr and Jagielski, 2023, Corollary 5.4)."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

from flclassificationdata.rows import Array

_SIGNIFICANCE = 0.05
_SHARES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)  # of the canaries, guessed from each end


def epsilon_lower(canaries: int, guesses: int, correct: int, delta: float) -> float:
    """The largest epsilon that so many correct guesses rule out, with 95% confidence."""

    def excess(epsilon: float) -> float:
        # chances[i]: that randomised response at this epsilon gets at least correct - i right
        chances = binom.sf(correct - 1 - np.arange(correct + 1), guesses, expit(epsilon))
        slope = ((chances[1:] - chances[0]) / np.arange(1, correct + 1)).max(initial=0)
        return float(chances[0] + 2 * canaries * delta * slope - _SIGNIFICANCE)

    return 0.0 if not guesses or excess(0) >= 0 else float(brentq(excess, 0, 50))


def guess(scores: Array, included: Array, thresholds: tuple[float, float]) -> tuple[int, int]:
    """Guesses made, and guesses right: out below the first threshold, in above the second."""
    out, inside = scores < thresholds[0], scores > thresholds[1]
    return int(out.sum() + inside.sum()), int((out & ~included).sum() + (inside & included).sum())


def best_thresholds(scores: Array, included: Array, delta: float) -> tuple[float, float]:
    """The thresholds that give these canaries the highest bound. Apply them to other canaries."""
    lows = [np.quantile(scores, share) if share else -np.inf for share in _SHARES]
    highs = [np.quantile(scores, 1 - share) if share else np.inf for share in _SHARES]

    def merit(pair: tuple[float, float]) -> tuple[float, int]:
        guesses, correct = guess(scores, included, pair)
        return epsilon_lower(len(scores), guesses, correct, delta), guesses

    return max(((float(low), float(high)) for low in lows for high in highs), key=merit)
