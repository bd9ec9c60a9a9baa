"""A linear model's terms: a word's from 0, and a column's from its training mean."""

import numpy as np
from scipy import sparse

from flclassificationdata.rows import Array, Features
from flsuite.learning.outcome_scale import outputs_of
from flsuite.learning.standardise import standardised
from flsuite.learning.tfidf import weighted
from flsuite.prediction.contributions import Contrast, Contributions, in_own_units
from flsuite.store.saved_model import Model


def contributions(model: Model, x: Features, contrast: Contrast) -> Contributions:
    schema, arrays = model.classifier.schema, model.parameters
    if "slopes" in arrays:  # as `InOwnUnits`
        intercept = arrays["intercept"] + centre(model) @ arrays["slopes"]
        z, weights = x - centre(model), np.outer([0, 1], np.r_[arrays["slopes"], intercept])
        return Contributions(contrast.lead(weights[:, -1]), z * contrast.lead(weights[:, :-1]))
    weights = arrays["weights"].reshape(-1, outputs_of(schema)).T
    base = contrast.lead(weights[:, -1])
    if sparse.issparse(x):
        return Contributions(base, contrast.of_words(weighted(arrays, x), weights))
    margins = Contributions(base, standardised(arrays, x) * contrast.lead(weights[:, :-1]))
    return in_own_units(model, margins)


def centre(model: Model) -> Array:
    return model.parameters["centre"]
