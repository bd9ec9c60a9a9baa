"""What a real site has spent of its privacy budget, for its own operator."""

import logging
import math

from flclassificationdata.errors import RefusalError
from flsuite.settings import Settings
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.database import Budget, balance

_log = logging.getLogger("flwr")


def charges(policy: Policy) -> dict[str, Budget]:
    """By run, oldest first."""
    return balance(policy.ledger())[0]


def standing(policy: Policy) -> str:
    runs, most = balance(policy.ledger())
    epsilon, delta = most.epsilon, most.delta
    by_period = not math.isclose(epsilon, math.fsum(run.epsilon for run in runs.values()))
    who = f"in its most used period, {policy.site}" if by_period else policy.site
    spent = f"{who} has spent epsilon {epsilon:g} and delta {delta:g}"
    if (limit := policy.lifetime) is None:
        return f"{spent} on runs with noise"
    return (
        f"{spent} of its lifetime budget of {limit.epsilon:g} and {limit.delta:g}, and has epsilon "
        f"{_left(limit.epsilon, epsilon):g} and delta {_left(limit.delta, delta):g} left"
    )


def log_joining(settings: Settings, policy: Policy) -> None:
    privacy = settings.privacy
    masks = {False: "no masks", True: "SecAgg+", "pairwise": "pairwise masks"}[settings.secagg]
    noise = f"the noise of mechanism {privacy.mechanism}" if privacy.mechanism else "no noise"
    if privacy.record_level:
        noise = f"{'shared' if privacy.shared else 'its own'} noise for epsilon {privacy.epsilon:g}"
    _log.info(
        "%s joins a %s run of %s, seed %d, with %s and %s",
        *(policy.site, settings.mode, settings.model.name, settings.seed, masks, noise),
    )
    try:
        _log.info("so far, %s", standing(policy))
    except RefusalError as error:  # a run that needs the ledger meets this itself
        _log.error("%s", error)


def _left(limit: float, spent: float) -> float:
    return 0 if spent > limit or math.isclose(limit, spent) else limit - spent
