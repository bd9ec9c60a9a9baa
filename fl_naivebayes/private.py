"""Gaussian Naive Bayes from statistics that one row can move only so far."""

import numpy as np

from fl_naivebayes.model import Gaussian
from flclassificationdata.rows import Rows
from flsuite.classifier import Answer, Arrays, Part, Question, Total
from flsuite.privacy.ranges import clipping_range


class ClippedGaussian(Gaussian):
    """Features are clipped to their range and scaled to z in [-1, 1].

    One row added or removed then moves one class: its count by 1, each sum of z by at most 1, and
    each sum of z**2 - 1/2 by at most 1/2.
    """

    def layout(self, question: Question) -> dict[str, Part]:
        diagonal = self.schema.width**0.5
        return {
            "counts": Part(self.table[:1], per_row=1, sensitivity=1, share=0.1),
            "sums": Part(self.table, per_row=1, sensitivity=diagonal, share=0.5),
            "squares": Part(self.table, per_row=0.5, sensitivity=diagonal / 2, share=0.4),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        low, high = clipping_range(self.schema, question.arrays)
        z = np.clip(2 * (rows.x - low) / (high - low) - 1, -1, 1)
        return self.by_class(rows.y, sums=z, squares=z**2 - 0.5)

    def fit(self, question: Question, total: Total) -> Arrays:
        low, high = clipping_range(self.schema, question.arrays)
        counts = np.maximum(total["counts"], 1 + total.noise["counts"])[:, None]
        mean = np.clip(total["sums"] / counts, -1, 1)
        variance = np.clip(total["squares"] / counts + 0.5 - mean**2, 0, 1)
        # A variance that noise made small would let one feature decide alone.
        variance += self.options.var_smoothing + total.noise["squares"] / counts
        half = (high - low) / 2
        fitted = {"mean": low + half * (mean + 1), "variance": half**2 * variance}
        return fitted | {"low": low, "high": high}
