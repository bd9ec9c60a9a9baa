"""Logistic regression on a table, fitted to the optimum of the pooled rows' penalised loss."""

import json
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fl_logreg import LogisticSettings
from fl_logreg.solved import CONVERGED, Solved, by_site
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Analysis, Question, SiteContext, State
from flsuite.learning.losses import log_loss, log_probabilities
from flsuite.learning.solver import advance, inverse
from flsuite.learning.summed_loss import per_row, summed

# Penalties on the summed loss. Each is one over the variance of a normal prior.
_SLOPE_RIDGE = 5.0  # from validation rows: see `benchmarks/optimum.py`
_SITE_RIDGE = 1.0

_MOST_SITE_STEPS = 50


class Optimum(Solved[LogisticSettings]):
    @property
    def usual_ridge(self) -> float:
        return _SLOPE_RIDGE

    @property
    def outputs(self) -> int:
        return 1 if len(self.schema.classes) == 2 else len(self.schema.classes)

    @property
    def is_as_analysed(self) -> bool:
        return self.options.has_analysis(self.settings) and not self.options.complete_cases

    @cached_property
    def analyses(self) -> Mapping[str, Analysis]:
        if not self.options.has_analysis(self.settings):
            return {}
        from fl_logreg.odds_ratios import OddsRatios

        return {"odds ratios": OddsRatios(self.settings, self.options, self.schema, self.sites)}

    def start(self, rng: np.random.Generator) -> State:
        if not self._homes:
            return State({})
        return State({"sites": np.frombuffer(json.dumps(self._homes).encode(), np.uint8)})

    def sums_at(self, question: Question, rows: Rows, site: SiteContext, weights: Array) -> Arrays:
        if self._homes:
            return self._with_site_intercepts(question, rows, site, weights)
        return self._summed(question, rows, weights)

    def per_row(self, model: Arrays, reach: Array, weights: Array) -> Arrays:
        bounds = per_row(log_loss(self.outputs), reach, weights, hessian=self.has_hessian)
        if self._homes:  # no row pulls on its site's intercept with more than 1
            bounds["offsets"] = np.full(len(self._homes) * self.outputs, 1 / _SITE_RIDGE)
        return bounds

    def parameters(self, weights: Array, sums: Arrays) -> Arrays:
        offsets = {"offsets": self._by_class(sums["offsets"])} if self._homes else {}
        return {"weights": self._by_class(weights).ravel()} | offsets

    @cached_property
    def _homes(self) -> list[str]:
        return self.options.with_intercepts(self.settings, self.sites)

    def _by_class(self, weights: Array) -> Array:
        """Two classes share one output, half each with opposite signs."""
        matrix = weights.reshape(-1, self.outputs)
        return (matrix * [-0.5, 0.5] if self.outputs == 1 else matrix).astype(np.float32)

    def _summed(self, question: Question, rows: Rows, weights: Array) -> Arrays:
        chunks = self.chunks(question, rows)
        return summed(log_loss(self.outputs), chunks, weights, hessian=self.has_hessian)

    def _with_site_intercepts(
        self, question: Question, rows: Rows, site: SiteContext, weights: Array
    ) -> Arrays:
        """Each site finds its own intercept, and sums the loss that is left: a profile likelihood.

        So the answer stays as small as it was, and masks hide all of it but that intercept. As a
        term of the Hessian, a site's flag would show its column sums through the masks.
        """
        total: Arrays = {}
        outputs = self.outputs
        offsets = np.zeros((len(self._homes), outputs))
        for name, own in by_site(rows, site):
            offset = self._offset(question, own, weights)
            sums = self._summed(question, own, np.vstack([weights[:-1], weights[-1] + offset]))
            sums["loss"] += _SITE_RIDGE * offset @ offset / 2
            if self.has_hessian:  # the offset follows the weights, which flattens the loss
                across = sums["hessian"][-outputs:]
                within = across[:, -outputs:] + _SITE_RIDGE * np.eye(outputs)
                sums["hessian"] = sums["hessian"] - across.T @ inverse(within) @ across
            total = {key: total.get(key, 0) + value for key, value in sums.items()}
            offsets[self._homes.index(name)] = offset
        return total | {"offsets": offsets.ravel()}

    def _offset(self, question: Question, rows: Rows, weights: Array) -> Array:
        """(outputs,): what these rows add to the intercepts, at their optimum."""
        margins = np.vstack([weights[:0], *(z @ weights for z, _ in self.chunks(question, rows))])
        memory, ridge = {"weights": np.zeros(self.outputs)}, np.full(self.outputs, _SITE_RIDGE)
        for _ in range(_MOST_SITE_STEPS):
            here = log_loss(self.outputs)(margins + memory["weights"], rows.y)
            sums = {"loss": np.array([here.value]), "gradient": here.gradient.sum(axis=0)}
            memory = advance(
                memory, sums | {"hessian": here.hessian(np.ones((len(rows), 1)))}, ridge
            )
            if memory["decrement"] < CONVERGED**2:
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
