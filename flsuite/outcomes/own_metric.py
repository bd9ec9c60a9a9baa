"""`own_metric`: a user's score, as two sums that ride in a tally."""

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flsuite.outcomes.tally import Tally
from flsuite.system.user_code import Code

_PREFIX = "own "


def own_tally(code: Code, predicted: Array, y: Array, *, of_classes: bool) -> Tally:
    """The function gives a value for each row, or a numerator and a denominator for each."""
    function = code.bound()
    with code.blamed():
        found = function(np.exp(predicted) if of_classes else predicted[:, 0].copy(), y.copy())
        pair = [np.asarray(own, np.float64) for own in _as_pair(found, len(y))]
    if [own.shape for own in pair] != [(len(y),)] * 2:
        raise InputError(
            f"{code.title} must give a value for each row, or a tuple of a numerator and a "
            "denominator for each: a score of all rows at once does not add up over sites"
        )
    if not np.isfinite(sums := np.sum(pair, axis=1)).all():
        raise InputError(f"{code.title} gave NaN or infinity")
    return {_PREFIX + code.name: sums}


def _as_pair(found: object, rows: int) -> tuple[object, ...]:
    return found if isinstance(found, tuple) else (found, np.ones(rows))


def own_shapes(code: Code | None) -> dict[str, tuple[int, ...]]:
    return {_PREFIX + code.name: (2,)} if code else {}


def own_scores(tally: Tally) -> dict[str, float]:
    """There is none where the denominator is 0."""
    sums = {key.removeprefix(_PREFIX): tally[key] for key in tally if key.startswith(_PREFIX)}
    return {name: float(above / below) for name, (above, below) in sums.items() if below}
