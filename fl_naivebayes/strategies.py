"""The ways to federate Naive Bayes: exact sums, or the published average of fitted models."""

import numpy as np

from fl_naivebayes import BayesSettings
from fl_naivebayes.model import Bayes, Gaussian, Multinomial
from flclassificationdata.rows import Array, Features, Rows, Schema
from flsuite.classifier import Answer, Arrays, Classifier, Part, Question, State
from flsuite.settings import Settings


def build(settings: Settings, schema: Schema) -> Classifier[BayesSettings]:
    bayes = (Multinomial if schema.form == "sparse" else Gaussian)(settings, schema)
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
    def rounds(self) -> int:
        return 1

    def layout(self, question: Question) -> dict[str, Part]:
        classes = len(self.schema.classes)
        by_class = dict.fromkeys(("counts", "weight"), Part((classes,)))
        return by_class | dict.fromkeys(self.bayes.parameters, Part((classes, self.schema.width)))

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        statistics = self.bayes.answer(question, rows, rng).arrays
        weight = len(rows) * (statistics["counts"] > 0)
        weighted = {k: weight[:, None] * v for k, v in self.bayes.fit(statistics).items()}
        return Answer({"counts": statistics["counts"], "weight": weight} | weighted)

    def update(self, state: State, question: Question, total: Arrays) -> State:
        model = {"prior": total["counts"] / total["counts"].sum()}
        weight = total["weight"][:, None]
        for name in self.bayes.parameters:  # a class that no site has gets ones, and a prior of 0
            model[name] = np.where(weight > 0, total[name] / np.maximum(weight, 1), 1.0)
        return State(model)

    def predict(self, model: Arrays, x: Features) -> Array:
        return self.bayes.predict(model, x)
