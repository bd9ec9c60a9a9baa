"""Strategies for models that are trained by gradient steps. Each method has a file."""

import pkgutil
from typing import Any, cast

from flclassificationdata.errors import InputError
from flsuite.learning.strategies.fedadam import FedAdam
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.learning.strategies.fedavgm import FedAvgM
from flsuite.learning.strategies.fedbuff import FedBuff
from flsuite.learning.strategies.fedprox import FedProx
from flsuite.learning.strategies.fedyogi import FedYogi
from flsuite.learning.strategies.krum import Krum
from flsuite.learning.strategies.median import Median
from flsuite.learning.strategies.scaffold import Scaffold
from flsuite.learning.strategies.trimmed_mean import TrimmedMean
from flsuite.resolve.code import of_flower
from flsuite.settings import Settings
from flsuite.system.user_code import Code, keywords

BY_NAME: dict[str, type[FedAvg]] = {
    "fedavg": FedAvg,
    "fedavgm": FedAvgM,
    "fault-tolerant": FedAvg,  # with the quorum policy that `fault_tolerant` gives any strategy
    "fedprox": FedProx,
    "scaffold": Scaffold,
    "fedadam": FedAdam,
    "fedyogi": FedYogi,
    "fedbuff": FedBuff,
    "median": Median,
    "trimmed-mean": TrimmedMean,
    "krum": Krum,
}


def strategy_of(settings: Settings, options: Any = None, sites: int = 1) -> FedAvg:
    """A classifier that names a strategy of its own builds on federated averaging."""
    usual = {"options": options or settings.model, "sites": sites}
    kind, given = kind_of(settings)
    if code := Code.named(settings.strategy):
        given = keywords(kind, given | usual, code.title)
        with code.blamed():
            strategy = kind(**given)
    else:
        strategy = kind()
    vars(strategy).update(usual)
    return strategy


def kind_of(settings: Settings) -> tuple[type[FedAvg], dict[str, Any]]:
    """The strategy's class, and those of the study's `params` that it takes."""
    if name := of_flower(settings.strategy):
        # By name, as a classifier is: only `flsuite.flower` imports Flower.
        adapted = pkgutil.resolve_name("flsuite.flower.strategies:adapted")
        return cast(tuple[type[FedAvg], dict[str, Any]], adapted(name, settings.params))
    if not (code := Code.named(settings.strategy)):
        return BY_NAME.get(str(settings.strategy), FedAvg), {}
    kind = code.load()
    if not (isinstance(kind, type) and issubclass(kind, FedAvg)):
        raise InputError(f"{code.title} must be a subclass of flsuite.plugins.FedAvg")
    usual = dict.fromkeys(["options", "sites"])
    given = keywords(kind, settings.params | usual, code.title)
    return kind, {key: value for key, value in given.items() if key not in usual}
