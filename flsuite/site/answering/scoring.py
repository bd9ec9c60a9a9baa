"""The held-out rows that a site scores, and their exact tally."""

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Classifier
from flsuite.learning.column_survey import filled
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.own_metric import own_tally
from flsuite.outcomes.tally import Tally
from flsuite.protocol.messages import Meters
from flsuite.resolve.code import code_in
from flsuite.settings import ModelSettings
from flsuite.system.processes.metering import CpuTimer


def predicted(classifier: Classifier[ModelSettings], model: Arrays, site: str, rows: Rows) -> Array:
    x = filled(classifier.schema, model, rows.x)
    predictions = classifier.predict(classifier.at_site(model, site), x)
    if np.isnan(predictions).any():
        raise RunError("the model predicts NaN")
    return predictions


def exact_tally(
    classifier: Classifier[ModelSettings],
    model: Arrays,
    site: str,
    rows: Rows,
    bins: int,
    meters: Meters,
) -> Tally:
    with CpuTimer() as scoring:
        with CpuTimer() as inference:
            predictions = predicted(classifier, model, site, rows)
        counts = classifier.outcome.tally(predictions, rows.y, bins, cut_of(model))
        if code := code_in(classifier.settings, "own_metric"):
            of_classes = bool(classifier.schema.classes)
            counts |= own_tally(code, predictions, rows.y, of_classes=of_classes)
    meters.eval_cpu_s = scoring.seconds
    meters.inference_us = inference.seconds / len(rows) * 1e6
    return counts
