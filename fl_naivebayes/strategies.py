"""The ways to federate Naive Bayes: exact sums, or the published average of fitted models."""

from collections.abc import Sequence

import numpy as np

from fl_naivebayes import BayesSettings
from fl_naivebayes.model import Bayes, Gaussian, MultinomialBayes
from fl_naivebayes.private import ClippedGaussian
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import Answer, Classifier, Part, Question, State, Step, Total
from flsuite.learning.ranges import clipping_range
from flsuite.settings import Settings


def build(settings: Settings, schema: Schema) -> Classifier[BayesSettings]:
    gaussian = ClippedGaussian if settings.privacy.record_level else Gaussian
    bayes = (
        MultinomialBayes(settings, schema)
        if schema.form == "sparse"
        else gaussian(settings, schema)
    )
    if settings.privacy.mechanism == "diffprivlib":
        return Diffprivlib(bayes)
    return Averaged(bayes) if settings.strategy == "fedbayes-average" else bayes


class Averaged(Classifier[BayesSettings]):
    """`fedbayes-average`: each site fits a model, and parameters are averaged by row count.

    This is not the pooled model: it weighs a class's mean by all of a site's rows, and it loses
    the variance between sites. A site that lacks a class has no say in that class's parameters.
    """

    def __init__(self, bayes: Bayes) -> None:
        super().__init__(bayes.settings, bayes.schema)
        self.bayes = bayes

    @property
    def surveys(self) -> Sequence[Step]:
        return self.bayes.surveys

    @property
    def rounds(self) -> int:
        return 1

    def layout(self, question: Question) -> dict[str, Part]:
        table, limits = self.bayes.table, self.bayes.parameter_limits(question)
        parameters = {name: Part(table, per_row=limit) for name, limit in limits.items()}
        return dict.fromkeys(("counts", "weight"), Part(table[:1], per_row=1)) | parameters

    def fit(self, question: Question, rows: Rows, rng: np.random.Generator) -> tuple[Array, Arrays]:
        """The site's own class counts and parameters."""
        statistics = self.bayes.answer(question, rows, rng).arrays
        total = Total.of(statistics, self.bayes.layout(question), 1)
        return statistics["counts"], self.bayes.fit(question, total)

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        counts, parameters = self.fit(question, rows, rng)
        weight = len(rows) * (counts > 0)
        weighted = {name: weight[:, None] * value for name, value in parameters.items()}
        return Answer({"counts": counts, "weight": weight} | weighted)

    def update(self, state: State, question: Question, total: Total) -> State:
        model = {"prior": self.bayes.prior(total["counts"])}
        weight = total["weight"][:, None]
        for name in self.bayes.parameter_limits(question):
            # A class that no site has gets ones, and a prior of 0.
            model[name] = np.where(weight > 0, total[name] / np.maximum(weight, 1), 1.0)
        if self.settings.secagg and "variance" in model:
            # The sites' smoothing can be smaller than the step to which a secure sum is rounded.
            floor = self.options.var_smoothing * (model["variance"].max() or 1.0)
            model["variance"] = np.maximum(model["variance"], floor)
        return State(model)

    def predict(self, model: Arrays, x: Features) -> Array:
        return self.bayes.predict(model, x)


class Diffprivlib(Averaged):
    """The mail study's mechanism: diffprivlib's GaussianNB at each site, afresh in every round."""

    @property
    def rounds(self) -> int:
        return self.settings.rounds or 1

    def update(self, state: State, question: Question, total: Total) -> State:
        """A survey's range stays in the model: later rounds and prediction clip to it too."""
        return State(state.model | super().update(state, question, total).model)

    def without_noise(self) -> Step:
        return Averaged(self.bayes)

    def fit(self, question: Question, rows: Rows, rng: np.random.Generator) -> tuple[Array, Arrays]:
        from diffprivlib import BudgetAccountant
        from diffprivlib.models import GaussianNB

        privacy = self.settings.privacy
        model = GaussianNB(
            epsilon=privacy.epsilon,
            bounds=clipping_range(self.schema, question.arrays),
            var_smoothing=self.options.var_smoothing,
            random_state=int(rng.integers(2**32)) if privacy.repeatable else None,
            accountant=BudgetAccountant(),  # not the library's global one
        ).partial_fit(rows.x.astype(np.float64), rows.y, np.arange(len(self.schema.classes)))
        return model.class_count_, {"mean": model.theta_, "variance": model.var_}
