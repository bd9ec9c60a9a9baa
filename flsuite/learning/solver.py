"""The server's side of a fit to the optimum: Newton's method, or L-BFGS without a Hessian.

All that it knows is in a memory of arrays, which starts as the `weights` alone:

    weights     where the sites are asked next
    step        the way there from the last weights that lowered the objective
    objective   the loss and the penalty at those weights
    decrement   g' H^-1 g there: the squared length of the full step, in standard errors
"""

import numpy as np

from flclassificationdata.rows import Array, Arrays

_WORSE = 1e-9  # a rise of the objective by this share is more than rounding
_PAIRS = 30  # of steps with the gradient's change, from which L-BFGS infers the curvature


def overshot(memory: Arrays, sums: Arrays, ridge: Array) -> bool:
    best = memory["objective"][0] if "objective" in memory else np.inf
    return not _objective(memory, sums, ridge)[0] <= best + _WORSE * abs(best)


def advance(memory: Arrays, sums: Arrays, ridge: Array) -> Arrays:
    """The memory after one step from `weights`, at which the sites have `summed` their loss.

    The penalty is half of each squared weight times its `ridge`, on the scale of the summed loss.
    """
    weights = memory["weights"]
    if overshot(memory, sums, ridge):
        half = memory["step"] / 2
        return memory | {"step": half, "weights": weights - half}
    gradient = sums["gradient"] + ridge * weights
    if "hessian" in sums:
        step = -inverse(sums["hessian"] + np.diag(ridge)) @ gradient
    else:
        memory = _with_pair(memory, gradient)
        step = -_two_loops(gradient, memory["steps"], memory["changes"])
    return memory | {
        "weights": weights + step,
        "step": step,
        "objective": _objective(memory, sums, ridge),
        "decrement": np.array([-gradient @ step]),
    }


def inverse(hessian: Array) -> Array:
    """Along a separating direction the curvature sinks into the rounding of the rest."""
    values, axes = np.linalg.eigh(hessian)
    return np.asarray((axes / np.maximum(values, np.finfo(float).eps * values[-1])) @ axes.T)


def _objective(memory: Arrays, sums: Arrays, ridge: Array) -> Array:
    return np.asarray(sums["loss"] + ridge @ memory["weights"] ** 2 / 2)


def _with_pair(memory: Arrays, gradient: Array) -> Arrays:
    steps, changes = (memory.get(k, np.zeros((0, len(gradient)))) for k in ("steps", "changes"))
    if "objective" in memory and memory["step"] @ (change := gradient - memory["gradient"]) > 0:
        steps = np.vstack([steps, memory["step"]])[-_PAIRS:]
        changes = np.vstack([changes, change])[-_PAIRS:]
    return memory | {"gradient": gradient, "steps": steps, "changes": changes}


def _two_loops(gradient: Array, steps: Array, changes: Array) -> Array:
    """The inverse Hessian times the gradient (Nocedal and Wright, algorithm 7.4).

    Before any curvature is known, the step has a length of at most one.
    """
    if not len(steps):
        return np.asarray(gradient / max(np.linalg.norm(gradient), 1))
    way, products, shares = gradient.copy(), np.einsum("ij,ij->i", steps, changes), []
    for step, change, product in zip(steps[::-1], changes[::-1], products[::-1], strict=True):
        shares.append(step @ way / product)
        way -= shares[-1] * change
    way *= products[-1] / (changes[-1] @ changes[-1])
    for step, change, product in zip(steps, changes, products, strict=True):
        way += (shares.pop() - change @ way / product) * step
    return way
