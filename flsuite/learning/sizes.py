"""How large each site's numbers are, so that a site can tell whether its unit is the others'."""

from dataclasses import dataclass

import numpy as np

from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.learning.ranges import EDGES, ZERO

_PER_DOUBLING, _LOWEST, _STEPS = 4, -20, 224  # the scale runs from 2**-20 to 2**36
_LEAST_ROWS, _LEAST_VALUES = 10, 9  # of a measurement; fewer values are levels
_ROWS_OF_ZEROS = 30
_TAIL = 1.28  # standard deviations, within which four fifths of the rows lie
_LEAST_RATIO = 1.8  # of two units
_WIDER = 2  # steps, by which the spread must be larger too
# In a noisy histogram: a site's rows, or the others', and the sign that there are none.
_WINDOW, _PRESENT, _ABSENT, _STRAY = 3, 5.0, 2.5, 0.05
_LEVELS = 16  # below it, numbers may be codes for categories


@dataclass(frozen=True)
class Apart:
    """The usual size of a column at one site, and at those that it lies apart from."""

    own: float
    others: float


class ColumnSizes(Step):
    """Each site counts once, so that a large one in another unit cannot outvote the others.

    From the moments of a column's logarithms it marks the low and the high end of its usual
    values, and it marks their spread, on a scale whose steps are 19%. `zeros` says whether it has
    0 throughout, and whether it has measurements and never 0.
    """

    def __init__(self, schema: Schema, features: list[int], coded: list[int]) -> None:
        """In the `coded` features, 0 may stand for a gap."""
        self.roles, self.features, self.coded = schema.roles, features, coded

    def layout(self, question: Question) -> dict[str, Part]:
        columns = len(self.features)
        return {"sizes": Part((columns, 3, _STEPS), 1), "zeros": Part((columns, 2), 1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        arrays = {name: np.zeros(part.shape) for name, part in self.layout(question).items()}
        for place, feature in enumerate(self.features):
            cells = rows.x[:, feature].astype(np.float64)
            if self.roles[feature + 1 : feature + 2] == ("gap",):
                cells = cells[rows.x[:, feature + 1] == 0]
            sizes = np.abs(cells[cells != 0])  # 0 has no unit
            if is_measured := len(sizes) >= _LEAST_ROWS and len(set(sizes)) >= _LEAST_VALUES:
                arrays["sizes"][place, [0, 1, 2], _marks(sizes)] = 1
            if len(cells) >= _ROWS_OF_ZEROS:
                arrays["zeros"][place] = not cells.any(), is_measured and cells.all()
        return Answer(arrays)

    def update(self, state: State, question: Question, total: Total) -> State:
        is_code = (total["zeros"] > 0.5).all(axis=1) & np.isin(self.features, self.coded)
        return State(state.model, state.memory | {"blank": np.array(self.features)[is_code]})


def _marks(sizes: Array) -> Array:
    logs = np.log2(sizes)
    reach = max(_TAIL * logs.std(), np.log2(_LEAST_RATIO) / 2)
    spread = np.ptp(np.percentile(sizes, [10, 90])) or sizes.std()
    marks = np.array([logs.mean() - reach, logs.mean() + reach, np.log2(spread)])
    return np.asarray(np.clip((marks - _LOWEST) * _PER_DOUBLING, 0, _STEPS - 1), np.int64)


def apart_by_marks(own: Array, pooled: Array) -> Apart | None:
    """If at least half of the sites lie wholly above or below this one, in size and in spread.

    Both are one column of `ColumnSizes`.
    """
    if not own.any():
        return None
    (low, high, spread), (lows, highs, spreads) = own.argmax(axis=1), np.rint(pooled)
    steps = np.arange(_STEPS)
    below = min(highs[steps < low].sum(), spreads[steps <= spread - _WIDER].sum())
    above = min(lows[steps > high].sum(), spreads[steps >= spread + _WIDER].sum())
    if below + above < max(lows.sum() / 2, 1):
        return None
    ends = (np.searchsorted(np.cumsum(end), end.sum() / 2) for end in (pooled - own)[:2])
    middles = np.array([low + high + 1, sum(ends) + 1]) / 2
    return Apart(*2 ** (middles / _PER_DOUBLING + _LOWEST))


def apart_by_counts(own: Array, pooled: Array, own_noise: float, noise: float) -> Apart | None:
    """If a site has rows only where the others have none, and they only where it has none.

    Both are one column of a noisy `RangeSurvey`. `noise` is that of the others' counts. Only
    positive numbers are compared.
    """
    ours, theirs = (counts[ZERO + 1 : len(EDGES) - 1] for counts in (own, pooled - own))
    here, there = (_window(counts) for counts in (ours, theirs))
    peaks = [near.start + counts[near].argmax() for near, counts in ((here, ours), (there, theirs))]
    sizes = EDGES[ZERO + 1 + np.array(peaks)] * 2**0.5
    own_noise, noise = own_noise * _WINDOW**0.5, noise * _WINDOW**0.5
    least = min(ours[here].sum(), theirs[there].sum())
    is_apart = (
        abs(peaks[0] - peaks[1]) >= _WINDOW
        and sizes.max() > _LEVELS
        and ours[here].sum() > max(_PRESENT * own_noise, _LEAST_ROWS)
        and theirs[there].sum() > max(_PRESENT * noise, _LEAST_ROWS)
        and ours[there].sum() <= max(_ABSENT * own_noise, _STRAY * least)
        and theirs[here].sum() <= max(_ABSENT * noise, _STRAY * least)
    )
    return Apart(*sizes) if is_apart else None


def _window(counts: Array) -> slice:
    """The fullest bin with its neighbours."""
    start = max(int(counts.argmax()) - _WINDOW // 2, 0)
    return slice(start, start + _WINDOW)
