"""The values of `privacy.mechanism`: how each adds noise, and what it then promises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flsuite.classifier import Classifier, Step
from flsuite.learning.calibration import calibration_of
from flsuite.learning.gradient import GradientClassifier
from flsuite.privacy import accounting, categories
from flsuite.privacy.accounting import Release, Target
from flsuite.privacy.client_level import ClientLevel
from flsuite.privacy.noisy_scores import held_out_sums
from flsuite.privacy.noisy_steps import DpSgd, NoisySums, NoisyUpdate
from flsuite.privacy.shared_noise import SharedNoise
from flsuite.privacy.summed_sgd import ClippedGradients
from flsuite.settings import Settings
from flsuite.store.records import Lack

# Gaussian releases compose exactly: one with noise sigma / sqrt(share) uses that share of what a
# single release with noise sigma may (Dong, Roth and Su, 2022, Corollary 3.3).
_MOST_FOR_SURVEYS = 0.5
_CALIBRATION_SHARE = 0.08
_SCORING_SHARE = 0.1  # where one unit may both train and be scored
_FEWEST_CALIBRATED_ROUNDS = 10

_TRUSTED = {
    "federated": "each site with its own rows; the server only to follow the protocol",
    "local": "the site that trains",
    "central": "whoever pools the rows and trains",
}


@dataclass(frozen=True)
class Wrapped:
    """A classifier's steps with their noise around them, and the account of that noise."""

    surveys: Sequence[Step]
    step: Step
    releases: Sequence[Release] = ()  # all the Gaussian noise that a site adds in the run
    epsilon: float | None = None  # what holds for one unit, with `privacy.delta`
    last: Step | None = None  # in place of `step`, in the last round
    scoring: Step | None = None  # of the final model, if its scores get noise
    # Noise that the server adds. It is no part of `releases` or `epsilon`, on which sites rely.
    central: ClientLevel | None = None


def unwrapped(classifier: Classifier[Any]) -> Wrapped:
    return Wrapped(classifier.due_surveys, classifier)


@dataclass(frozen=True)
class Mechanism:
    wrap: Callable[[Classifier[Any]], Wrapped] = unwrapped  # unless the classifier adds the noise
    unit: str = "one training row, added or removed"
    trusted: Mapping[str, str] = field(default_factory=lambda: _TRUSTED)  # by mode
    lack: Lack = "no bound"  # what a reader is told if there is no epsilon
    caveat: str | None = None  # why no bound holds, or why it is not the nominal one


def _may_train_and_be_scored(settings: Settings) -> bool:
    """A row may at different sites, and a person under a table's own split."""
    parts_persons = settings.protects_persons and settings.data.test_fraction is None
    return settings.privacy.sites_per_row > 1 or parts_persons


def _record_level(classifier: Classifier[Any]) -> Wrapped:
    privacy, target = classifier.settings.privacy, Target.of(classifier.settings)
    releases, left = list[Release](), 1.0
    if threshold := categories.CategoryThreshold.of_run(classifier.settings, classifier.schema):
        target, releases, left = threshold.rest, [threshold.release], 1 - categories.SHARE
    whole = accounting.gaussian_multiplier(target)
    noise = SharedNoise if privacy.shared else NoisySums

    def noisy(step: Step, share: float, times: int = 1) -> Step:
        releases.append(Release(whole * (times / share) ** 0.5, steps=times))
        return noise(step, releases[-1].multiplier, privacy)

    def sampled(rate: float, steps: int) -> float:
        multiplier = accounting.sampled_multiplier(tuple(releases), rate, steps, target)
        releases.append(Release(multiplier, rate, steps))
        return multiplier

    wanted = sum(survey.budget_share for survey in classifier.due_surveys)
    cut = left * _MOST_FOR_SURVEYS / max(wanted, _MOST_FOR_SURVEYS)
    surveys = [noisy(survey, survey.budget_share * cut) for survey in classifier.due_surveys]
    rounds, last, scoring, left = classifier.rounds, None, None, left - wanted * cut
    if privacy.noisy_scores and _may_train_and_be_scored(classifier.settings):
        scoring, left = noisy(held_out_sums(classifier), _SCORING_SHARE), left - _SCORING_SHARE
    elif privacy.noisy_scores:  # no row both trains and is scored, so it needs no share
        scoring = noise(held_out_sums(classifier), whole, privacy)
    local_steps = isinstance(classifier, GradientClassifier) and not privacy.summed
    calibration = None if local_steps else calibration_of(classifier)
    if calibration and rounds >= _FEWEST_CALIBRATED_ROUNDS:
        last, rounds = noisy(calibration, _CALIBRATION_SHARE), rounds - 1
        left -= _CALIBRATION_SHARE
    if not isinstance(classifier, GradientClassifier):
        step = noisy(classifier, left, rounds)
    elif privacy.summed:
        gradients = ClippedGradients(classifier, rounds)
        step = noise(gradients, sampled(gradients.sampling_rate, rounds), privacy)
    else:
        steps = int(privacy.value("steps")) * rounds
        step = DpSgd(classifier, sampled(privacy.value("sampling_rate"), steps))
    return Wrapped(surveys, step, releases, privacy.epsilon, last, scoring)


def _update_level(classifier: Classifier[Any]) -> Wrapped:
    if not isinstance(classifier, GradientClassifier):
        return unwrapped(classifier)
    step, surveys = NoisyUpdate(classifier), classifier.due_surveys
    release = Release(step.multiplier, steps=classifier.rounds)
    if surveys:  # they go out with no noise at all
        return Wrapped(surveys, step, [release])
    epsilon = accounting.gaussian_epsilon(release, Target.of(classifier.settings))
    return Wrapped(surveys, step, [release], epsilon)


def _client_level(classifier: Classifier[Any]) -> Wrapped:
    account = ClientLevel(classifier)
    return Wrapped(account.surveys, account.step, central=account)


_NOISY_WEIGHTS = Mechanism(
    lack="no stated guarantee", caveat="nothing bounds what one row does to the weights"
)
MECHANISMS = {
    "record": Mechanism(_record_level),
    "client": Mechanism(_client_level),
    "update": Mechanism(
        _update_level,
        caveat="the nominal epsilon is for one round, at a sensitivity that nothing enforces",
    ),
    "diffprivlib": Mechanism(
        caveat="diffprivlib reads a site's classes from its rows, so the only row of a class "
        "shows, and the nominal epsilon is for one round"
    ),
    "laplace": _NOISY_WEIGHTS,
    "gaussian": _NOISY_WEIGHTS,
}
