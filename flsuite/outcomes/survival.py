"""The time to an event, which some rows were not watched for long enough to show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes import quality
from flsuite.outcomes.metrics import OF_SURVIVAL, Metric
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.scores import Scores
from flsuite.outcomes.tally import Tally


@dataclass(frozen=True)
class Survival(Outcome):
    """Predictions are (rows, 1) risks, and `y` is (rows, 2): the time, and 1 for an event.

    The score is Harrell's C-index over the pairs within each site. A pair across two sites would
    need their rows' times and risks in one place.
    """

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return OF_SURVIVAL

    def tally_shapes(self, bins: int) -> dict[str, tuple[int, ...]]:
        return {"pairs": (4,)}  # rows, events, comparable pairs, and the concordant among them

    def tallies(
        self, predicted: Array, y: Array, sizes: Sequence[int], bins: int, cut: float = 0
    ) -> list[Tally]:
        sites = (slice(*ends) for ends in pairwise([0, *accumulate(sizes)]))
        return [{"pairs": _pairs(predicted[own, 0], *y[own].T)} for own in sites]

    def counts_rows(self, tally: Tally) -> bool:
        rows, events, pairs, concordant = tally["pairs"].tolist()
        return bool(rows >= 1 and 0 <= events <= rows and 0 <= concordant <= pairs)

    def usual_scores(self, tallies: Sequence[Tally]) -> list[Scores]:
        return [
            Scores(rows=int(rows), events=int(events), c_index=right / pairs if pairs else None)
            for rows, events, pairs, right in (tally["pairs"].tolist() for tally in tallies)
        ]

    def baseline(self, scores: Scores) -> dict[str, float]:
        return {"c_index": 0.5}

    def faults(self, scores: Scores) -> list[quality.Fault]:
        if scores.c_index is None:
            return [quality.Fault("no pairs")]
        return [quality.Fault("unranked")] if scores.c_index <= 0.5 else []


def _pairs(risks: Array, times: Array, events: Array) -> Array:
    """An event is compared with each row that outlasts it, as one censored at that time does.

    Equal risks count as half concordant. Two places in the order of time first differ in one bit,
    so a search for each bit meets every pair once, and the work grows as n log² n.
    """
    is_event = events > 0
    places = 2 * np.unique(times, return_inverse=True)[1] + ~is_event
    ranks = np.unique(risks, return_inverse=True)[1]
    pairs, concordant = 0, 0.0
    for bit in range(int(places.max(initial=0)).bit_length()):
        starts, is_later = (places >> bit + 1) * len(ranks), places >> bit & 1 == 1
        later, earlier = np.sort((starts + ranks)[is_later]), is_event & ~is_later
        first, below, up_to, last = (
            int(np.searchsorted(later, starts[earlier] + rank).sum())
            for rank in (0, ranks[earlier], ranks[earlier] + 1, len(ranks))
        )
        pairs += last - first
        concordant += (below + up_to) / 2 - first
    return np.array([len(ranks), is_event.sum(), pairs, concordant], np.float64)
