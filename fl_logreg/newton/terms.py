"""Every term that a table could give a model, before any is set aside."""

import os
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from flclassificationdata.rows import Array, Rows, Schema
from flsuite.classifier import SiteContext
from flsuite.learning.summed_loss import CHUNK

Kind = Literal["intercept", "site", "number", "gap", "category", "empty"]


class Terms:
    """The intercept, a flag for each of `sites`, and the features.

    An empty cell sets no flag of a column of categories, so each such column gains a flag for it.
    Without one, those rows would count as the reference level.
    """

    def __init__(self, schema: Schema, sites: Sequence[str], *, complete_cases: bool) -> None:
        self.sites, self.complete_cases = list(sites), complete_cases
        self.names = ["intercept", *(f"site = {site}" for site in sites)]
        kinds: list[Kind] = ["intercept"]
        kinds.extend("site" for _ in sites)
        self._sites = np.arange(1, len(self.names))
        self._categories: list[Array] = []  # each column's terms; the flag for empty cells is last
        columns = schema.columns or [f"feature {k + 1}" for k in range(schema.width)]
        roles = schema.roles or ["number"] * schema.width
        starts = [k for k, role in enumerate(roles) if role != "category"]
        for start, end in zip(starts, [*starts[1:], schema.width], strict=True):
            own, first = list(columns[start:end]), len(self.names)
            self.names += own
            if roles[start] != "first category":
                kinds.append("gap" if roles[start] == "gap" else "number")
                continue
            shared = os.path.commonprefix(own)  # noqa: RUF071 (these are no paths)
            self.names.append(f"{shared.rpartition(' = ')[0]} is empty")
            kinds.extend("category" for _ in own)
            kinds.append("empty")
            self._categories.append(np.arange(first, len(self.names)))
        self.kinds = np.array(kinds)
        self.features = np.flatnonzero(np.isin(self.kinds, ["number", "gap", "category"]))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def factors(self) -> list[Array]:
        """The groups of flags of which each row sets exactly one."""
        return [self._sites, *self._categories] if self.sites else self._categories

    def chunks(self, rows: Rows, site: SiteContext) -> Iterator[tuple[Array, Array]]:
        """The (rows, terms) float64 values and the labels, a few thousand rows at a time."""
        held = site.pooled or {site.name: len(rows)}
        if self.sites:
            homes = np.repeat(
                [self._sites[self.sites.index(name)] for name in held], [*held.values()]
            )
        for start in range(0, len(rows), CHUNK):
            some = slice(start, start + CHUNK)
            values = np.zeros((len(rows.y[some]), len(self)))
            values[:, 0], values[:, self.features] = 1, rows.x[some]
            if self.sites:
                values[np.arange(len(values)), homes[some]] = 1
            for flags in self._categories:
                values[:, flags[-1]] = 1 - values[:, flags[:-1]].sum(axis=1)
            empty = values[:, np.isin(self.kinds, ["gap", "empty"])].any(axis=1)
            kept = ~empty if self.complete_cases else slice(None)
            yield values[kept], rows.y[some][kept]

    def of_features(self, values: Array, others: float) -> Array:
        """(terms,), from a value for each feature."""
        every = np.full(len(self), others, float)
        every[self.features] = values
        return every
