"""The steps of a run in order, each with its privacy mechanism around it."""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain, count
from typing import Any, NamedTuple, Self

from flclassificationdata.errors import RefusalError
from flclassificationdata.prepared.dataset import Description
from flsuite.classifier import Classifier, Method, Step, family
from flsuite.learning.preliminaries import filling, pools_sizes, with_preliminaries
from flsuite.learning.threshold import validates, with_threshold
from flsuite.learning.updates import as_sent
from flsuite.outcomes.tally import CURVE_BINS, FINAL_BINS
from flsuite.privacy.mechanisms import MECHANISMS, Mechanism, Wrapped
from flsuite.privacy.noisy_analyses import noisy_analyses
from flsuite.protocol.messages import Request, StepName
from flsuite.settings import Settings


class Planned(NamedTuple):
    name: StepName
    # Its `Question.round`. Ledgers, checkpoints, masks and random streams are keyed by a sum's
    # number, so it may never change: surveys count up to 0, and training from 1.
    number: int
    step: Step | None = None  # if the answers go into a sum
    bins: int = 0  # of the histogram in exact scores, if it asks for them


class Plan:
    """The server and each site derive this for themselves, from the settings and the schema."""

    def __init__(self, method: Method[Any]) -> None:
        self.method, self.settings = method, method.settings
        self.privacy = self.settings.privacy
        # Nothing is promised for a mechanism that only a plug-in knows.
        self.mechanism = MECHANISMS.get(str(self.privacy.mechanism), Mechanism())
        self.fitting, closing, self.central = list[Planned](), list[Planned](), None
        steps = {name: own.steps for name, own in method.analyses.items()}
        if isinstance(method, Classifier):
            wrapped = self.mechanism.wrap(method)
            self.releases, epsilon = wrapped.releases, wrapped.epsilon
            self.central = wrapped.central
            self.fitting, closing = self._fitting(wrapped), list(self._closing(wrapped))
            steps = {k: filling([*own], self.settings, method.schema) for k, own in steps.items()}
        else:
            (steps, self.releases), epsilon = noisy_analyses(method, steps), self.privacy.epsilon
        self.epsilon = None if self.privacy.repeatable else epsilon
        numbers = count(method.rounds + 2)
        self.analysing = {
            name: [Planned(StepName.ANALYSIS, next(numbers), step) for step in own]
            for name, own in steps.items()
        }
        self.sequence = [*self.fitting, *chain(*self.analysing.values()), *closing]
        self.steps = {own.number: own.step for own in self.sequence if own.step}  # the sums
        self._known = {(own.name, own.number): own for own in [*self.sequence, *self._asides()]}
        self._found = cache(self._find)

    @classmethod
    def of(cls, settings: Settings, data: Description) -> Self:
        return cls(family(settings.model.name).method(settings, data.schema, data.trainers))

    @cached_property
    def classifier(self) -> Classifier[Any]:
        """Of a plan that has `fitting`."""
        assert isinstance(self.method, Classifier)
        return self.method

    @property
    def binds_sites(self) -> bool:
        """Whether a question changes what a site stores, so that the server may never fall back."""
        return bool(self.releases or (self.fitting and self.classifier.remembers))

    def named(self, *names: StepName) -> list[Planned]:
        return [own for own in self.sequence if own.name in names]

    def get(self, name: StepName, number: int) -> Planned | None:
        return self._known.get((name, number))

    def find(self, request: Request) -> Planned:
        """What the request asks for, with the scores that ride on it. All else is refused."""
        return self._found(request.step, request.question.round, request.rider)

    def _find(self, name: StepName, number: int, rider: StepName | None) -> Planned:
        own = self._needed(name, number)
        if rider is None:
            return own
        if (name, rider) != (StepName.TRAINING, StepName.PROGRESS):
            raise RefusalError("only the scores of a run's progress may ride on its training")
        return own._replace(bins=self._needed(rider, number).bins)

    def sum_for(self, request: Request) -> Step:
        if (step := self.find(request).step) is None:
            raise RefusalError(f"the step '{request.step}' goes into no sum")
        return step

    def _needed(self, name: StepName, number: int) -> Planned:
        if (own := self._known.get((name, number))) is None:
            raise RefusalError(f"the run has no step '{name}' in round {number}")
        return own

    def _fitting(self, wrapped: Wrapped) -> list[Planned]:
        classifier, schema, rounds = self.classifier, self.classifier.schema, self.classifier.rounds
        step = as_sent(wrapped.step, classifier)
        steps = [*wrapped.surveys, *[step] * (rounds - 1), wrapped.last or step]
        steps = with_preliminaries(with_threshold(steps, classifier), self.settings, schema)
        closing = [StepName.VALIDATION] * validates(classifier)
        surveys = len(steps) - rounds - len(closing)
        names = [StepName.SURVEY] * surveys + [StepName.TRAINING] * rounds + closing
        planned = list(map(Planned, names, range(1 - surveys, rounds + 2), steps))
        if pools_sizes(steps[0]):
            planned.insert(1, Planned(StepName.UNITS, planned[1].number))
        return planned

    def _closing(self, wrapped: Wrapped) -> Iterator[Planned]:
        settings, after = self.settings, self.classifier.rounds + 1
        exact = not self.privacy.noisy_scores
        if exact or wrapped.scoring:
            yield Planned(StepName.SCORING, after, wrapped.scoring, FINAL_BINS if exact else 0)
        if settings.data.remote and settings.mode == "federated":
            yield Planned(StepName.HAND_OUT, after)
        if settings.start_from and exact and not settings.final_fit:  # noise covers one model only
            yield Planned(StepName.START_SCORING, 0, bins=FINAL_BINS)
        if settings.personalise or self.classifier.is_personal:
            yield Planned(StepName.TUNING, after + 1, bins=FINAL_BINS)

    def _asides(self) -> Iterator[Planned]:
        """What some sites are asked beside a sum."""
        if not self.privacy.noisy_scores:
            for own in self.named(StepName.TRAINING)[1:]:
                yield Planned(StepName.PROGRESS, own.number, bins=CURVE_BINS)
        if self.settings.secagg == "pairwise":
            yield from (Planned(StepName.ROLL_CALL, number) for number in self.steps)
