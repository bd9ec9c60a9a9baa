"""What is asked of real sites about the columns that a study gives no range for.

No server has seen those numbers. So each site is shown the pooled sizes, to compare its own units
with. Without noise, the server also learns what fills a gap, which the encoder writes as 0.
"""

from dataclasses import replace

import numpy as np

from flclassificationdata.features.columns import Column, remote_columns
from flclassificationdata.own.checks import is_as_is
from flclassificationdata.rows import Arrays, Rows, Schema
from flsuite.classifier import (
    Answer,
    Part,
    Question,
    SiteContext,
    State,
    Step,
    Total,
    only,
    without,
)
from flsuite.learning.column_survey import filled
from flsuite.learning.ranges import RangeSurvey
from flsuite.learning.sizes import ColumnSizes
from flsuite.learning.updates.relay import Around
from flsuite.settings import Settings

POOLED_SIZES = "pooled sizes"  # in the server's memory, and then in the question of units


def open_columns(settings: Settings) -> dict[int, Column]:
    """Real sites' columns of numbers that have no range, by their feature."""
    if settings.data.remote != "table":
        return {}
    columns = remote_columns(settings.data).columns
    starts = np.cumsum([0, *(len(column.roles) for column in columns)]).tolist()
    pairs = zip(starts, columns, strict=False)
    return {start: own for start, own in pairs if own.categories is None and not own.bounds}


def with_preliminaries(steps: list[Step], settings: Settings, schema: Schema) -> list[Step]:
    """A private run asks nothing more: the sizes are those of its own survey of ranges."""
    if not (columns := open_columns(settings)):
        return steps
    if settings.privacy.mechanism:
        if not isinstance(steps[0].without_noise(), RangeSurvey):
            return steps
        return [_Pooling(steps[0], "bins"), *steps[1:]]
    gapped = [feature for feature, column in columns.items() if column.marks_gaps]
    means = GapMeans(schema, gapped, is_update=bool(settings.start_from))
    ranges = [_Aside(RangeSurvey(schema.width, gapped))] if settings.secagg and gapped else []
    coded = [k for k in gapped if not is_as_is(columns[k].name, settings.data.as_is)]
    sizes = _Pooling(ColumnSizes(schema, list(columns), coded), "sizes")
    return [sizes, *ranges, means, *filling(steps, settings, schema)]


def filling(steps: list[Step], settings: Settings, schema: Schema) -> list[Step]:
    """These steps, on rows whose gaps are filled as `GapMeans` has found."""
    around = {step: _Filling(step, schema) for step in steps}
    return [around[step] for step in steps] if open_columns(settings) else steps


def pools_sizes(step: Step) -> bool:
    return isinstance(step, _Pooling)


def units_question(state: State, number: int) -> tuple[Question, State]:
    """It takes the pooled sizes out of the state."""
    memory = dict(state.memory)
    return Question(number, {POOLED_SIZES: memory.pop(POOLED_SIZES)}), State(state.model, memory)


def of_gaps(model: Arrays) -> Arrays:
    return only(model, "fill", "blank")


def zero_notes(schema: Schema, model: Arrays) -> list[str]:
    return [
        f"In '{(schema.columns or ())[feature]}', 0 is taken for an empty cell, since one site has "
        "it throughout and another never. data.as_is would keep it as a number."
        for feature in model.get("blank", ())
    ]


class GapMeans(Step):
    """A gap counts as the mean of its column. The median would be one person's value.

    An update keeps what its model has.
    """

    def __init__(self, schema: Schema, features: list[int], *, is_update: bool) -> None:
        self.schema = schema
        self.features = np.array([] if is_update else features, np.int64)

    def question(self, state: State, number: int) -> Question:
        return Question(number, only(state.memory, "blank", "largest"))

    def layout(self, question: Question) -> dict[str, Part]:
        if not len(self.features):
            return {"rows": Part((1,), per_row=1)}
        largest, shape = question.arrays.get("largest"), self.features.shape
        bound = None if largest is None else largest[self.features]
        return {"rows": Part(shape, per_row=1), "sums": Part(shape, per_row=bound)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        if not len(self.features):
            return Answer({"rows": np.array([len(rows)])})
        x = filled(self.schema, question.arrays | {"fill": np.zeros(self.schema.width)}, rows.x)
        sums = x[:, self.features].sum(axis=0, dtype=np.float64)
        return Answer({"rows": np.sum(x[:, self.features + 1] == 0, axis=0), "sums": sums})

    def update(self, state: State, question: Question, total: Total) -> State:
        memory = without(state.memory, *question.arrays)
        if not len(self.features):
            return State(state.model, memory)
        fill = np.zeros(self.schema.width, np.float32)
        fill[self.features] = total["sums"] / np.maximum(total["rows"], 1)
        blank = state.memory["blank"]
        return State(
            state.model | {"fill": fill} | ({"blank": blank} if len(blank) else {}), memory
        )


class _Pooling(Around):
    def __init__(self, inner: Step, part: str) -> None:
        super().__init__(inner)
        self.part = part

    def update(self, state: State, question: Question, total: Total) -> State:
        state = self.inner.update(state, question, total)
        return State(state.model, state.memory | {POOLED_SIZES: total[self.part]})


class _Aside(Around):
    """A survey of ranges that only makes room for the secure sum of `GapMeans`."""

    def question(self, state: State, number: int) -> Question:
        return Question(number, {})

    def update(self, state: State, question: Question, total: Total) -> State:
        found = self.inner.update(State({}), question, total).model
        largest = np.maximum(np.abs(found["low"]), np.abs(found["high"]))
        return State(state.model, state.memory | {"largest": largest})


class _Filling(Around):
    """The step within gets rows whose gaps are filled, as they would be in an experiment."""

    def __init__(self, inner: Step, schema: Schema) -> None:
        super().__init__(inner)
        self.schema = schema

    def question(self, state: State, number: int) -> Question:
        return Question(number, self.inner.question(state, number).arrays | of_gaps(state.model))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        rows = replace(rows, x=filled(self.schema, question.arrays, rows.x))
        return self.inner.respond(question, rows, site)

    @property
    def responds_together(self) -> bool:
        return False

    def update(self, state: State, question: Question, total: Total) -> State:
        advanced = self.inner.update(state, question, total)
        return State(advanced.model | of_gaps(state.model), advanced.memory)
