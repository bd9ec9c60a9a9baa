"""Scores that leave a site only with noise: one small histogram of its held-out rows, once a run.

No row both trains and is held out, so under a split that no other row can change, these rows get
the run's whole (epsilon, delta) again, by parallel composition (McSherry, 2009). The histogram is a
sum like any other, so it gets the run's masks, and shared noise where the run has that.
"""

from typing import Any

import numpy as np

from flclassificationdata.rows import Rows
from flsuite.classifier import Answer, Classifier, Part, Question, State, Step, Total
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.noisy_counts import counted, counts_shape


class HeldOutCounts(Step):
    """Each row adds 1 to one count, whatever the model in the question makes of it."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier, self.shape = classifier, counts_shape(len(classifier.schema.classes))

    def layout(self, question: Question) -> dict[str, Part]:
        return {"counts": Part(self.shape, per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        logs = self.classifier.predict(question.arrays, rows.x)
        if logs.shape != (len(rows), self.shape[0]):
            raise ValueError("expected a prediction for each row and class")
        return Answer({"counts": counted(logs, rows.y, cut_of(question.arrays))})

    def update(self, state: State, question: Question, total: Total) -> State:
        return state
