"""Scores that leave a site only with noise: a few sums over its held-out rows, once a run.

No row both trains and is held out, so under a split that no other row can change, these rows get
the run's whole (epsilon, delta) again, by parallel composition (McSherry, 2009). The sums are
like any other, so they get the run's masks, and shared noise where the run has that.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flsuite.classifier import Answer, Classifier, Part, Question, State, Step, Total
from flsuite.learning.outcome_scale import OutcomeScale
from flsuite.learning.threshold import cut_of
from flsuite.outcomes import noisy_counts, noisy_sums
from flsuite.outcomes.noisy_counts import counted, counts_shape
from flsuite.outcomes.scores import Scores


@dataclass(frozen=True)
class NoisyScores:
    """What the server makes of the total."""

    scores: Scores
    intervals: dict[str, tuple[float, float]]
    note: str
    counts: Array | None = None  # of classes, for the curves

    @classmethod
    def of(cls, schema: Schema, model: Arrays, total: Total) -> "NoisyScores":
        if schema.classes:
            counts, noise = total["counts"], total.noise["counts"]
            scores, note = noisy_counts.estimated_scores(counts), noisy_counts.noise_note(noise)
            return cls(scores, noisy_counts.intervals(counts, noise), note, counts)
        tiers, told = _tiers(schema, model), (total["errors"], total.noise["errors"])
        return cls(tiers.scores(*told), tiers.intervals(*told), tiers.note(*told))


def held_out_sums(classifier: Classifier[Any]) -> Step:
    return HeldOutCounts(classifier) if classifier.schema.classes else HeldOutErrors(classifier)


class HeldOutCounts(Step):
    """Each row adds 1 to one count, whatever the model in the question makes of it."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier, self.shape = classifier, counts_shape(len(classifier.schema.classes))

    def layout(self, question: Question) -> dict[str, Part]:
        return {"counts": Part(self.shape, per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        logs = self.classifier.predict_apart(question.arrays, rows.x)
        if logs.shape != (len(rows), self.shape[0]):
            raise ValueError("expected a prediction for each row and class")
        return Answer({"counts": counted(logs, rows.y, cut_of(question.arrays))})

    def update(self, state: State, question: Question, total: Total) -> State:
        return state


class HeldOutErrors(Step):
    """Of a number or a count. Each row adds a bounded vector, whatever the model makes of it."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier = classifier

    def layout(self, question: Question) -> dict[str, Part]:
        return {"errors": Part((noisy_sums.SIZE,), per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        with np.errstate(all="ignore"):
            predicted = self.classifier.predict_apart(question.arrays, rows.x)
        if predicted.shape != (len(rows), 1):
            raise ValueError("expected one prediction for each row")
        tiers = _tiers(self.classifier.schema, question.arrays)
        return Answer({"errors": tiers.summed(predicted[:, 0], rows.y)})

    def update(self, state: State, question: Question, total: Total) -> State:
        return state


def _tiers(schema: Schema, model: Arrays) -> noisy_sums.Tiers:
    assert schema.outcome_range
    scale, (low, high) = OutcomeScale.of(schema, model), schema.outcome_range
    return noisy_sums.Tiers(scale.centre, scale.spread, high - low)
