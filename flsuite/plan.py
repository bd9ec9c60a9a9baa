"""The questions of a run in order, each with its privacy mechanism around it."""

from typing import Any

from flsuite.classifier import Classifier, Step
from flsuite.gradient import GradientClassifier
from flsuite.privacy import accounting
from flsuite.privacy.accounting import Release, Target
from flsuite.privacy.mechanisms import DpSgd, NoisySums, NoisyUpdate

# Gaussian releases compose exactly: one with noise sigma / sqrt(share) uses that share of what a
# single release with noise sigma may (Dong, Roth and Su, 2022, Corollary 3.3).
_SURVEY_SHARE = 0.2


class Plan:
    """The server and each site derive this for themselves, from the settings and the schema."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier = classifier
        self.privacy = privacy = classifier.settings.privacy
        self.releases: list[Release] = []  # all the Gaussian noise that a site adds in the run
        self.epsilon: float | None = None  # what holds for one row, with `privacy.delta`

        surveys = list(classifier.surveys)
        step: Step = classifier
        if privacy.mechanism == "record":
            surveys = [self._noisy(survey, _SURVEY_SHARE, 1) for survey in surveys]
            if isinstance(classifier, GradientClassifier):
                step = self._dp_sgd(classifier)
            else:
                step = self._noisy(classifier, 1 - _SURVEY_SHARE * len(surveys), classifier.rounds)
            self.epsilon = privacy.epsilon
        elif privacy.mechanism == "update" and isinstance(classifier, GradientClassifier):
            step = update = NoisyUpdate(classifier)
            self.releases.append(Release(update.multiplier, steps=classifier.rounds))
            if not surveys:  # they go out with no noise at all
                self.epsilon = accounting.gaussian_epsilon(self.releases[0], self._target)
        if privacy.repeatable:
            self.epsilon = None
        self.steps = dict(enumerate([*surveys, *[step] * classifier.rounds], 1 - len(surveys)))

    @property
    def _target(self) -> Target:
        return Target.of(self.classifier.settings)

    def _noisy(self, step: Step, share: float, times: int) -> Step:
        multiplier = accounting.gaussian_multiplier(self._target) * (times / share) ** 0.5
        self.releases.append(Release(multiplier, steps=times))
        return NoisySums(step, multiplier, self.privacy)

    def _dp_sgd(self, classifier: GradientClassifier[Any]) -> Step:
        privacy = self.privacy
        rate, steps = (
            privacy.value("sampling_rate"),
            int(privacy.value("steps")) * classifier.rounds,
        )
        multiplier = accounting.sampled_multiplier(tuple(self.releases), rate, steps, self._target)
        self.releases.append(Release(multiplier, rate, steps))
        return DpSgd(classifier, multiplier)
