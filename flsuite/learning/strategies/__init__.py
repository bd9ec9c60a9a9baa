"""Strategies for models that are trained by gradient steps. Each method has a file."""

from flclassificationdata.errors import InputError
from flsuite.learning.strategies.fedadam import FedAdam
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.learning.strategies.fedavgm import FedAvgM
from flsuite.learning.strategies.fedprox import FedProx
from flsuite.learning.strategies.fedyogi import FedYogi
from flsuite.learning.strategies.krum import Krum
from flsuite.learning.strategies.median import Median
from flsuite.learning.strategies.scaffold import Scaffold
from flsuite.learning.strategies.trimmed_mean import TrimmedMean
from flsuite.settings import Settings
from flsuite.system.user_code import Code

BY_NAME: dict[str, type[FedAvg]] = {
    "fedavg": FedAvg,
    "fedavgm": FedAvgM,
    "fault-tolerant": FedAvg,  # with the quorum policy that `fault_tolerant` gives any strategy
    "fedprox": FedProx,
    "scaffold": Scaffold,
    "fedadam": FedAdam,
    "fedyogi": FedYogi,
    "median": Median,
    "trimmed-mean": TrimmedMean,
    "krum": Krum,
}


def strategy_of(settings: Settings) -> FedAvg:
    """A classifier that names a strategy of its own builds on federated averaging."""
    if code := Code.named(settings.strategy):
        kind = code.load()
        if not (isinstance(kind, type) and issubclass(kind, FedAvg)):
            raise InputError(f"{code.title} must be a subclass of flsuite.plugins.FedAvg")
        return kind(settings.model)
    return BY_NAME.get(str(settings.strategy), FedAvg)(settings.model)
