"""The survey before the first Newton step: which terms vary, and how to standardise them."""

from abc import abstractmethod

import numpy as np

from fl_logreg.newton.sums import PreciseSums
from fl_logreg.newton.terms import Terms
from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.ranges import feature_range

_CONSTANT = 1e-12  # a variance below this share of the mean square is within float32's rounding


class TermSums(Step):
    """A step whose answer is a sum over the terms of a site's rows."""

    terms: Terms

    @abstractmethod
    def sums(self, question: Question) -> PreciseSums: ...

    @abstractmethod
    def of_rows(self, question: Question, values: Array, y: Array) -> dict[str, Array]:
        """What these rows add, from the (rows, terms) values of all terms."""

    def of_persons(self, question: Question, rows: Rows, site: SiteContext) -> dict[str, Array]:
        """What adds up over persons, and not over their rows."""
        return {}

    def layout(self, question: Question) -> dict[str, Part]:
        return self.sums(question).layout() | {"sites": Part((1,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        sums = self.sums(question)
        arrays, count = sums.zeros() | self.of_persons(question, rows, site), 0
        for values, y in self.terms.chunks(rows, site):
            count += len(y)
            for name, array in self.of_rows(question, values, y).items():
                arrays[name] += array
        loss = float(arrays["loss"][0]) / count if "loss" in arrays and count else None
        return Answer(sums.split(arrays) | {"sites": np.ones(1)}, loss)


class Census(TermSums):
    def __init__(self, schema: Schema, terms: Terms, sites: int, *, masked: bool) -> None:
        self.schema, self.terms, self.sites, self.masked = schema, terms, sites, masked

    def sums(self, question: Question) -> PreciseSums:
        largest = self._largest(question)
        per_row = {"sums": largest, "squares": largest**2, "outcomes": np.ones(1)}
        return PreciseSums(per_row, masked=self.masked)

    def of_rows(self, question: Question, values: Array, y: Array) -> dict[str, Array]:
        return {"sums": values.sum(axis=0), "squares": (values**2).sum(axis=0), "outcomes": y.sum()}

    def update(self, state: State, question: Question, total: Total) -> State:
        if (answered := round(total["sites"][0])) < self.sites:
            raise RunError(
                f"strategy 'newton' fits the rows of all {self.sites} sites, and {answered} "
                "answered its survey: run it again, or leave the others out of data.sites"
            )
        sums = self.sums(question).joined(total)
        if not (rows := np.rint(sums["sums"][0])):
            raise RunError(
                "model.complete_cases leaves no training row, as each has an empty cell: "
                "put the emptiest columns in data.exclude"
            )
        means, squares = sums["sums"] / rows, sums["squares"] / rows
        variances = squares - means**2
        used = variances > _CONSTANT * squares
        for flags in self.terms.factors:  # the first level that has rows is the reference
            used[flags[(sums["sums"][flags] > 0.5).argmax()]] = False
        spreads = np.sqrt(np.where(variances > _CONSTANT * squares, variances, 1))
        used[0], means[0], spreads[0] = True, 0, 1
        memory = {
            "rows": np.array([rows - np.rint(sums["outcomes"][0]), np.rint(sums["outcomes"][0])]),
            "means": means,
            "spreads": spreads,
            "bounds": np.nan_to_num((self._largest(question) + np.abs(means)) / spreads),
            "used": np.flatnonzero(used),
            "weights": np.zeros(used.sum()),
        }
        features = self.terms.features  # `flsuite predict` warns of rows far from these
        scaling = {"centre": means[features], "scale": spreads[features]}
        kept = {name: array for name, array in state.model.items() if name not in ("low", "high")}
        return State(kept | scaling, memory)

    def _largest(self, question: Question) -> Array:
        return self.terms.largest(feature_range(self.schema, question.arrays))
