"""The least counts of a study of analyses, on the rows that each of them uses."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flsuite.analyses.cases import person_numbers
from flsuite.classifier import Reach, SiteContext
from flsuite.privacy.plan import Plan
from flsuite.site.approval.least_counts import few_obstacles
from flsuite.site.approval.policy import Policy


class AnalysedRows:
    def __init__(self, plan: Plan, dataset: Dataset, policy: Policy) -> None:
        self.analyses, self.policy = plan.method.analyses, policy
        self.site = SiteContext(str(policy.site), stream(0, "unused"))
        self.rows = dataset.train(self.site.name)
        self.persons = person_numbers(self.rows)

    def faults(self) -> Iterator[str]:
        for name, analysis in self.analyses.items():
            yield from (f"In '{name}', {own}" for own in analysis.faults(self.rows, self.site))

    def counts(self) -> dict[str, int]:
        """The rows that go into the sums, in each group."""
        return {
            f"{group} in '{name}'": len(places)
            for name, reach in self._reaches().items()
            for group, places in (reach.summed | reach.groups).items()
        }

    def obstacles(self) -> Iterator[str]:
        reaches, least = self._reaches(), self.policy.least_count
        groups = (pair for reach in reaches.values() for pair in reach.groups.items())
        few = [f"{group} has {count}" for group, places in groups if (count := self._few(places))]
        summed = {
            own.tobytes(): (f"'{name}'" + (column and f" for '{column}'"), own)
            for name, reach in reaches.items()
            for column, own in reach.summed.items()
        }.values()
        few += [f"{name} has {count}" for name, own in summed if (count := self._few(own))]
        yield from few_obstacles(list(dict.fromkeys(few)), least)
        for (one, ours), (other, theirs) in combinations(summed, 2):
            if count := self._few(np.setxor1d(ours, theirs)):
                yield (
                    f"For their empty cells, the rows of {one} and those of {other} differ by only "
                    f"{count}, whom the difference of two sums would show. Fill in those cells, "
                    "leave those rows out, or ask for a study with privacy.epsilon."
                )
                break
        for name, reach in reaches.items():
            rows = min(map(len, reach.summed.values()), default=0)
            if 0 < rows < reach.terms * self.policy.rows_per_term:
                yield (
                    f"Without noise, an analysis needs {self.policy.rows_per_term:g} rows for "
                    f"each term or time, or it would show them. '{name}' has {reach.terms:,}, and "
                    f"{rows:,} rows here. Ask for fewer, or for privacy.epsilon."
                )

    def _reaches(self) -> dict[str, Reach]:
        return {name: own.reach(self.rows, self.site) for name, own in self.analyses.items()}

    def _few(self, places: Array) -> int:
        count = len(np.unique(self.persons[places]))
        return count if count < self.policy.least_count else 0
