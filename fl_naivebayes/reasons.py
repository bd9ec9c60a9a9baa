"""Each word's or column's weight of evidence: the logarithm of its likelihood ratio."""

import numpy as np

from flclassificationdata.rows import Array, Features
from flsuite.prediction.contributions import Contrast, Contributions
from flsuite.prediction.word_reasons import never_seen
from flsuite.store.saved_model import Model


def contributions(model: Model, x: Features, contrast: Contrast) -> Contributions:
    """The base is the prior, with the weight that all words have which training never saw."""
    arrays = model.parameters
    with np.errstate(divide="ignore"):  # a class with no training rows is never predicted
        base = contrast.lead(np.log(arrays["prior"]))
    if "frequency" in arrays:
        parts = contrast.of_words(x, np.log(arrays["frequency"]))
        unseen = never_seen(arrays["frequency"])
        base += parts @ unseen
        parts.data[unseen[parts.indices]] = 0
        return Contributions(base, parts)
    x = np.clip(x, arrays["low"], arrays["high"]) if "low" in arrays else x
    own, other = (
        (x - arrays["mean"][k]) ** 2 / arrays["variance"][k] + np.log(arrays["variance"])[k]
        for k in contrast
    )
    return Contributions(base, (other - own) / 2)


def centre(model: Model) -> Array:
    return np.asarray(model.parameters["prior"] @ model.parameters["mean"])
