"""Least squares, Poisson and Cox regression: the model `linear`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fl_logreg import LinearSettings
from fl_logreg.model import Penalised
from fl_logreg.solved import Solved, by_site
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import Classifier, Question, SiteContext, Step
from flsuite.learning.cox import Cox
from flsuite.learning.losses import Gaussian
from flsuite.learning.outcome_scale import LARGEST_LOG, OutcomeScale, ScaledLoss
from flsuite.learning.private_steps import NoiseBoundMomentum
from flsuite.learning.standardise import scaling_surveys, standardised
from flsuite.learning.summed_loss import per_row, summed
from flsuite.settings import Settings

_COX_RIDGE = 5.0  # as for the odds of a class
_MARGIN_NOISE = 0.3  # standard deviations of the outcome, from validation rows of seven tables


class Regression(Solved[LinearSettings]):
    """Of a number or a count, in the margins of its `OutcomeScale`.

    How far slopes should shrink depends on the noise, which only the fit tells. So by default the
    outcome's dispersion is estimated along with them: a close fit is hardly penalised at all.
    """

    @property
    def usual_ridge(self) -> float:
        """Before any row is seen, the columns share the outcome's variance equally."""
        roles = self.schema.roles
        return sum(role in ("number", "first category") for role in roles) or self.schema.width

    def sums_at(self, question: Question, rows: Rows, site: SiteContext, weights: Array) -> Arrays:
        scale = OutcomeScale.of(self.schema, question.arrays)
        chunks = ((z, scale.labels(y)) for z, y in self.chunks(question, rows))
        return summed(ScaledLoss, chunks, weights, hessian=self.has_hessian)

    def objective(self, model: Arrays, sums: Arrays) -> Arrays:
        """The likelihood at the best dispersion, whose prior is a row for each term.

        Those rows are as far off as the mean is, which keeps as many terms as rows from fitting
        exactly. The Hessian is that at a fixed dispersion, which is never too small.
        """
        terms = sums.keys() & {"gradient", "hessian"}
        if self.options.penalty is not None:
            factor = 1 / loss_scale(OutcomeScale.of(self.schema, model))
            return {name: factor * sums[name] for name in ("loss", *terms)}
        rows = sums["rows"] + self.schema.width
        dispersion = (2 * np.maximum(sums["loss"], 0) + self.schema.width) / rows
        # Masks round the loss to a share of its size, which is what the solver allows for.
        loss = rows / 2 * np.log(dispersion * rows / self.schema.width)
        return {name: sums[name] / dispersion for name in terms} | {"loss": loss}

    def per_row(self, model: Arrays, reach: Array, weights: Array) -> Arrays:
        """No row of n lies more than the square root of n standard deviations from their mean."""
        bounds = per_row(Gaussian, reach, weights, hessian=self.has_hessian)
        if not model:
            return bounds
        scale, margin = OutcomeScale.of(self.schema, model), float(reach @ np.abs(weights[:, 0]))
        steps = (self.settings.max_rows * len(self.sites)) ** 0.5 * scale.spread / scale.step
        weight, growth, error = (scale.step / scale.spread) ** 2, 1.0, margin + steps
        if scale.is_count:
            bend = scale.step / scale.centre
            growth = np.exp(min(bend * margin, LARGEST_LOG))
            error = (growth - 1) / bend + steps
        bounds["loss"] = np.array([weight * error * (margin + steps)])
        bounds["gradient"] = weight * error * reach
        return bounds | {k: weight * growth * bounds[k] for k in bounds.keys() & {"hessian"}}


class Hazards(Solved[LinearSettings]):
    """Cox's model with a stratum for each site. The intercept has no effect, and stays at 0."""

    @property
    def usual_ridge(self) -> float:
        return _COX_RIDGE

    @property
    def surveys(self) -> Sequence[Step]:
        return scaling_surveys(self.settings, self.schema)

    def sums_at(self, question: Question, rows: Rows, site: SiteContext, weights: Array) -> Arrays:
        strata = ((self.terms(question, own.x), own.y) for _, own in by_site(rows, site) if own)
        return summed(Cox, strata, weights, hessian=self.has_hessian)

    def terms(self, question: Question, x: Array) -> Array:
        z = super().terms(question, x)
        z[:, -1] = 0
        return z

    def per_row(self, model: Arrays, reach: Array, weights: Array) -> Arrays:
        return per_row(Cox, reach, weights, hessian=self.has_hessian)

    def predict(self, model: Arrays, x: Features) -> Array:
        """The logarithm of the hazard over that of the mean row at the same site."""
        slopes = model["weights"][:-1].astype(np.float64)
        # A matrix product may round equal rows differently, and the C-index would rank them.
        return np.asarray((standardised(model, x) * slopes).sum(axis=1, keepdims=True))


class Descent(Penalised[LinearSettings]):
    """Gradient steps, for an epsilon and for the strategies that combine updates."""

    def private_rule(self) -> NoiseBoundMomentum:
        return replace(super().private_rule(), logit_noise=_MARGIN_NOISE)

    def decay_at(self, model: Arrays) -> float:
        return loss_scale(OutcomeScale.of(self.schema, model))


def loss_scale(scale: OutcomeScale) -> float:
    """What puts `model.penalty` on the scale of `ScaledLoss` and of its margins.

    That key weighs slopes on the outcome, or on its logarithm, against half the mean deviance.
    """
    return (scale.step / scale.spread) ** 2 / (scale.centre if scale.is_count else 1)


def build(settings: Settings, schema: Schema) -> Classifier[LinearSettings]:
    if schema.outcome == "survival":
        return Hazards(settings, schema)
    steps = settings.model.takes_gradient_steps(settings)
    return Descent(settings, schema) if steps else Regression(settings, schema)
