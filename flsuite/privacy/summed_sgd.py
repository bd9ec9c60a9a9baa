"""DP-SGD with one step for each sum: sites answer clipped gradients, and the server takes the step.

These are sums over rows like any others, so either kind of noise goes around them. All that the
server does with them is post-processing.
"""

from typing import Any

import numpy as np

from flclassificationdata.rows import Rows
from flsuite.classifier import NOISY_ROWS, Answer, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.private_steps import NoisyGradient
from flsuite.privacy.entropy import Entropy

_COUNT_SHARE = 0.01


class ClippedGradients(Step):
    """Over a secret Poisson sample of the rows, or over all. The sample's size gets noise too."""

    def __init__(self, classifier: GradientClassifier[Any], steps: int) -> None:
        self.classifier, self.steps = classifier, steps
        self.rule, self.privacy = classifier.private_rule(), classifier.settings.privacy
        self.clip = self.privacy.clip or self.rule.clip
        self.sampling_rate = self.privacy.sampling_rate or self.rule.sampling_rate

    def question(self, state: State, number: int) -> Question:
        return self.classifier.question(state, number)

    def layout(self, question: Question) -> dict[str, Part]:
        shape = question.arrays["weights"].shape
        return {
            "gradient": Part(shape, self.clip, self.clip, share=1 - _COUNT_SHARE),
            "rows": Part((1,), per_row=1, sensitivity=1, share=_COUNT_SHARE),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        if self.sampling_rate < 1:
            drawn = Entropy(self.privacy, rng).uniform(len(rows))
            rows = rows.take(np.flatnonzero(drawn < self.sampling_rate))
        rows = self.classifier.prepared(question.arrays, rows)
        gradient = self.classifier.clipped_sum(question.arrays["weights"], rows, self.clip)
        return Answer({"gradient": gradient, "rows": np.array([len(rows)])})

    def update(self, state: State, question: Question, total: Total) -> State:
        weights, memory = state.model["weights"], dict(state.memory)
        memory["sums"] = memory.get("sums", np.zeros(1)) + 1
        memory["rows"] = memory.get("rows", 0) + total["rows"]
        # The mean over rounds, and never less than its own noise.
        rows = max(
            memory["rows"][0] / memory["sums"][0], total.noise["rows"] / memory["sums"][0] ** 0.5, 1
        )
        memory[NOISY_ROWS] = np.array([rows / self.sampling_rate])
        mean = NoisyGradient(total["gradient"] / rows, total.noise["gradient"] / rows)
        # A correction depends on no row, so it is added here.
        nobody = SiteContext("", np.random.default_rng(0))
        if correction := self.classifier.correction_at(question, nobody):
            mean = NoisyGradient(mean.values + correction(weights), mean.noise)
        change = self.rule.step(
            mean, memory, question.round, self.steps, self.privacy.learning_rate
        )
        return State(state.model | {"weights": (weights + change).astype(np.float32)}, memory)
