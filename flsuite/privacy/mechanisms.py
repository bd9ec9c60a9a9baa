"""Steps that add a site's own noise to another step's answer."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from flclassificationdata.rows import Rows
from flsuite.classifier import Answer, Part, Question, State, Step, Total
from flsuite.gradient import GradientClassifier, clip_factors
from flsuite.privacy.entropy import TAIL, Entropy
from flsuite.protocol import RefusalError
from flsuite.settings import PrivacySettings


class _Wrapper(Step):
    """The server's side of the inner step stays as it is: noisy answers add up like any others."""

    def __init__(self, inner: Step, privacy: PrivacySettings) -> None:
        self.inner, self.privacy = inner, privacy

    def question(self, state: State, number: int) -> Question:
        return self.inner.question(state, number)

    def update(self, state: State, question: Question, total: Total) -> State:
        return self.inner.update(state, question, total)

    def without_noise(self) -> Step:
        return self.inner


class NoisySums(_Wrapper):
    """The Gaussian mechanism on sums over rows. It protects one row, added or removed.

    With each part divided by its noise, one row moves the whole answer by at most 1 / multiplier.
    """

    def __init__(self, inner: Step, multiplier: float, privacy: PrivacySettings) -> None:
        super().__init__(inner, privacy)
        self.multiplier = multiplier

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        shares = sum(part.share for part in parts.values())
        noisy = {}
        for name, part in parts.items():
            if not part.sensitivity or part.per_row is None:
                raise RefusalError(f"{name} declares no bound, so no noise can protect it")
            noise = self.multiplier * part.sensitivity * math.sqrt(shares / part.share)
            noisy[name] = replace(part, noise=noise)
        return noisy

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        exact, entropy = self.inner.answer(question, rows, rng).arrays, Entropy(self.privacy, rng)
        noisy = {}
        for name, part in self.layout(question).items():
            if not (np.abs(exact[name]) <= np.asarray(part.per_row) * len(rows)).all():
                raise RefusalError(f"{name} is outside its declared range")
            # Rounding after the noise costs no privacy, and drops the bits that it covers worst.
            noisy[name] = (exact[name] + entropy.normal(part.noise, part.shape)).astype(np.float32)
        return Answer(noisy)


class DpSgd(_Wrapper):
    """DP-SGD (Abadi et al., 2016) at one site. It protects one row, added or removed.

    Each step takes every row with the same chance, clips each row's gradient, and adds noise to
    their sum. The site's row count scales the steps, and is treated as public.
    """

    def __init__(self, classifier: GradientClassifier[Any], multiplier: float) -> None:
        privacy = classifier.settings.privacy
        super().__init__(classifier, privacy)
        self.classifier = classifier
        self.clip, self.steps = privacy.value("clip"), int(privacy.value("steps"))
        self.sampling_rate = privacy.value("sampling_rate")
        self.deviation = multiplier * self.clip

    def layout(self, question: Question) -> dict[str, Part]:
        parts, scale = self.inner.layout(question), self._scale(question)
        per_row, noise = self.steps * self.clip, math.sqrt(self.steps) * self.deviation
        return parts | {"change": Part(parts["change"].shape, scale * per_row, noise=scale * noise)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        entropy, start = Entropy(self.privacy, rng), question.arrays["weights"]
        change = np.zeros(start.shape)  # times the site's rows, as FedAvg weighs it
        for _ in range(self.steps):
            sample = rows.take(np.flatnonzero(entropy.uniform(len(rows)) < self.sampling_rate))
            sample = self.classifier.prepared(question.arrays, sample)
            weights = (start + change / len(rows)).astype(np.float32)
            total = self.classifier.clipped_sum(weights, sample, self.clip)
            change -= self._scale(question) * (total + entropy.normal(self.deviation, start.shape))
        return Answer({"change": change.astype(np.float32), "rows": np.array([len(rows)])})

    def without_noise(self) -> Step:
        return DpSgd(self.classifier, multiplier=0)

    def _scale(self, question: Question) -> float:
        rate = self.privacy.value("learning_rate") * self.classifier.decay(question.round)
        return rate / self.sampling_rate


class NoisyUpdate(_Wrapper):
    """The mail study's mechanism, with the arithmetic of Flower's `LocalDpMod`.

    A site's whole update is clipped, and gets the noise that `privacy.epsilon` would need for one
    round at `privacy.sensitivity`. But one row can turn a clipped update round, which moves it by
    twice the clip: `multiplier` states the noise against that true sensitivity.
    """

    def __init__(self, classifier: GradientClassifier[Any]) -> None:
        privacy = classifier.settings.privacy
        super().__init__(classifier, privacy)
        self.clip = privacy.value("clip")
        textbook = math.sqrt(2 * math.log(1.25 / privacy.delta)) / privacy.value("epsilon")
        self.deviation = privacy.value("sensitivity") * textbook
        self.multiplier = self.deviation / (2 * self.clip)

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        return parts | {"change": Part(parts["change"].shape, self.clip + TAIL * self.deviation)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        exact = self.inner.answer(question, rows, rng).arrays
        update = exact["change"].astype(np.float64) / len(rows)
        update *= clip_factors(np.asarray(np.linalg.norm(update)), self.clip)
        update += Entropy(self.privacy, rng).normal(self.deviation, update.shape)
        return Answer(exact | {"change": (len(rows) * update).astype(np.float32)})
