"""What happens to a site's update on its way out. It follows the site's own noise, if any."""

from typing import Any

from flsuite.classifier import Classifier, Step
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.strategies.robust import Robust
from flsuite.learning.updates.poisoned import poisoned
from flsuite.learning.updates.quantised import Quantised, QuantisedSum
from flsuite.learning.updates.separate import Separate
from flsuite.learning.updates.trigger import check_backdoor


def as_sent(step: Step, classifier: Classifier[Any]) -> Step:
    """The step of a classifier's rounds, noise included, as the sites answer it."""
    settings = classifier.settings
    if settings.faults.attack == "backdoor":
        check_backdoor(classifier)
    if settings.faults.poison:
        step = poisoned(step, classifier)
    if not isinstance(classifier, GradientClassifier):
        return step
    if classifier.strategy.separate:
        step = Separate(step, with_rows=not isinstance(classifier.strategy, Robust))
    if (width := settings.compress.bits) and settings.secagg:
        sites = min(len(classifier.sites), settings.cohort or len(classifier.sites))
        step = QuantisedSum(step, width, settings.seed, sites, secret=bool(settings.data.remote))
    elif width:
        step = Quantised(step, width, settings.seed)
    return step
