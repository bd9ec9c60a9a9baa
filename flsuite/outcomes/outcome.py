"""What the loop and the report need to know of the thing that is predicted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import cast

from flclassificationdata.rows import Array
from flsuite.outcomes.metrics import Metric
from flsuite.outcomes.own_metric import own_scores, own_shapes
from flsuite.outcomes.quality import Fault
from flsuite.outcomes.scores import Curves, Scores
from flsuite.outcomes.tally import FINAL_BINS, Tally
from flsuite.system.user_code import Code


class Outcome(ABC):
    """A site tallies its predictions, the tallies add up, and any sum of them gives scores."""

    @property
    @abstractmethod
    def metrics(self) -> Mapping[str, Metric]:
        """The first is the headline."""

    @property
    def headline(self) -> Metric:
        return next(iter(self.metrics.values()))

    @abstractmethod
    def tally_shapes(self, bins: int) -> dict[str, tuple[int, ...]]:
        """More `bins` give a finer score of ranks."""

    @abstractmethod
    def tallies(
        self, predicted: Array, y: Array, sizes: Sequence[int], bins: int, cut: float = 0
    ) -> list[Tally]:
        """One for each of several sites, whose rows follow each other and number `sizes`."""

    def tally(self, predicted: Array, y: Array, bins: int = FINAL_BINS, cut: float = 0) -> Tally:
        return self.tallies(predicted, y, [len(y)], bins, cut)[0]

    @abstractmethod
    def counts_rows(self, tally: Tally) -> bool:
        """Whether a tally of the right shapes could come from one row or more."""

    def fault_in(self, tally: Tally | None, bins: int, own: Code | None = None) -> str | None:
        """What keeps a site's scores from being added, if anything. No `bins` asked for none."""
        if tally is None:
            return "sent no scores" if bins else None
        shapes = {name: array.shape for name, array in tally.items()}
        if shapes != self.tally_shapes(bins) | own_shapes(own):
            return "sent scores in a wrong shape"
        # On a few values NumPy takes several times as long, and thousands of sites are checked.
        floats = [array.ravel().tolist() for array in tally.values() if array.dtype.kind == "f"]
        finite = math.isfinite(sum(map(sum, floats)))
        return None if finite and self.counts_rows(tally) else "sent scores that count no rows"

    @abstractmethod
    def usual_scores(self, tallies: Sequence[Tally]) -> list[Scores]: ...

    def scores_of_each(self, tallies: Sequence[Tally]) -> list[Scores]:
        found = self.usual_scores(tallies)
        for scores, tally in zip(found, tallies, strict=True):
            if own := own_scores(tally):
                scores.own = own
        return found

    def scores(self, tally: Tally) -> Scores:
        return self.scores_of_each([tally])[0]

    def hits(self, tally: Tally) -> tuple[int, int]:
        """The rows whose class is predicted rightly, and all of them."""
        return 0, self.scores(tally).rows

    def value(self, scores: Scores, key: str) -> float | None:
        """One of the `metrics`, or None where these rows do not define it."""
        return cast(float | None, getattr(scores, key))

    @abstractmethod
    def baseline(self, scores: Scores) -> dict[str, float]:
        """The metrics, on the same rows, of the best answer that ignores the features."""

    @abstractmethod
    def faults(self, scores: Scores) -> list[Fault]:
        """What makes the model useless, or its scores misleading. A sound model has none."""

    def positive_in(self, scores: Scores) -> int | None:
        """The position of the positive one of two classes."""
        return None

    def curves(self, tally: Tally, scores: Scores) -> Curves | None:
        """Of a tally with `FINAL_BINS`."""
        return None
