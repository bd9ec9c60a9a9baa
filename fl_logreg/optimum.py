"""Logistic regression on a table, fitted to the optimum of the pooled rows' penalised loss."""

import json
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fl_logreg import LogisticSettings
from fl_logreg.newton.model import OddsRatios
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Total, without
from flsuite.learning.column_moments import FLAG_SCALE
from flsuite.learning.linear import LinearModel
from flsuite.learning.losses import log_loss, log_probabilities
from flsuite.learning.solver import advance, inverse
from flsuite.learning.standardise import standardised
from flsuite.learning.summed_loss import CHUNK, PreciseSums, per_row, summed

# Penalties on the summed loss. Each is one over the variance of a normal prior.
_SLOPE_RIDGE = 5.0  # from validation rows: see `benchmarks/optimum.py`
_SITE_RIDGE = 1.0
_LEAST_RIDGE = 1e-3  # it keeps the intercept finite where a class has no row

_CONVERGED = 1e-3  # the decrement. The last step is then a thirtieth of a standard error long
_MOST_WEIGHTS = 512  # for a Hessian. Beyond, it costs more than the rounds that it saves
_MOST_VALUES = 2**24  # in the Hessians of all sites together
_MOST_BATCHED_WEIGHTS = 128  # beyond, the time goes on arithmetic, which threads share out better
_MOST_SITE_STEPS = 50


