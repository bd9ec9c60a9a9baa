"""The attack on a final model. It needs the rows, so it runs on the experiment's copy of them."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from flclassificationdata.errors import RunError
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Arrays, Rows, pool
from flclassificationdata.seeds import stream
from flsuite.audit.bound import best_thresholds, epsilon_lower, guess
from flsuite.audit.canaries import plant
from flsuite.classifier import SiteContext
from flsuite.learning.linear import LinearModel
from flsuite.privacy.in_place import fit_in_place
from flsuite.privacy.plan import Plan
from flsuite.store.records import Audit

_MOST_MEMBERS = 10_000
_FALSE_POSITIVES = 0.01
_SURE = 1e300  # in place of infinite log-odds


def audit(plan: Plan, model: Arrays, dataset: Dataset, sites: Sequence[str]) -> Audit:
    """Both tests take a model's confidence in a row's label as the sign that it was trained on."""
    seed = plan.classifier.settings.seed
    rng = stream(seed, "audit")
    plantings = [plant(dataset, site, seed) for site in sites]
    ordinary = pool([planting.ordinary for planting in plantings])
    canaries = pool([planting.canaries for planting in plantings])
    included = np.concatenate([planting.included for planting in plantings])
    held_out = pool([dataset.test(site) for site in sites])
    if min(len(canaries), len(held_out)) < 2:
        raise RunError("the sites that train have too few rows for an audit")

    sample = ordinary.take(rng.permutation(len(ordinary))[:_MOST_MEMBERS])
    members, others = (_confidence(plan, model, rows) for rows in (sample, held_out))
    choosing, testing = np.array_split(rng.permutation(others), 2)
    threshold = np.quantile(choosing, 1 - _FALSE_POSITIVES, method="higher")
    is_member = np.arange(len(members) + len(others)) < len(members)

    scores = _confidence(plan, model, canaries)
    if plan.classifier.rounds == 1 or isinstance(plan.classifier, LinearModel):
        central = plan.classifier.settings.mode == "central"
        known = [ordinary] if central else [planting.ordinary for planting in plantings]
        scores -= _confidence(plan, _reference(plan, known), canaries)
    for label in np.unique(canaries.y):  # a leaning towards one class says nothing of any canary
        scores[canaries.y == label] -= np.median(scores[canaries.y == label])
    delta = plan.privacy.delta
    first, second = np.array_split(rng.permutation(len(scores)), 2)
    thresholds = best_thresholds(scores[first], included[first], delta)
    guesses, correct = guess(scores[second], included[second], thresholds)
    return Audit(
        attack_auc=roc_auc_score(is_member, np.concatenate([members, others])),
        attack_tpr=float((members > threshold).mean()),
        attack_fpr=float((testing > threshold).mean()),
        epsilon_lower=epsilon_lower(len(second), guesses, correct, delta),
        canaries=len(second),
        guesses=guesses,
        correct=correct,
    )


def _confidence(plan: Plan, model: Arrays, rows: Rows) -> Array:
    """The log-odds of each row's own label."""
    logs = plan.classifier.predict(model, rows.x)
    own = np.arange(logs.shape[1]) == rows.y[:, None]
    odds = logs[own] - np.logaddexp.reduce(np.where(own, -np.inf, logs), axis=1)
    return np.asarray(np.clip(odds, -_SURE, _SURE))


def _reference(plan: Plan, sites: Sequence[Rows]) -> Arrays:
    """The model without canaries or noise, which an attacker who knows all other rows can fit.

    Against it a canary's own effect shows. One-round and linear models are cheap to fit again.
    """
    rng = stream(plan.classifier.settings.seed, "start")
    state = plan.classifier.start(rng)
    pairs = [(rows, SiteContext("", rng)) for rows in sites]
    return fit_in_place(plan.classifier, plan.fitting, state, lambda _: pairs, noisy=False).model
