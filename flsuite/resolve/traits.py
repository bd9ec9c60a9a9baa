"""What a study can have, as far as the rules of classifiers need it too."""

from collections.abc import Callable
from operator import attrgetter

from flclassificationdata.outcomes import MEASURED
from flsuite.settings import Settings, Trait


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


def key(dotted: str, value: str | None = None) -> Trait:
    """That a key has this value, or without one, that it is turned on."""
    read = attrgetter(dotted)
    if value is None:
        return Trait(dotted, lambda s: bool(read(s)))
    return Trait(f'{dotted} = "{value}"', lambda s: read(s) == value)


def strategy(name: str) -> Trait:
    return Trait(f"strategy {name!r}", lambda s: s.strategy == name)


def mechanism(name: str) -> Trait:
    return Trait(f"mechanism {name!r}", lambda s: s.privacy.mechanism == name)


REAL_SITES = Trait("a study of real sites", lambda s: bool(s.data.remote))
PRIVACY = Trait("privacy", lambda s: bool(s.privacy.mechanism))
OTHER_MECHANISM = Trait(
    "a mechanism other than 'record'",
    lambda s: s.privacy.mechanism not in (None, "record") and repr(s.privacy.mechanism),
)
NO_CLASSES = Trait(
    "an outcome other than classes", lambda s: s.data.outcome in MEASURED and s.data.outcome
)
SURVIVAL = key("data.outcome", "survival")
SUMMED_STEPS = Trait("DP-SGD with one step for each sum", lambda s: s.privacy.summed)
LOCAL_STEPS = Trait("local steps of DP-SGD", _has_local_steps)
SECAGG, AUDIT = key("secagg"), Trait("an audit", lambda s: s.audit)
