"""Exact sums whose range nobody needs to know, so that no exchange is spent on finding it."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping

import numpy as np

from flclassificationdata.rows import Arrays, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.summed_loss import PreciseSums
from flsuite.settings import Settings

LEAST = 5  # persons, in anything that a table shows
# A value in size at most, and the words that it takes under masks. Each holds 19 bits.
COUNTS = 2.0**10, 1
STANDARDISED = 2.0**80, 7
ANY_UNIT = 2.0**420, 31  # a product of two values, squared

Shapes = Mapping[str, tuple[int, ...]]


class ExactSums(Step):
    """A step of an analysis without noise. A matrix among its sums is symmetric."""

    room = ANY_UNIT

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def room_for(self, name: str) -> tuple[float, int]:
        return self.room

    def asked(self, memory: Arrays) -> Arrays:
        return {}

    @abstractmethod
    def shapes(self, asked: Arrays) -> Shapes: ...

    @abstractmethod
    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays: ...

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        return memory | sums

    def question(self, state: State, number: int) -> Question:
        return Question(number, self.asked(state.memory))

    def layout(self, question: Question) -> dict[str, Part]:
        return self._code(question).layout()

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        return Answer(self._code(question).split(self.sums(question.arrays, rows, site)))

    def update(self, state: State, question: Question, total: Total) -> State:
        return State(state.model, self.learned(state.memory, self._code(question).joined(total)))

    def _code(self, question: Question) -> PreciseSums:
        shapes = self.shapes(question.arrays)
        bounds = {name: np.broadcast_to(self.room_for(name)[0], s) for name, s in shapes.items()}
        words = {name: self.room_for(name)[1] for name in shapes}
        return PreciseSums(bounds, masked=bool(self.settings.secagg), words=words)


def added(parts: Iterator[Arrays]) -> Arrays:
    total = next(parts)
    for part in parts:
        total = {name: own + part[name] for name, own in total.items()}
    return total
