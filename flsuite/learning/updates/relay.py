"""A step that changes another's answer."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy

import numpy as np

from flclassificationdata.rows import Arrays, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Step, Total


class Relay(Step):
    """It never reads the rows, so it is post-processing of the inner step's answer."""

    def __init__(self, inner: Step) -> None:
        self.inner = inner

    @abstractmethod
    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays: ...

    @property
    def remembers(self) -> bool:
        return self.inner.remembers

    def question(self, state: State, number: int) -> Question:
        return self.inner.question(state, number)

    def layout(self, question: Question) -> dict[str, Part]:
        return self.inner.layout(question)

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        return self._relayed(self.inner.respond(question, rows, site), question, site)

    @property
    def responds_together(self) -> bool:
        return self.inner.responds_together

    def respond_together(
        self, question: Question, rows: Sequence[Rows], sites: Sequence[SiteContext]
    ) -> list[Answer]:
        answers = self.inner.respond_together(question, rows, sites)
        return [self._relayed(a, question, site) for a, site in zip(answers, sites, strict=True)]

    def _relayed(self, answer: Answer, question: Question, site: SiteContext) -> Answer:
        return Answer(self.changed(answer.arrays, question, site), answer.loss)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def update(self, state: State, question: Question, total: Total) -> State:
        return self.inner.update(state, question, total)

    def without_noise(self) -> Step:
        exact = copy(self)
        exact.inner = self.inner.without_noise()
        return exact


class Around(Relay):
    """It leaves the answer as it is, and goes by the name of the step within."""

    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays:
        return answer

    def fault_in(self, answer: Arrays) -> str | None:
        return self.inner.fault_in(answer)

    def without_noise(self) -> Step:
        return self.inner.without_noise()
