"""Updates that reach the server one by one, for a strategy that compares them."""

from dataclasses import replace

import numpy as np

from flclassificationdata.rows import Arrays
from flsuite.classifier import SITE, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.updates.relay import Relay


class Separate(Relay):
    """No answer is weighted by its rows. The strategy gets the changes as (sites, weights).

    Its own parts are stacked already. Of all else, such as the statistics of a BatchNorm, the
    server takes the median.
    """

    def __init__(self, inner: Step, *, with_rows: bool = False) -> None:
        super().__init__(inner)
        self.with_rows = with_rows

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        rows = {"rows": Part((), stacked=True)} if self.with_rows else {}
        return {k: replace(part, stacked=True) for k, part in parts.items() if k != "rows"} | rows

    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays:
        rows = max(int(answer["rows"][0]), 1)
        means = {k: (answer[k] / rows).astype(np.float32)[None] for k in self._weighted(question)}
        return {k: array for k, array in (answer | means).items() if self.with_rows or k != "rows"}

    def fault_in(self, answer: Arrays) -> str | None:
        if any(len(array) != 1 for array in answer.values()):
            return "sent not one update"
        return "claims to have no rows" if self.with_rows and answer["rows"][0] < 1 else None

    def update(self, state: State, question: Question, total: Total) -> State:
        each = total.arrays | {"change": total["change"].astype(np.float64)}
        medians = {k: np.median(total[k], axis=0) for k in self._weighted(question) - {"change"}}
        one = {k: array for k, array in each.items() if k != SITE} | medians | {"rows": np.ones(1)}
        return self.inner.update(state, question, replace(total, arrays=one, each=each))

    def _weighted(self, question: Question) -> set[str]:
        parts = self.inner.layout(question)
        return {name for name, part in parts.items() if not part.stacked} - {"rows"}
