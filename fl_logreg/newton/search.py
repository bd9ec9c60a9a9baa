"""Which terms can be estimated, and when the search ends. All is in `State.memory`."""

from enum import IntEnum

import numpy as np
from scipy.linalg import solve_triangular

from fl_logreg.newton.terms import Terms
from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array, Arrays
from flsuite.learning.solver import advance, inverse, overshot

_CONVERGED = 1e-16  # the Newton decrement
_ONE_MORE = 1e-10  # from here one step reaches the rounding, whatever that is
_FLAT = 1e-8  # as a share of the deviance: the point at which R's glm stops
_MOVING = 0.1  # the summed squares of a step's change to the logits; a separated row adds about 1
_COLLINEAR = 1e-9  # of a term's variance, left over by the terms before it
_CONSTANT = 1e-12  # a variance below this share of the mean square is within float32's rounding


class Status(IntEnum):
    SEARCHING = 0
    CONVERGED = 1
    SEPARATED = 2  # the likelihood still rises along `step`, and will for ever
    COMPLETELY_SEPARATED = 3  # every row is on its own side


def status_of(memory: Arrays) -> Status:
    return Status(int(memory["status"][0])) if "status" in memory else Status.SEARCHING


def independent(gram: Array) -> tuple[Array, Array]:
    """Which terms are no combination of those before them, as R's glm chooses them.

    Also each term as a combination of the kept ones before it, (terms, terms): zero if it is kept.
    """
    kept: list[int] = []
    factor, combinations = np.zeros(gram.shape), np.zeros(gram.shape)
    for term in range(len(gram)):
        lower = factor[: len(kept), : len(kept)]
        row = solve_triangular(lower, gram[kept, term], lower=True) if kept else np.zeros(0)
        if (rest := gram[term, term] - row @ row) > _COLLINEAR * gram[term, term]:
            factor[len(kept), : len(kept) + 1] = [*row, np.sqrt(rest)]
            kept.append(term)
        else:
            combinations[term, kept] = solve_triangular(lower.T, row)
    return np.array(kept), combinations


def first_look(
    terms: Terms, memory: Arrays, sums: Arrays, *, penalised: bool
) -> tuple[Arrays, Array]:
    """Standardise the terms that vary over the rows of the fit, and set the others aside.

    At zero every row has the weight 1/4, so the first Hessian holds the terms' moments. Also gives
    the (terms, used) matrix that turns the terms as they were summed into the new ones.
    """
    if not (rows := np.rint(sums["rows"][0])):
        raise RunError(
            "model.complete_cases leaves no training row, as each has an empty cell: "
            "put the emptiest columns in data.exclude"
        )
    products, scale = 4 * sums["hessian"], memory["spreads"]
    shifts = products[0] / rows
    means = memory["means"] + scale * shifts
    variances = scale**2 * (np.diag(products) / rows - shifts**2)
    varies = variances > _CONSTANT * np.maximum(variances + means**2, scale**2)
    spreads = np.sqrt(np.where(varies, variances, 1))
    for flags in terms.factors:  # the first level that has rows is the reference
        varies[flags[(rows * means[flags] > 0.5).argmax()]] = False
    varies[0], means[0], spreads[0], shifts[0] = True, 0, 1, 0
    matrix = np.eye(len(terms))
    matrix[0] -= shifts
    matrix = (matrix * scale / spreads)[:, varies]
    kept, combinations = independent(gram := matrix.T @ products @ matrix)
    if penalised:  # the penalty shares an effect among collinear terms
        kept = np.arange(len(gram))
    events = np.rint(rows / 2 - sums["gradient"][0])
    return {
        "rows": np.array([rows - events, events]),
        "means": means,
        "spreads": spreads,
        "reach": (memory["reach"] + np.abs(shifts)) * scale / spreads,
        "varying": np.flatnonzero(varies),
        "combinations": combinations,
        "used": np.flatnonzero(varies)[kept],
        "gram": gram[np.ix_(kept, kept)],
        "weights": np.zeros(len(kept)),
        "decrement": np.full(1, np.inf),
    }, matrix[:, kept]


def searched(memory: Arrays, sums: Arrays, ridge: Array) -> Arrays:
    """The memory after one step of the solver, with the search's `Status`."""
    after = advance(memory, sums, ridge)
    if overshot(memory, sums, ridge):
        return after
    step, decrement, before = after["step"], after["decrement"][0], memory["decrement"][0]
    if sums["loss"][0] < np.log(2) and not ridge.any():
        status = Status.COMPLETELY_SEPARATED
    elif step @ memory["gram"] @ step > _MOVING:
        flat = max(decrement, before) < _FLAT * (2 * after["objective"][0] + 0.1)
        # A penalty keeps every slope finite, so there only an intercept can run off.
        runs_off = ridge @ step**2 <= 0.01 * decrement
        status = Status.SEPARATED if flat and runs_off else Status.SEARCHING
    else:
        close = decrement < _CONVERGED or before < _ONE_MORE
        status = Status.CONVERGED if close else Status.SEARCHING
    return after | {
        "covariance": inverse(sums["hessian"] + np.diag(ridge)),
        "deviance": 2 * sums["loss"],
        "status": np.array([int(status)]),
    }
