"""Gaussian Naive Bayes from statistics that one row can move only so far."""

from collections.abc import Sequence

import numpy as np

from fl_naivebayes.model import Gaussian
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Answer, Part, Question, Step, Total, only
from flsuite.learning.column_survey import filled, range_surveys, read_features
from flsuite.learning.ranges import clipping_range
from flsuite.learning.standardise import from_unit, to_unit, unit_layout

_SURE = 3  # standard deviations of the noise


class ClippedGaussian(Gaussian):
    @property
    def surveys(self) -> Sequence[Step]:
        return range_surveys(self.settings, self.schema, fills=True)

    def layout(self, question: Question) -> dict[str, Part]:
        return unit_layout(self.table[0], len(read_features(self.schema, question.arrays)))

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        asked = question.arrays
        z = to_unit(filled(self.schema, asked, rows.x), *clipping_range(self.schema, asked))
        z = z.take(read_features(self.schema, asked), axis=1)
        return self.by_class(rows.y, sums=z, squares=z**2 - 0.5)

    def fit(self, question: Question, total: Total) -> Arrays:
        """A feature that is not read, or not seen, is alike in all classes."""
        low, high = clipping_range(self.schema, question.arrays)
        read, smoothing = read_features(self.schema, question.arrays), self.options.var_smoothing
        mean, variance = np.zeros(self.table), np.ones(self.table)
        mean[:, read], variance[:, read] = from_unit(total, low[read], high[read], smoothing)
        unseen = read[self._unseen_flags(total, read)]
        mean[:, unseen], variance[:, unseen] = 0, 1
        model = {"mean": mean, "variance": variance, "low": low, "high": high}
        return model | only(question.arrays, "fill", "read")

    def _unseen_flags(self, total: Total, read: Array) -> Array:
        """Those that perhaps no row has. Their variances are noise, and would decide a new row."""
        is_flag = np.array(self.schema.roles or ["number"] * self.schema.width)[read] != "number"
        rows = (total["sums"].sum(axis=0) + total["counts"].sum()) / 2  # each adds 1 or -1
        noise = np.hypot(total.noise["sums"], total.noise["counts"]) * self.table[0] ** 0.5 / 2
        return np.asarray(is_flag & (rows < _SURE * noise))
