"""A linear model on a table, fitted to the optimum of the pooled rows' penalised loss."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from fl_logreg import PenalisedSettings
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Total, without
from flsuite.learning.column_moments import FLAG_SCALE
from flsuite.learning.linear import LinearModel
from flsuite.learning.solver import advance
from flsuite.learning.standardise import standardised
from flsuite.learning.summed_loss import CHUNK, PreciseSums

_LEAST_RIDGE = 1e-3  # it keeps the intercept finite where a class has no row
_MOST_WEIGHTS = 512  # for a Hessian. Beyond, it costs more than the rounds that it saves
_MOST_VALUES = 2**24  # in the Hessians of all sites together
_MOST_BATCHED_WEIGHTS = 128  # beyond, the time goes on arithmetic, which threads share out better
CONVERGED = 1e-3  # the decrement. The last step is then a thirtieth of a standard error long

Options = TypeVar("Options", bound=PenalisedSettings, covariant=True)


class Solved(LinearModel[Options]):
    """The solver's weights are a (width + 1, outputs) matrix, with the intercepts as its last row.

    The model has the form that gradient steps give, so that an update can go on from it.
    """

    converges = True
    spares_rows = False  # the fit is calibrated by its nature

    @abstractmethod
    def sums_at(self, question: Question, rows: Rows, site: SiteContext, weights: Array) -> Arrays:
        """As `summed` gives them."""

    @abstractmethod
    def per_row(self, model: Arrays, reach: Array, weights: Array) -> Arrays:
        """The most that one row adds to those, if no term is larger than its `reach`."""

    @property
    @abstractmethod
    def usual_ridge(self) -> float:
        """On the summed loss: one over the variance of a standardised slope's normal prior."""

    def objective(self, model: Arrays, sums: Arrays) -> Arrays:
        """What the solver lowers, from the sums of all sites."""
        return sums

    def parameters(self, weights: Array, sums: Arrays) -> Arrays:
        return {"weights": weights.astype(np.float32)}

    @property
    def outputs(self) -> int:
        return 1

    def question(self, state: State, number: int) -> Question:
        trial = {"trial": state.memory.get("weights", np.zeros(self._size))}
        reach = {"reach": state.memory["reach"]} if self.settings.secagg else {}
        return Question(number, state.model | trial | reach)

    def layout(self, question: Question) -> dict[str, Part]:
        return self._sums(question).layout()

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        weights = question.arrays["trial"].reshape(-1, self.outputs)
        sums = self.sums_at(question, rows, site, weights)
        return Answer(self._sums(question).split(sums), sums["loss"].item() / max(len(rows), 1))

    @property
    def responds_together(self) -> bool:
        return self._size <= _MOST_BATCHED_WEIGHTS

    def update(self, state: State, question: Question, total: Total) -> State:
        sums = self._sums(question).joined(total)
        memory, rows = state.memory | {"weights": question.arrays["trial"]}, np.rint(sums["rows"])
        if memory.get("rows") != rows:  # other sites have answered, whose loss is another
            memory = without(memory, "objective") | {"rows": rows}
        ridge = self._ridge(state.model, rows.item())
        memory = advance(memory, self.objective(state.model, sums), ridge)
        return State(state.model | self.parameters(memory["weights"], sums), memory)

    def finished(self, state: State) -> bool:
        return "decrement" in state.memory and state.memory["decrement"].item() < CONVERGED

    @cached_property
    def has_hessian(self) -> bool:
        """Without one, the solver is L-BFGS.

        A real site sends Hessians only of the rows of its odds ratios. Two over other rows, as of
        another seed or a final fit, would differ by whole rows of a rare level.
        """
        if self.settings.data.remote and not self.is_as_analysed:
            return False
        sites = len(self.sites) if self.settings.mode == "federated" else 1
        return self._size <= _MOST_WEIGHTS and sites * self._size**2 / 2 <= _MOST_VALUES

    @property
    def is_as_analysed(self) -> bool:
        return False

    def terms(self, question: Question, x: Array) -> Array:
        z = np.ones((len(x), self.schema.width + 1))
        z[:, :-1] = standardised(question.arrays, x)
        return z

    def chunks(self, question: Question, rows: Rows) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(rows), CHUNK):
            own = slice(start, start + CHUNK)
            yield self.terms(question, rows.x[own]), rows.y[own]

    @cached_property
    def _size(self) -> int:
        return (self.schema.width + 1) * self.outputs

    def _ridge(self, model: Arrays, rows: float) -> Array:
        """Standardising magnifies a rare flag, so the default takes each flag as a fair coin."""
        if self.options.penalty is None:
            flags = np.array(self.schema.roles or "number") != "number"
            slopes = self.usual_ridge * np.where(flags, FLAG_SCALE / model["scale"], 1) ** 2
        else:
            slopes = np.full(self.schema.width, self.options.penalty * rows)
        return np.append(slopes, 0).clip(_LEAST_RIDGE).repeat(self.outputs)

    def _sums(self, question: Question) -> PreciseSums:
        given = question.arrays
        if not self.settings.secagg:
            return self._plain
        reach, weights = np.append(given["reach"], 1), given["trial"].reshape(-1, self.outputs)
        return PreciseSums(self.per_row(given, reach, weights), masked=True)

    @cached_property
    def _plain(self) -> PreciseSums:
        """Without masks only the shapes count."""
        weights = np.zeros((self.schema.width + 1, self.outputs))
        return PreciseSums(self.per_row({}, np.ones(len(weights)), weights), masked=False)


def by_site(rows: Rows, site: SiteContext) -> Iterator[tuple[str, Rows]]:
    """In central mode, the rows of each site that was pooled."""
    sizes = site.pooled or {site.name: len(rows)}
    for name, (start, end) in zip(sizes, pairwise([0, *accumulate(sizes.values())]), strict=True):
        yield name, Rows(rows.x[start:end], rows.y[start:end])
