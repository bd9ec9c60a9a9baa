"""Federated averaging (McMahan et al., 2017), which the other strategies change in one place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Question, SiteContext, State, Total

# From a site's current flat weights to a term that is added to the gradient of its mean loss.
Correction: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class FedAvg:
    """A strategy corrects the local gradient, combines the answers, and optimises at the server."""

    keys: ClassVar[tuple[str, ...]] = ()  # the `model` keys that no other training reads
    remembers: ClassVar[bool] = False  # whether it uses the site's memory
    separate: ClassVar[bool] = False  # whether `combine` gets the changes as (sites, weights)

    options: Any  # the `[model]` table
    sites: int = 1  # that train in the run

    def correction(self, question: Question, site: SiteContext) -> Correction | None:
        """It must not depend on the rows: DP-SGD adds it outside the clipped sum."""
        return None

    def combine(self, total: Total) -> Array:
        """The sites' changes as one: their mean, weighted by rows."""
        return total["change"] / total["rows"]

    def optimise(self, change: Array, memory: Arrays) -> tuple[Array, Arrays]:
        """What the server adds to the weights, and what it keeps for the next round."""
        return change, {}

    # The rest is for a strategy whose messages hold more than the model and its change.

    def to_sites(self, state: State) -> Arrays:
        """What a question holds beside the model."""
        return {}

    def parts(self, shape: tuple[int, ...]) -> dict[str, Part]:
        """What `to_server` sends, for weights of this shape."""
        return {}

    def to_server(
        self, question: Question, site: SiteContext, gradient: Array, rows: int
    ) -> Arrays:
        """From the mean corrected gradient of the site's steps. No noise covers it."""
        return {}

    def noted(self, total: Total, memory: Arrays) -> Arrays:
        """What the server keeps of the sums of those parts."""
        return {}
