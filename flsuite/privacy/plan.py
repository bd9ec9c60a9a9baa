"""The questions of a run in order, each with its privacy mechanism around it.

Surveys count up to 0, and the rounds from 1. After the last round come noisy scores or, with no
noise, the counts of validation rows.
"""

from typing import Any

from flsuite.classifier import Classifier
from flsuite.learning.preliminaries import with_preliminaries
from flsuite.learning.threshold import validates, with_threshold
from flsuite.learning.updates import as_sent
from flsuite.privacy.mechanisms import MECHANISMS, Mechanism


class Plan:
    """The server and each site derive this for themselves, from the settings and the schema."""

    def __init__(self, classifier: Classifier[Any]) -> None:
        self.classifier = classifier
        self.privacy = classifier.settings.privacy
        # Nothing is promised for a mechanism that only a plug-in knows.
        self.mechanism = MECHANISMS.get(str(self.privacy.mechanism), Mechanism())
        wrapped = self.mechanism.wrap(classifier)
        self.releases, self.central = wrapped.releases, wrapped.central
        self.epsilon = None if self.privacy.repeatable else wrapped.epsilon
        step = as_sent(wrapped.step, classifier)
        steps = [
            *wrapped.surveys,
            *[step] * (classifier.rounds - 1),
            wrapped.last or step,
            *filter(None, [wrapped.scoring]),
        ]
        steps = with_threshold(steps, classifier)
        steps = with_preliminaries(steps, classifier.settings, classifier.schema)
        last = classifier.rounds + bool(wrapped.scoring or validates(classifier))
        self.steps = dict(enumerate(steps, last + 1 - len(steps)))

    @property
    def binds_sites(self) -> bool:
        """Whether a question changes what a site stores, so that the server may never fall back."""
        return bool(self.releases) or self.classifier.remembers
