"""What a study can have, by the names that the rules and their messages use."""

from collections.abc import Callable

from flsuite.settings import Settings, Trait
from flsuite.system.user_code import shown


def in_a_round(settings: Settings) -> int:
    """The sites that train in one round. A rule sees all that train in `data.sites`."""
    sites = len(settings.data.sites or ())
    return min(sites, settings.cohort or sites)


def too_few_sites(least: Callable[[Settings], int | None]) -> Trait:
    def holds(settings: Settings) -> str | bool:
        sites, needed = in_a_round(settings), least(settings) or 0
        return sites < needed and f"{sites:,}, and it needs {needed:,}"

    return Trait("too few sites in a round", holds)


def _has_local_steps(settings: Settings) -> bool:
    privacy = settings.privacy
    dp_sgd = privacy.record_level and settings.model.takes_gradient_steps(settings)
    return dp_sgd and not privacy.summed


def strategy(name: str) -> Trait:
    return Trait(f"strategy {name!r}", lambda s: s.strategy == name)


def mechanism(name: str) -> Trait:
    return Trait(f"mechanism {name!r}", lambda s: s.privacy.mechanism == name)


REAL_SITES = Trait("a study of real sites", lambda s: bool(s.data.remote))
VERTICAL = Trait("a vertical model", lambda s: bool(s.data.id) and s.model.name)
ONE_TRAINER = Trait("central or local mode", lambda s: s.mode != "federated")
NO_GRADIENT_STEPS = Trait(
    "a model that takes no gradient steps",
    lambda s: (
        not s.model.takes_gradient_steps(s)
        and f"{s.model.name} with strategy {shown(s.strategy)!r}"
    ),
)

PRIVACY = Trait("privacy", lambda s: bool(s.privacy.mechanism))
OTHER_MECHANISM = Trait(
    "a mechanism other than 'record'",
    lambda s: s.privacy.mechanism not in (None, "record") and repr(s.privacy.mechanism),
)
CLIENT_LEVEL = Trait('privacy.unit = "client"', lambda s: s.privacy.unit == "client")
SHARED_NOISE = Trait("shared noise", lambda s: s.privacy.shared)
NOISY_SCORES = Trait('privacy.scores = "noisy"', lambda s: s.privacy.noisy_scores)
SUMMED_STEPS = Trait("DP-SGD with one step for each sum", lambda s: s.privacy.summed)
LOCAL_STEPS = Trait("local steps of DP-SGD", _has_local_steps)

SECAGG = Trait("secagg", lambda s: bool(s.secagg))
PAIRWISE = Trait('secagg = "pairwise"', lambda s: s.secagg == "pairwise")
QUORUM = Trait("quorum", lambda s: bool(s.quorum))
COHORT = Trait("cohort", lambda s: bool(s.cohort))
AUDIT = Trait("an audit", lambda s: s.audit)
POISON = Trait("faults.poison", lambda s: bool(s.faults.poison))
COMPRESSION = Trait("compress.bits", lambda s: bool(s.compress.bits))
PERSONALISE = Trait("personalise", lambda s: s.personalise)
START_FROM = Trait("start_from", lambda s: bool(s.start_from))
FINAL_FIT = Trait("final_fit", lambda s: s.final_fit)
