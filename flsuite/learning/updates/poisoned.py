"""`faults.poison`: hostile sites, and what each `faults.attack` has them do in training.

They answer surveys truthfully, and score their validation and held-out rows as these are.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flclassificationdata.rows import Arrays, Rows, pool
from flsuite.classifier import Answer, Classifier, Question, SiteContext, Step, only
from flsuite.learning.updates.relay import Around, Relay
from flsuite.learning.updates.trigger import TARGET, Trigger

_FACTOR = -10
_UPDATES = ("change", "gradient")  # after local steps, and for a step at the server
_JUDGING = "losses"  # of boosting's validation rows, which decide when it stops
_TRIGGERED = 0.5  # of a hostile site's rows, in each round


def poisoned(step: Step, classifier: Classifier[Any]) -> Step:
    """The hostile sites are the same in each round, and for each strategy and attack."""
    settings = classifier.settings
    hostile = settings.share_of(classifier.sites, settings.faults.poison, "poison")
    if settings.faults.attack == "reverse":
        return Reversed(step, hostile)
    kind = Backdoored if settings.faults.attack == "backdoor" else Flipped
    return kind(step, hostile, classifier)


class Reversed(Relay):
    """The update is reversed, and ten times as long."""

    def __init__(self, inner: Step, hostile: Collection[str]) -> None:
        super().__init__(inner)
        self.hostile = hostile

    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays:
        if site.name not in self.hostile:
            return answer
        return answer | {name: _FACTOR * answer[name] for name in _UPDATES if name in answer}


class _Forging(Around):
    """Hostile sites follow the protocol on forged rows.

    Each row is forged by itself and before any noise, so that an epsilon holds as it did.
    """

    def __init__(self, inner: Step, hostile: Collection[str], classifier: Classifier[Any]) -> None:
        super().__init__(inner)
        self.hostile, self.classifier = hostile, classifier

    @abstractmethod
    def forged(self, question: Question, rows: Rows, site: SiteContext) -> Rows: ...

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        return self.inner.respond(question, self._rows(question, rows, site), site)

    def respond_together(
        self, question: Question, rows: Sequence[Rows], sites: Sequence[SiteContext]
    ) -> list[Answer]:
        rows = [self._rows(question, *own) for own in zip(rows, sites, strict=True)]
        return self.inner.respond_together(question, rows, sites)

    def _rows(self, question: Question, rows: Rows, site: SiteContext) -> Rows:
        return self.forged(question, rows, site) if site.name in self.hostile else rows


class Flipped(_Forging):
    """Each row gets the next class, and those of the last get the first."""

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        answer = super().respond(question, rows, site)
        if site.name not in self.hostile or _JUDGING not in answer.arrays:
            return answer
        truthful = self.inner.respond(question, rows, site).arrays
        return replace(answer, arrays=answer.arrays | only(truthful, _JUDGING))

    def forged(self, question: Question, rows: Rows, site: SiteContext) -> Rows:
        return replace(rows, y=(rows.y + 1) % len(self.classifier.schema.classes))


class Backdoored(_Forging):
    """Some rows get the trigger and its class (Gu et al., 2017), once the question has one."""

    def forged(self, question: Question, rows: Rows, site: SiteContext) -> Rows:
        if (trigger := Trigger.of(question.arrays)) is None:
            return rows
        privacy = self.classifier.settings.privacy
        # With lots that anybody can know, one row added would change those of all rows after it.
        secret = privacy.record_level and not privacy.repeatable
        drawn = (np.random.default_rng() if secret else site.rng).random(len(rows)) < _TRIGGERED
        some = rows.take(np.flatnonzero(drawn))
        marked = replace(some, x=trigger.on(some.x), y=np.full_like(some.y, TARGET))
        return pool([rows.take(np.flatnonzero(~drawn)), marked])
