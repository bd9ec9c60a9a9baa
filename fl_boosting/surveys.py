"""What the server asks before the first tree: the bins' edges, and how the labels lie."""

import numpy as np

from fl_boosting.columns import BinnedColumns
from fl_boosting.trees import on_grid
from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.learning.bins import edge_surveys
from flsuite.learning.newton_trees import prior_margins
from flsuite.learning.outcome_surveys import outcome_surveys
from flsuite.settings import Settings


def surveys(settings: Settings, schema: Schema, columns: BinnedColumns) -> list[Step]:
    """They put `prior` or the outcome's scale into the model, and any `edges` into the memory."""
    labels = outcome_surveys(settings, schema) or [_Classes(len(schema.classes))]
    if not len(columns.numbers):
        return labels
    edges = edge_surveys(len(columns.numbers), columns.bins, fine_tails=not schema.classes)
    labels += labels[-1:] * (len(edges) - len(labels))
    return [_LabelsAndEdges(*pair, columns.numbers) for pair in zip(labels, edges, strict=True)]


class _Classes(Step):
    def __init__(self, classes: int) -> None:
        self.classes = classes

    def layout(self, question: Question) -> dict[str, Part]:
        return {"classes": Part((self.classes,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return Answer({"classes": np.bincount(rows.y, minlength=self.classes)})

    def update(self, state: State, question: Question, total: Total) -> State:
        prior = on_grid(prior_margins(total["classes"]))
        return State(state.model | {"prior": prior}, state.memory)


class _LabelsAndEdges(Step):
    """Both in one exchange."""

    def __init__(self, labels: Step, edges: Step, numbers: Array) -> None:
        self.labels, self.edges, self.numbers = labels, edges, numbers

    def question(self, state: State, number: int) -> Question:
        one, other = (step.question(state, number) for step in (self.labels, self.edges))
        return Question(number, one.arrays | other.arrays)

    def layout(self, question: Question) -> dict[str, Part]:
        return self.labels.layout(question) | self.edges.layout(question)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        cells = self.edges.answer(question, Rows(rows.x[:, self.numbers], rows.y), rng)
        return Answer(self.labels.answer(question, rows, rng).arrays | cells.arrays)

    def update(self, state: State, question: Question, total: Total) -> State:
        return self.labels.update(self.edges.update(state, question, total), question, total)
