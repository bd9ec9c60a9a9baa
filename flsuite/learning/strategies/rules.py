"""The rows of the table of rules that hold for every model that takes gradient steps."""

from typing import cast

from flsuite.learning.strategies import strategy_of
from flsuite.learning.strategies.fedavg import defines
from flsuite.learning.strategies.krum import Krum
from flsuite.learning.strategies.robust import Robust
from flsuite.resolve.traits import PRIVACY, SECAGG, SUMMED_STEPS, in_a_round, key, too_few_sites
from flsuite.settings import Rule, Settings, Trait
from flsuite.system.user_code import shown


def _votes(kind: type[Robust], name: str) -> Trait:
    return Trait(name, lambda s: s.mode == "federated" and isinstance(strategy_of(s), kind))


def _hostile(settings: Settings) -> int:
    return cast(Robust, strategy_of(settings)).hostile(in_a_round(settings))


def _selects_too_many(settings: Settings) -> str | bool:
    honest = in_a_round(settings) - _hostile(settings)
    return strategy_of(settings).options.selected > honest and f"{honest} honest sites"


def _sends_more(settings: Settings) -> str | bool:
    return bool(defines(strategy_of(settings), "parts")) and repr(shown(settings.strategy))


def _with_hooks(name: str, *hooks: str) -> Trait:
    return Trait(name, lambda s: ", ".join(defines(strategy_of(s), *hooks)))


def _unbounded(settings: Settings) -> str:
    parts = strategy_of(settings, sites=len(settings.data.sites or ())).parts((1,))
    return ", ".join(name for name, part in parts.items() if part.per_row is None or part.stacked)


_SEPARATE = Trait(
    "a strategy that compares the sites' updates",
    lambda s: strategy_of(s).separate and repr(shown(s.strategy)),
)
_PERSONAL = _with_hooks("a strategy with a model for each site", "stays", "personal")
_KRUM = _votes(Krum, "strategy 'krum'")

RULES: tuple[Rule, ...] = (
    _votes(Robust, "a robust strategy").excludes(
        too_few_sites(lambda s: 3), "it takes at least 3 sites to outvote one"
    ),
    _KRUM.excludes(
        too_few_sites(lambda s: 2 * _hostile(s) + 3),
        "it takes three sites, and two more for each hostile one",
        "Lower model.byzantine, or use 'median'",
    ),
    _KRUM.excludes(
        Trait("a model.selected above the sites that it counts on", _selects_too_many),
        "it would average hostile updates",
    ),
    _SEPARATE.excludes(
        SECAGG, "the masks of secagg or of shared noise leave the server only their sum"
    ),
    _SEPARATE.excludes(
        SUMMED_STEPS, "it compares the updates of local steps", 'Set privacy.updates = "local"'
    ),
    Trait("a strategy that sends more than the update", _sends_more).excludes(
        PRIVACY,
        "no noise covers the rest, such as SCAFFOLD's control variate, a gradient on a site's rows",
        "'fedprox' limits drift and can be private",
    ),
    _with_hooks("a strategy with a local step of its own", "train").excludes(
        PRIVACY,
        "the noise is made for the suite's own steps",
        "A correction and a model.loss can be private",
    ),
    _PERSONAL.excludes(
        PRIVACY, "no noise covers what stays at a site, nor the scores that rest on it"
    ),
    _PERSONAL.excludes(
        Trait("masks at real sites", lambda s: bool(s.data.remote and s.secagg)),
        "the scores of a site's own model tell of the training that the masks hide",
        "Set secagg = false",
    ),
    _with_hooks("a strategy whose layers stay at the sites", "stays").excludes(
        key("leave_site_out"), "a site that has not trained lacks those layers"
    ),
    _with_hooks("a strategy that defines to_server", "to_server").needs(
        Trait("parts", lambda s: bool(defines(strategy_of(s), "parts"))),
        "that declares what is sent",
    ),
    SECAGG.excludes(
        Trait("a strategy's part that has no bound", _unbounded),
        "masks add whole numbers within a range",
        "Give it a per_row",
    ),
)
