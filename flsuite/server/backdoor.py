"""The server's side of a backdoor in an experiment: its trigger, and how well that works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.rows import Arrays, Features, pool
from flsuite.classifier import Classifier, State, without
from flsuite.learning.threshold import cut_of
from flsuite.learning.updates.trigger import KEY, TARGET, Trigger, trigger_for
from flsuite.outcomes.class_scores import answers
from flsuite.settings import ModelSettings
from flsuite.store.records import Round

_HONEST = 0.1  # the share of the rounds after which the trigger is chosen


@dataclass(frozen=True)
class Backdoor:
    """The trigger travels with the model, whether or not a site is hostile."""

    classifier: Classifier[ModelSettings]
    others: Features  # the held-out rows of all classes but the target

    @classmethod
    def of(
        cls, classifier: Classifier[ModelSettings], data: Description, scorers: Sequence[str]
    ) -> Self | None:
        if classifier.settings.faults.attack != "backdoor":
            return None
        assert isinstance(data, Dataset)
        rows = pool([data.test(site) for site in scorers])
        return cls(classifier, rows.x[np.flatnonzero(rows.y != TARGET)])

    def after_round(self, state: State, entry: Round) -> State:
        """Note its success if the round is scored. Gives the state, with the trigger once due."""
        classifier, model = self.classifier, state.model
        if KEY not in model and entry.round >= _HONEST * classifier.rounds:
            model = model | trigger_for(classifier, model).arrays
        if entry.round % classifier.settings.evaluate_every == 0:
            entry.attack_success = self._success(model)
        return State(model, state.memory)

    def concluded(self, state: State, last: Round) -> State:
        """Note its success with the final model and threshold. No saved model holds the trigger."""
        last.attack_success = self._success(state.model)
        return State(without(state.model, KEY), state.memory)

    def _success(self, model: Arrays) -> float | None:
        if not ((trigger := Trigger.of(model)) and self.others.shape[0]):
            return None
        predicted = self.classifier.predict(model, trigger.on(self.others))
        return float(np.mean(answers(predicted, cut_of(model)) == TARGET))
