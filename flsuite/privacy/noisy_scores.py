"""Scores that leave a site only with noise: one small histogram of its held-out rows, once a run.

No row both trains and is held out, so under a split that no other row can change, these rows get
the run's whole (epsilon, delta) again, by parallel composition (McSherry, 2009). The histogram is a
sum like any other, so it gets the run's masks, and shared noise where the run has that.
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Classifier, Part, Question, State, Step, Total
from flsuite.learning.threshold import cut_of

# Of the second of two classes' probability. Every further bin would add noise to each total.
EDGES = (0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1.0)


def edges_around(cut: float) -> Array:
    """Moved by the log-odds of a model's threshold, so that the middle one is that threshold."""
    return np.asarray(expit(logit(EDGES) + cut) if cut else EDGES)


def counts_shape(classes: int) -> tuple[int, int]:
    """By true class, and by bin or, with over two classes, by predicted class."""
    return classes, len(EDGES) - 1 if classes == 2 else classes


class HeldOutCounts(Step):
    """Each row adds 1 to one count, whatever the model in the question makes of it."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier, self.shape = classifier, counts_shape(len(classifier.schema.classes))

    def layout(self, question: Question) -> dict[str, Part]:
        return {"counts": Part(self.shape, per_row=1, sensitivity=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        logs, counts = self.classifier.predict(question.arrays, rows.x), np.zeros(self.shape)
        if logs.shape != (len(rows), len(counts)):
            raise ValueError("expected a prediction for each row and class")
        if len(counts) == 2:
            edges = edges_around(cut_of(question.arrays))[1:-1]
            cells = np.searchsorted(edges, np.nan_to_num(np.exp(logs[:, 1]), nan=0.5))
        else:
            cells = logs.argmax(axis=1)
        np.add.at(counts, (rows.y, cells), 1)
        return Answer({"counts": counts})

    def update(self, state: State, question: Question, total: Total) -> State:
        return state
