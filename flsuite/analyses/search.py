"""Newton's method in few exchanges, also where an estimate runs off to infinity.

Along a direction that separates some rows, Newton's step adds about 1 to their margins, and the
curvature falls by a factor e. Where that shows, the sites try several lengths of step at once.
A direction whose curvature has all but gone is separated, and is left where it is.

All is in a memory of arrays, on the scale of the standardised columns:

    used      the columns that are no combination of earlier ones
    gram      their first Hessian, by which later curvature is measured
    trials    (trials, used): where the sites are asked next
    best      the last weights that lowered the objective
    weights   the estimates so far, which are one `step` further
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from scipy.linalg import eigh, solve_triangular

from flclassificationdata.rows import Array, Arrays

MOST_TRIALS = 4
_CONVERGED = 1e-13  # the Newton decrement: the squared length of a step, in standard errors
_ONE_MORE = 1e-10  # from here one step reaches the rounding, whatever that is
_FLAT = 1e-9  # of a direction's first curvature
_SLOW = 0.55  # of its curvature one step before
_ROUNDING = 1e-13  # of a sum
_COLLINEAR = 1e-9  # of a column's variance, left over by the columns before it
_LONGER = np.array([0, 1.5, 6, 22])  # further steps along the slow directions
_SHORTER = np.array([1 / 100, 1 / 25, 1 / 6, 1 / 2])


class Status(IntEnum):
    SEARCHING = 0
    CONVERGED = 1
    SEPARATED = 2  # the likelihood rises for ever along the `flat` directions
    COMPLETELY_SEPARATED = 3  # every row is on its own side


def status_of(memory: Arrays) -> Status:
    return Status(int(memory.get("status", 0)))


def independent(gram: Array, weight: float) -> tuple[Array, Array]:
    """Which columns are no combination of those before them, as R's glm chooses them.

    Also each column as a combination of the kept ones before it: zero if it is kept. A column of
    variance 1 has about this `weight` on the diagonal.
    """
    kept: list[int] = []
    factor, combinations = np.zeros(gram.shape), np.zeros(gram.shape)
    for column in range(len(gram)):
        lower, own = factor[: len(kept), : len(kept)], gram[column, column]
        row = solve_triangular(lower, gram[kept, column], lower=True) if kept else np.zeros(0)
        if (rest := own - row @ row) > _COLLINEAR * own + _ROUNDING * weight:
            factor[len(kept), : len(kept) + 1] = [*row, np.sqrt(rest)]
            kept.append(column)
        elif kept and own > _ROUNDING * weight:
            combinations[column, kept] = solve_triangular(lower.T, row)
    return np.array(kept, np.int64), combinations


def best_trial(memory: Arrays, sums: Sequence[Arrays]) -> int | None:
    """The furthest of those with the lowest objective, unless all have overshot."""
    losses = np.concatenate([own["loss"] for own in sums])
    objectives = losses + memory["trials"] ** 2 @ memory["ridge"] / 2
    lowest, before = objectives.min(), float(memory.get("objective", np.inf))
    if lowest > before + _COLLINEAR * (1 + abs(before)):
        return None
    return int(np.flatnonzero(objectives <= lowest + _ROUNDING * abs(lowest))[-1])


def shortened(memory: Arrays) -> Arrays:
    step = memory["trials"][0] - memory["best"]
    return memory | {"trials": memory["best"] + _SHORTER[:, None] * step}


def advanced(memory: Arrays, best: Array, sums: Arrays, *, quadratic: bool) -> Arrays:
    """After a step from `best`, at which the `sums` are. A `quadratic` loss needs two."""
    ridge = memory["ridge"]
    hessian, gram = sums["hessian"] + np.diag(ridge), memory["gram"] + np.diag(ridge)
    curvatures, axes = eigh(hessian, gram)
    slopes, travelled = (sums["gradient"] + ridge * best) @ axes, best @ gram @ axes
    flat = (curvatures < _FLAT) & (np.abs(slopes) < 100 * _FLAT * np.abs(travelled))
    lengths = np.where(flat, 0, -slopes / np.maximum(curvatures, _FLAT))
    decrement = -slopes @ lengths
    # Far out, the curvature says little of the way back.
    most = np.where(curvatures < 0.05, np.linalg.norm(travelled), np.inf)
    lengths = np.clip(lengths, -most, most)
    before = np.einsum("ij,ij->j", axes, memory.get("hessian", hessian) @ axes)
    slow = axes @ (lengths * (curvatures < _SLOW * before))
    weights = best + axes @ lengths
    settled = decrement < _CONVERGED or memory.get("decrement", np.inf) < _ONE_MORE * ~slow.any()
    status = Status.SEPARATED if flat.any() else Status.CONVERGED
    if not ("best" in memory if quadratic else settled):
        status = Status.SEARCHING
    return memory | {
        "best": best,
        "weights": weights,
        "trials": weights + _LONGER[: MOST_TRIALS if slow.any() else 1, None] * slow,
        "objective": np.array(sums["loss"][0] + ridge @ best**2 / 2),
        "decrement": np.array(decrement),
        "hessian": hessian,
        "covariance": (axes[:, ~flat] / np.maximum(curvatures[~flat], _FLAT)) @ axes[:, ~flat].T,
        "flat": axes[:, flat],
        "status": np.array(int(status)),
    }
