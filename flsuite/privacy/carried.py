"""The guarantee of a model that goes on from another: it must cover the rows of both runs.

Runs add up by basic composition. Where no unit is in both, each has only its own run's loss, and
the larger bound holds for all (parallel composition; McSherry, 2009).
"""

from math import fsum

from flsuite.store.records import Guarantee

_EARLIER_ROWS = "the rows of earlier runs that had no such bound"


def carried_over(own: Guarantee, start: Guarantee | None, apart: str | None) -> Guarantee:
    """`apart` says why no unit is in both runs, if none is."""
    if own.epsilon is None:
        return own
    given = own.model_copy(update={"epsilon_run": own.epsilon, "delta_run": own.delta})
    if start is None or start.epsilon is None or start.unit != own.unit:
        if apart:
            note = f"it holds only for the rows of this run, which are new since {apart}"
            return _with(given, note, excludes=[_EARLIER_ROWS, *own.excludes])
        why = "has no bound" if not (start and start.epsilon) else f"protects {start.unit}"
        reason = (
            f"the starting model {why}, so this run's epsilon of {own.epsilon:g} holds only for "
            "those whom it never saw"
        )
        lacking = {"epsilon": None, "delta": None, "epsilon_nominal": own.epsilon}
        return _with(given, reason, lack="no bound", caveat=f"no bound holds: {reason}", **lacking)

    combine, how = (max, "the larger") if apart else (fsum, "the sum")
    note = f"it is {how} of the starting model's {start.epsilon:g} and this run's {own.epsilon:g}"
    note += f", since {apart}" if apart else ""
    trusted = start.trusted
    if own.trusted not in trusted:
        trusted = f"{own.trusted}; and for the starting model, {trusted}"
    return _with(
        given,
        note,
        epsilon=round(combine([start.epsilon, own.epsilon]), 12),
        delta=combine([start.delta or 0, own.delta or 0]),
        trusted=trusted,
        excludes=list(dict.fromkeys([*start.excludes, *own.excludes])),
        kinds=start.kinds | own.kinds,
    )


def _with(given: Guarantee, note: str, **changes: object) -> Guarantee:
    reason = "; ".join(filter(None, [given.reason, note]))
    return given.model_copy(update={"reason": reason, "caveat": reason} | changes)
