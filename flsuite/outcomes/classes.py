"""The outcome of a classifier: one of several classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes import class_scores, quality
from flsuite.outcomes.metrics import OF_CLASSES, Metric
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.scores import Curves, Level, Scores
from flsuite.outcomes.tally import Tally

_MOST_POINTS = 200  # of a curve, along each axis
# The Brier score of more than two classes is summed over them.
_OF_MANY = {"f1_macro": OF_CLASSES["f1_macro"]} | OF_CLASSES
_OF_MANY["brier"] = replace(OF_CLASSES["brier"], bounds=(0, 2))


@dataclass(frozen=True)
class Classes(Outcome):
    """Predictions are (rows, classes) log-probabilities, and `y` holds positions in `names`."""

    names: tuple[str, ...]
    positive: str | None = None  # of two: the one that sensitivity refers to

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return OF_CLASSES if len(self.names) == 2 else _OF_MANY

    def tally_shapes(self, bins: int) -> dict[str, tuple[int, ...]]:
        return class_scores.tally_shapes(len(self.names), bins)

    def tallies(
        self, predicted: Array, y: Array, sizes: Sequence[int], bins: int, cut: float = 0
    ) -> list[Tally]:
        return class_scores.tallies(predicted, y, sizes, bins, cut)

    def counts_rows(self, tally: Tally) -> bool:
        confusion = tally["confusion"]
        return bool(np.count_nonzero(confusion) and not np.count_nonzero(confusion < 0))

    def usual_scores(self, tallies: Sequence[Tally]) -> list[Scores]:
        return list(map(Scores.model_validate, class_scores.scores_of_each(tallies)))

    def hits(self, tally: Tally) -> tuple[int, int]:
        rows = tally["confusion"].tolist()  # on so few values, NumPy takes longer
        return sum(row[own] for own, row in enumerate(rows)), sum(map(sum, rows))

    def positive_in(self, scores: Scores) -> int | None:
        """Where none is named, it is the rarer."""
        if len(self.names) != 2:
            return None
        if self.positive is not None:
            return self.names.index(self.positive)
        first, second = map(sum, scores.confusion)
        return int(second <= first)

    def value(self, scores: Scores, key: str) -> float | None:
        if key not in ("sensitivity", "specificity"):
            return super().value(scores, key)
        if (positive := self.positive_in(scores)) is None:
            return None
        return quality.recall(scores, positive if key == "sensitivity" else 1 - positive)

    def baseline(self, scores: Scores) -> dict[str, float]:
        return quality.trivial(scores, self.positive_in(scores))

    def faults(self, scores: Scores) -> list[quality.Fault]:
        return quality.diagnose(scores, self.names)

    def curves(self, tally: Tally, scores: Scores) -> Curves | None:
        if not tally["levels"].size:
            return None
        positive = self.positive_in(scores)
        odds = tally["odds"].sum(axis=0) if positive is None else tally["odds"][positive]
        so_far = np.vstack([[0, 0], odds[:, ::-1].T.cumsum(axis=0)])
        steps = so_far * _MOST_POINTS // np.maximum(so_far[-1], 1)
        moved = np.r_[True, np.diff(steps, axis=0).any(axis=1)]
        levels = [
            Level(
                threshold=threshold,
                negatives=int(negatives),
                positives=int(positives),
                mean_probability=mass / (negatives + positives) if negatives + positives else None,
            )
            for threshold, negatives, positives, mass in zip(
                class_scores.THRESHOLDS, *tally["levels"][positive or 0], strict=True
            )
        ]
        return Curves(roc=list(map(tuple, so_far[moved].tolist())), levels=levels)