class Optimum(LinearModel[LogisticSettings]):
    """The solver's weights are a (width + 1, outputs) matrix, with the intercepts as its last row.

    The model has the form that gradient steps give, so that an update can go on from it.
    """

    converges = True
    spares_rows = False  # the fit is calibrated by its nature

    def analysis(self) -> OddsRatios:
        return OddsRatios(self.settings, self.schema, self.sites)

    def start(self, rng: np.random.Generator) -> State:
        if not self._homes:
            return State({})
        return State({"sites": np.frombuffer(json.dumps(self._homes).encode(), np.uint8)})

    def question(self, state: State, number: int) -> Question:
        trial = {"trial": state.memory.get("weights", np.zeros(self._size))}
        reach = {"reach": state.memory["reach"]} if self.settings.secagg else {}
        return Question(number, state.model | trial | reach)

    def layout(self, question: Question) -> dict[str, Part]:
        return self._sums(question).layout()

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        weights = question.arrays["trial"].reshape(-1, self._outputs)
        if self._homes:
            sums = self._with_site_intercepts(question, rows, site, weights)
        else:
            sums = self._summed(question, rows, weights)
        return Answer(self._sums(question).split(sums), sums["loss"].item() / max(len(rows), 1))

    @property
    def responds_together(self) -> bool:
        return self._size <= _MOST_BATCHED_WEIGHTS

    def update(self, state: State, question: Question, total: Total) -> State:
        sums = self._sums(question).joined(total)
        memory, rows = state.memory | {"weights": question.arrays["trial"]}, np.rint(sums["rows"])
        if memory.get("rows") != rows:  # other sites have answered, whose loss is another
            memory = without(memory, "objective") | {"rows": rows}
        memory = advance(memory, sums, self._ridge(state.model, rows.item()))
        model = {"weights": self._by_class(memory["weights"]).ravel()}
        if self._homes:
            model["offsets"] = self._by_class(sums["offsets"])
        return State(state.model | model, memory)

    def finished(self, state: State) -> bool:
        return "decrement" in state.memory and state.memory["decrement"].item() < _CONVERGED

    @cached_property
    def _outputs(self) -> int:
        return 1 if len(self.schema.classes) == 2 else len(self.schema.classes)

    @cached_property
    def _size(self) -> int:
        return (self.schema.width + 1) * self._outputs

    @cached_property
    def _homes(self) -> list[str]:
        return self.options.with_intercepts(self.settings, self.sites)

    @cached_property
    def _has_hessian(self) -> bool:
        """Without one, the solver is L-BFGS.

        A real site sends Hessians only of the rows of its odds ratios. Two over other rows, as of
        another seed or a final fit, would differ by whole rows of a rare level.
        """
        as_analysed = self.options.has_analysis(self.settings) and not self.options.complete_cases
        if self.settings.data.remote and not as_analysed:
            return False
        sites = len(self.sites) if self.settings.mode == "federated" else 1
        return self._size <= _MOST_WEIGHTS and sites * self._size**2 / 2 <= _MOST_VALUES

    def _ridge(self, model: Arrays, rows: float) -> Array:
        """Standardising magnifies a rare flag, so the default takes each flag as a fair coin."""
        if self.options.penalty is None:
            flags = np.array(self.schema.roles or "number") != "number"
            slopes = _SLOPE_RIDGE * np.where(flags, FLAG_SCALE / model["scale"], 1) ** 2
        else:
            slopes = np.full(self.schema.width, self.options.penalty * rows)
        return np.append(slopes, 0).clip(_LEAST_RIDGE).repeat(self._outputs)

    def _by_class(self, weights: Array) -> Array:
        """Two classes share one output, half each with opposite signs."""
        matrix = weights.reshape(-1, self._outputs)
        return (matrix * [-0.5, 0.5] if self._outputs == 1 else matrix).astype(np.float32)

    def _sums(self, question: Question) -> PreciseSums:
        given = question.arrays
        return self._within(given["reach"], given["trial"]) if self.settings.secagg else self._plain

    @cached_property
    def _plain(self) -> PreciseSums:
        """Without masks only the shapes count."""
        return self._within(np.ones(self.schema.width), np.zeros(self._size))

    def _within(self, reach: Array, weights: Array) -> PreciseSums:
        reach, weights = np.append(reach, 1), weights.reshape(-1, self._outputs)
        bounds = per_row(log_loss(self._outputs), reach, weights, hessian=self._has_hessian)
        if self._homes:  # no row pulls on its site's intercept with more than 1
            bounds["offsets"] = np.full(len(self._homes) * self._outputs, 1 / _SITE_RIDGE)
        return PreciseSums(bounds, masked=bool(self.settings.secagg))

    def _chunks(self, question: Question, rows: Rows) -> Iterator[tuple[Array, Array]]:
        for start in range(0, len(rows), CHUNK):
            y = rows.y[start : start + CHUNK]
            z = np.ones((len(y), self.schema.width + 1))
            z[:, :-1] = standardised(question.arrays, rows.x[start : start + CHUNK])
            yield z, y

    def _summed(self, question: Question, rows: Rows, weights: Array) -> Arrays:
        chunks = self._chunks(question, rows)
        return summed(log_loss(self._outputs), chunks, weights, hessian=self._has_hessian)

    def _with_site_intercepts(
        self, question: Question, rows: Rows, site: SiteContext, weights: Array
    ) -> Arrays:
        """Each site finds its own intercept, and sums the loss that is left: a profile likelihood.

        So the answer stays as small as it was, and masks hide all of it but that intercept. As a
        term of the Hessian, a site's flag would show its column sums through the masks.
        """
        total: Arrays = {}
        start, outputs = 0, self._outputs
        offsets = np.zeros((len(self._homes), outputs))
        for name, count in (site.pooled or {site.name: len(rows)}).items():
            own = Rows(rows.x[start : start + count], rows.y[start : start + count])
            start += count
            offset = self._offset(question, own, weights)
            sums = self._summed(question, own, np.vstack([weights[:-1], weights[-1] + offset]))
            sums["loss"] += _SITE_RIDGE * offset @ offset / 2
            if self._has_hessian:  # the offset follows the weights, which flattens the loss
                across = sums["hessian"][-outputs:]
                within = across[:, -outputs:] + _SITE_RIDGE * np.eye(outputs)
                sums["hessian"] = sums["hessian"] - across.T @ inverse(within) @ across
            total = {key: total.get(key, 0) + value for key, value in sums.items()}
            offsets[self._homes.index(name)] = offset
        return total | {"offsets": offsets.ravel()}

    def _offset(self, question: Question, rows: Rows, weights: Array) -> Array:
        """(outputs,): what these rows add to the intercepts, at their optimum."""
        margins = np.vstack([weights[:0], *(z @ weights for z, _ in self._chunks(question, rows))])
        memory, ridge = {"weights": np.zeros(self._outputs)}, np.full(self._outputs, _SITE_RIDGE)
        for _ in range(_MOST_SITE_STEPS):
            here = log_loss(self._outputs)(margins + memory["weights"], rows.y)
            sums = {"loss": np.array([here.value]), "gradient": here.gradient.sum(axis=0)}
            memory = advance(
                memory, sums | {"hessian": here.hessian(np.ones((len(rows), 1)))}, ridge
            )
            if memory["decrement"] < _CONVERGED**2:
                break
        return memory["weights"]


class InOwnUnits(Optimum):
    """A saved model with `model.solver`: `slopes` and an `intercept` for the second class."""

    def at_site(self, model: Arrays, site: str) -> Arrays:
        if site not in (names := self.sites_in(model)):
            return model
        return model | {"intercept": model["intercept"] + model["offsets"][names.index(site)]}

    def predict(self, model: Arrays, x: Features) -> Array:
        return log_probabilities((x @ model["slopes"] + model["intercept"])[:, None])
