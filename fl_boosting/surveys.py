"""What the server asks before the first tree: the bins' edges, and the rows of each class."""

import numpy as np

from fl_boosting.columns import BinnedColumns
from fl_boosting.trees import on_grid
from flclassificationdata.rows import Array, Rows
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.learning.bins import edge_surveys
from flsuite.learning.newton_trees import prior_margins


def surveys(columns: BinnedColumns, classes: int) -> list[Step]:
    """They put `prior` into the model, and the `edges` of any numbers into the server's memory."""
    if not len(columns.numbers):
        return [_Classes(classes)]
    steps = edge_surveys(len(columns.numbers), columns.bins)
    return [_ClassesAndEdges(classes, step, columns.numbers) for step in steps]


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


class _ClassesAndEdges(_Classes):
    """Both in one exchange."""

    def __init__(self, classes: int, edges: Step, numbers: Array) -> None:
        super().__init__(classes)
        self.edges, self.numbers = edges, numbers

    def question(self, state: State, number: int) -> Question:
        return self.edges.question(state, number)

    def layout(self, question: Question) -> dict[str, Part]:
        return super().layout(question) | self.edges.layout(question)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        cells = self.edges.answer(question, Rows(rows.x[:, self.numbers], rows.y), rng)
        return Answer(super().answer(question, rows, rng).arrays | cells.arrays)

    def update(self, state: State, question: Question, total: Total) -> State:
        return super().update(self.edges.update(state, question, total), question, total)
