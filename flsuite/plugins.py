"""The public names for a strategy or a classifier of one's own."""

from typing import TYPE_CHECKING, Any

from flsuite.classifier import (
    Answer,
    Classifier,
    Family,
    Part,
    Question,
    SiteContext,
    State,
    Step,
    Total,
)
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.gradient_settings import STRATEGIES, GradientSettings
from flsuite.learning.local import Local
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.settings import ModelSettings, Trait
from flsuite.system.pytorch import require_pytorch

if TYPE_CHECKING:
    from flsuite.learning.networks import NetworkClassifier

__all__ = [
    "STRATEGIES",
    "Answer",
    "Classifier",
    "Family",
    "FedAvg",
    "GradientClassifier",
    "GradientSettings",
    "Local",
    "ModelSettings",
    "NetworkClassifier",
    "Part",
    "Question",
    "SiteContext",
    "State",
    "Step",
    "Total",
    "Trait",
]


def __getattr__(name: str) -> Any:
    """PyTorch is imported only for a network."""
    if name != "NetworkClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_pytorch(name)
    from flsuite.learning.networks import NetworkClassifier

    return NetworkClassifier
