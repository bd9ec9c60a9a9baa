"""Federated averaging (McMahan et al., 2017), which the other strategies change in one place."""

from typing import Any, ClassVar

from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Question, SiteContext, State, Total
from flsuite.learning.local import Correction as Correction
from flsuite.learning.local import Local


class FedAvg:
    """A strategy trains at each site, combines the answers, and optimises at the server.

    It is made anew by every party, so all that must last is in a `memory`.
    """

    keys: ClassVar[tuple[str, ...]] = ()  # the `model` keys that no other training reads
    remembers: ClassVar[bool] = False  # whether it uses the site's memory
    separate: ClassVar[bool] = False  # whether the server gets each site's answer, and no sum

    def __init__(self, options: Any = None, sites: int = 1) -> None:
        """A subclass may have another constructor. It gets these two attributes all the same."""
        self.options = options  # the `[model]` table
        self.sites = sites  # that train in the run

    # At a site

    def correction(self, question: Question, site: SiteContext) -> Correction | None:
        """It must not depend on the rows: DP-SGD adds it outside the clipped sum."""
        return None

    def train(self, question: Question, site: SiteContext, local: Local) -> Any:
        """The whole local step. It gives the site's new weights, or a network that has them."""
        return local.fit(question.arrays["weights"])

    def stays(self, name: str, layer: Any) -> bool:
        """Whether each site keeps its own of this parameter or buffer of a network."""
        return False

    def personal(self, weights: Array, site: SiteContext) -> Array:
        """The weights that a site predicts with, where the server has these."""
        return weights

    # At the server

    def aggregate(self, question: Question, total: Total, memory: Arrays) -> tuple[Array, Arrays]:
        """The whole server step. It gives what `optimise` does."""
        change, kept = self.optimise(self.combine(total), memory)
        return change, kept | self.noted(total, memory)

    def combine(self, total: Total) -> Array:
        """The sites' changes as one: their mean, weighted by rows."""
        if self.separate:
            return total["rows"] @ total["change"] / total["rows"].sum()  # type: ignore[no-any-return]
        return total["change"] / total["rows"]

    def optimise(self, change: Array, memory: Arrays) -> tuple[Array, Arrays]:
        """What the server adds to the weights, and what it keeps for the next round."""
        return change, {}

    # For messages that hold more than the model and its change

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


def defines(strategy: FedAvg, *hooks: str) -> list[str]:
    """Those of the hooks that it overrides."""
    return [hook for hook in hooks if getattr(type(strategy), hook) is not getattr(FedAvg, hook)]
