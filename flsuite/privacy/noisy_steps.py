"""Steps that add a site's own noise to another step's answer."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.gradient import GradientClassifier, clip_factors
from flsuite.privacy.entropy import TAIL, Entropy
from flsuite.privacy.total import (
    LARGEST_WEIGHT,
    answer_or_zeros,
    exact_sums,
    try_out,
    without_failures,
)
from flsuite.settings import PrivacySettings


class Wrapper(Step):
    """The server's side of the inner step stays as it is: noisy answers add up like any others."""

    def __init__(self, inner: Step, privacy: PrivacySettings) -> None:
        self.inner, self.privacy = inner, privacy

    @property
    def remembers(self) -> bool:
        return self.inner.remembers

    @abstractmethod
    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer: ...

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def question(self, state: State, number: int) -> Question:
        return self.inner.question(state, number)

    def update(self, state: State, question: Question, total: Total) -> State:
        return self.inner.update(state, question, total)

    def without_noise(self) -> Step:
        return self.inner


class NoisySums(Wrapper):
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

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        layout, entropy = self.layout(question), Entropy(self.privacy, site.rng)
        exact = exact_sums(self.inner, question, rows, site)
        return Answer({k: self.noised(exact[k], part, entropy, site) for k, part in layout.items()})

    def noised(self, exact: Array, part: Part, entropy: Entropy, site: SiteContext) -> Array:
        """Rounding after the noise costs no privacy, and drops the bits that it covers worst."""
        noise = entropy.normal(part.noise * math.sqrt(site.holds), part.shape)
        return np.asarray(exact + noise, np.float32)


class DpSgd(Wrapper):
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
        self.std = multiplier * self.clip

    def layout(self, question: Question) -> dict[str, Part]:
        parts, scale = self.inner.layout(question), self._scale(question)
        per_row, noise = self.steps * self.clip, math.sqrt(self.steps) * self.std
        return parts | {"change": Part(parts["change"].shape, scale * per_row, noise=scale * noise)}

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        entropy, start = Entropy(self.privacy, site.rng), question.arrays["weights"]
        correction = self.classifier.correction_at(question, site)

        def clipped_sum(weights: Array, some: Rows) -> Arrays:
            some = self.classifier.prepared(question.arrays, some)
            return {"sum": self.classifier.clipped_sum(weights, some, self.clip)}

        if site.stands_for:
            try_out(partial(clipped_sum, start.astype(np.float32)), rows)
        layout = {"sum": Part(start.shape)}
        change = np.zeros(start.shape)  # times the site's rows, as FedAvg weighs it
        for _ in range(self.steps):
            sample = rows.take(np.flatnonzero(entropy.uniform(len(rows)) < self.sampling_rate))
            moved = start + change / max(len(rows), 1)
            weights = np.clip(moved, -LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float32)
            add = partial(clipped_sum, weights)
            total = without_failures(add, sample, layout, question.round)["sum"]
            if correction:  # times the expected size of the sample, as the sum is
                total = total + self.sampling_rate * len(rows) * correction(weights)
            change -= self._scale(question) * (total + entropy.normal(self.std, start.shape))
        return Answer({"change": change.astype(np.float32), "rows": np.array([len(rows)])})

    def without_noise(self) -> Step:
        return DpSgd(self.classifier, multiplier=0)

    def _scale(self, question: Question) -> float:
        rate = self.privacy.value("learning_rate") * self.classifier.decay(question.round)
        return rate / self.sampling_rate


class NoisyUpdate(Wrapper):
    """The mail study's mechanism, with the arithmetic of Flower's `LocalDpMod`.

    A site's whole update is clipped, and gets the noise that `privacy.epsilon` would need for one
    round at `privacy.sensitivity`. But one record can reverse the update, so the L2 sensitivity is
    twice the clip: `multiplier` states the noise against that.
    """

    def __init__(self, classifier: GradientClassifier[Any]) -> None:
        privacy = classifier.settings.privacy
        super().__init__(classifier, privacy)
        self.clip = privacy.value("clip")
        textbook = math.sqrt(2 * math.log(1.25 / privacy.delta)) / privacy.value("epsilon")
        self.std = privacy.value("sensitivity") * textbook
        self.multiplier = self.std / (2 * self.clip)

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        return parts | {"change": Part(parts["change"].shape, self.clip + TAIL * self.std)}

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        exact = answer_or_zeros(self.inner, question, rows, site).arrays
        update = exact["change"].astype(np.float64) / len(rows)
        if not np.isfinite(update).all():  # failing would tell, without noise, that it diverged
            update[:] = 0
        update *= clip_factors(np.asarray(np.linalg.norm(update)), self.clip)
        update += Entropy(self.privacy, site.rng).normal(self.std, update.shape)
        change = (len(rows) * update).astype(np.float32)
        return Answer(exact | {"change": change, "rows": np.array([len(rows)])})
